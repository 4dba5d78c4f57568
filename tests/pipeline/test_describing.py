import errno
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.features.motion.cuboids import MotionExtractor
from evjax.io.storage.cache import Cache
from evjax.io.video.pictures import Display
from evjax.pipeline.outputs.previews import Shot, take_shot
from evjax.pipeline.stages.descriptors import extract_descriptors
from evjax.records import Clip, Descriptors
from tests.commands import identify
from tests.io.test_frame_folders import write_folder
from tests.io.test_video import clock, encode, pattern

SETTINGS = Settings(features=("motion",))


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def located(path, cache, **fields):
    return identify(Clip(path.name, path, **fields), SETTINGS, cache)


def test_a_gap_costs_few_frames_and_descriptors_keep_the_players_times(tmp_path, cache, monkeypatch):
    path = encode(tmp_path / "a.mp4", map(pattern, range(100)), stamps=[*range(50), *range(45_000, 45_050)])
    pushed, push = [], MotionExtractor.push
    monkeypatch.setattr(MotionExtractor, "push", lambda self, frame: pushed.append(1) or push(self, frame))
    video = extract_descriptors(located(path, cache), SETTINGS)
    times = Descriptors.join(list(video.descriptors("motion"))).positions[:, 0]
    assert len(pushed) < 80 and video.duration == pytest.approx(1802)
    assert video.warning == "a gap in its timestamps: no new frame from 2.0 s to 1800.0 s"
    before, after = times < 2.5, (times > 1799.5) & (times < 1802)
    assert before.any() and after.any() and (before | after).all()


@pytest.mark.parametrize("where", [(Display, "picture"), (MotionExtractor, "push"), (MotionExtractor, "finish")])
@pytest.mark.parametrize("error", [OSError(errno.ENOTSUP, "Not supported"), IndexError("out of\nrange")])
def test_a_failure_inside_a_video_names_that_video(tmp_path, cache, monkeypatch, where, error):
    def fail(*_):
        raise error

    path = encode(tmp_path / "a.mp4", map(pattern, range(5)))
    monkeypatch.setattr(*where, fail)
    with pytest.raises(UnreadableVideo) as caught:
        extract_descriptors(located(path, cache), SETTINGS)
    assert caught.value.path == path and "\n" not in str(caught.value) and not list(cache.files())


def test_on_a_full_disk_the_descriptors_are_held_in_memory(tmp_path, cache, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    video = located(encode(tmp_path / "a.mp4", map(pattern, range(5))), cache)
    monkeypatch.setattr(Path, "replace", fail)
    assert list(extract_descriptors(video, SETTINGS).descriptors("motion"))
    assert not video.entries["motion"].path.exists()


def test_a_folder_is_known_by_its_pictures_their_order_and_its_rate(tmp_path, cache):
    def key(name, numbers, fps=None):
        return located(write_folder(tmp_path / name, map(pattern, numbers)), cache, fps=fps).entries["motion"]

    assert key("a", [0, 1, 2]) == key("copy", [0, 1, 2], 25)
    assert len({key("b", [0, 1, 2]), key("c", [0, 2, 1]), key("d", [0, 1, 3]), key("e", [0, 1, 2], 10)}) == 4


def test_a_folder_that_changes_during_the_run_is_refused(tmp_path, cache):
    folder = write_folder(tmp_path / "a", map(pattern, range(10)))
    assert extract_descriptors(located(folder, cache, fps=5), SETTINGS).duration == pytest.approx(2)
    video = located(folder, cache)
    iio.imwrite(folder / "img_3.png", np.zeros((64, 96, 3), np.uint8))
    with pytest.raises(UnreadableVideo, match="changed during the run"):
        extract_descriptors(video, SETTINGS)


def test_a_preview_of_a_folder_shows_its_span(tmp_path):
    clip = Clip("a", write_folder(tmp_path / "a", map(pattern, range(40))), fps=10)
    strip = take_shot(Shot(clip, "", 1.0, 2.0, 2, 64), Cache(tmp_path))
    assert clock(np.hsplit(iio.imread(strip.jpeg), 2)) == [15, 25]
