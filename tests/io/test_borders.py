import math

import cv2
import numpy as np
import pytest

from evjax.config.settings import Settings
from evjax.io.storage.cache import Cache
from evjax.io.video import VideoReader, write_video
from evjax.io.video.borders import find_borders
from evjax.io.video.pictures import NO_BARS
from evjax.pipeline.stages.identity import identify_each
from evjax.records import Clip
from tests.scenes import scene, write_scenes


def over_blurred_copy(frames, rows=0, columns=0):
    for frame in frames:
        height, width = frame.shape
        canvas = cv2.GaussianBlur(cv2.resize(frame, (width + 2 * columns, height + 2 * rows)), (0, 0), 8)
        canvas[rows : rows + height, columns : columns + width] = frame
        yield canvas


def read(path, **options):
    options = {"crop_bars": True, "crop_borders": True} | options
    return np.array(list(VideoReader(path, **options).frames(12.5, 96)), float)


def assert_reads_as_plain(path):
    plain = np.array(list(scene((2, 0))), float)
    assert read(path).shape == plain.shape
    assert abs(read(path) - plain).mean() < 5


@pytest.mark.parametrize(("rows", "columns"), [(66, 0), (0, 38), (20, 30)])
def test_blurred_borders_are_cut_off(tmp_path, rows, columns):
    assert_reads_as_plain(write_scenes(tmp_path / "a.mp4", over_blurred_copy(scene((2, 0)), rows, columns)))


@pytest.mark.parametrize("colour", [(255, 255, 255), (200, 30, 90)])
def test_coloured_borders_are_cut_off_with_their_captions(tmp_path, colour):
    frames = np.full((12, 216, 128, 3), colour, np.uint8)
    frames[:, 60:-60] = np.array(list(scene((2, 0))))[..., None]
    for frame in frames:
        cv2.putText(frame, "a caption", (20, 25), cv2.FONT_HERSHEY_PLAIN, 1, (0, 0, 0))
    write_video(tmp_path / "a.mp4", frames, 12.5)
    assert_reads_as_plain(tmp_path / "a.mp4")


@pytest.mark.parametrize("setting", ["crop_bars", "crop_borders"])
def test_borders_stay_unless_both_settings_are_on(tmp_path, cache, setting):
    path = write_scenes(tmp_path / "a.mp4", over_blurred_copy(scene((2, 0)), 48))
    assert read(path, **{setting: False}).shape[1:] == (144, 96)
    on, off = (
        next(identify_each([Clip(path.name, path)], Settings(**{setting: value}), Cache(cache)))
        for value in (True, False)
    )
    assert on.entries["motion"].key != off.entries["motion"].key


def test_borders_are_found_after_an_opening_in_black(tmp_path):
    path = write_scenes(tmp_path / "a.mp4", np.zeros((5, 192, 128), np.uint8), over_blurred_copy(scene((2, 0)), 48))
    assert read(path).shape[1:] == (96, 128)


def test_borders_that_end_at_a_cut_are_kept_but_for_a_span_within_them(tmp_path):
    bordered = over_blurred_copy(scene((2, 0), frames=50), 20)
    path = write_scenes(tmp_path / "a.mp4", bordered, scene((0, 2), 1, 30, size=(136, 128)))
    assert find_borders(path, 0, math.inf) == NO_BARS
    assert read(path, end=3).shape[1:] == (96, 128)


@pytest.mark.parametrize("rows", [(30, 0), (30, 14)], ids=["a sky", "a sky and a floor"])
def test_plain_parts_of_a_scene_are_not_borders(tmp_path, rows):
    picture = np.pad(next(scene((0, 0))), (rows, (0, 0)), constant_values=200)
    assert find_borders(write_scenes(tmp_path / "a.mp4", [picture] * 5), 0, math.inf) == NO_BARS
