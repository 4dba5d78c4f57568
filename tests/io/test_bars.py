import math

import numpy as np
import pytest

from evjax.io.video import VideoReader
from evjax.io.video.bars import find_bars
from evjax.io.video.pictures import NO_BARS
from tests.scenes import scene, write_scenes


def boxed(frames, rows=0, columns=0):
    return (np.pad(frame, ((rows, rows), (columns, columns))) for frame in frames)


def read(path, **span):
    return np.array(list(VideoReader(path, crop_bars=True, **span).frames(12.5, 96)), float)


@pytest.mark.parametrize(("rows", "columns"), [(20, 0), (0, 38), (66, 0), (10, 14)])
@pytest.mark.parametrize("light", [1, 0.1])
def test_a_boxed_video_reads_as_its_plain_twin(tmp_path, rows, columns, light):
    frames = [(light * frame).astype(np.uint8) for frame in scene((2, 0))]
    plain = read(write_scenes(tmp_path / "plain.mp4", frames))
    twin = read(write_scenes(tmp_path / "boxed.mp4", boxed(frames, rows, columns)))
    assert twin.shape == plain.shape
    assert abs(twin - plain).mean() < 5


def test_bars_are_found_after_a_fade_from_black(tmp_path):
    fading = ((frame * min(k / 10, 1)).astype(np.uint8) for k, frame in enumerate(scene((2, 0), frames=30)))
    assert read(write_scenes(tmp_path / "a.mp4", boxed(fading, 20))).shape[1:] == (96, 128)


def test_bars_that_end_at_a_cut_are_kept_but_for_a_span_within_them(tmp_path):
    path = write_scenes(tmp_path / "a.mp4", boxed(scene((2, 0), frames=50), 20), scene((0, 2), 1, 30, size=(136, 128)))
    assert find_bars(path, 0, math.inf) == NO_BARS
    assert read(path, end=3).shape[1:] == (96, 128)


def disc():
    y, x = np.indices((96, 128))
    return (200 * ((y - 48) ** 2 + (x - 64) ** 2 < 30**2)).astype(np.uint8)


@pytest.mark.parametrize(
    "picture",
    [disc(), np.zeros((96, 128), np.uint8), np.pad(next(scene((0, 0))), ((30, 0), (0, 0)))],
    ids=["a spotlight", "black", "a night sky"],
)
def test_darkness_is_not_a_bar(tmp_path, picture):
    assert find_bars(write_scenes(tmp_path / "a.mp4", [picture] * 5), 0, math.inf) == NO_BARS
