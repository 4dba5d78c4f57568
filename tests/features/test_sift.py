import numpy as np
import pytest

from evjax.config.settings import Sift
from evjax.features.papers.sift import MOST_KEYPOINTS, SiftExtractor
from tests.scenes import texture


def describe(*frames):
    return list(map(SiftExtractor(Sift(rate=4)).push, frames))


def spot(y, x):
    rows, columns = np.mgrid[:100, :200]
    return (40 + 180 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 32)).astype(np.uint8)


def test_positions_are_the_time_of_the_frame_and_the_place_of_the_spot():
    first, blank, third = describe(spot(30, 150), np.zeros((100, 200), np.uint8), spot(70, 40))
    assert first.positions.mean(0) == pytest.approx([0, 0.3, 0.75], abs=0.01)
    assert third.positions.mean(0) == pytest.approx([0.5, 0.7, 0.2], abs=0.01)
    assert (blank.positions.shape, blank.parts["sift"].shape) == ((0, 3), (0, 128))
    assert first.parts["sift"].dtype == blank.parts["sift"].dtype == np.uint8


def test_descriptors_match_across_a_shift():
    ground = texture(np.random.default_rng(0), 80, 104)
    left, right = describe(ground[:, :96].copy(), ground[:, 8:].copy())
    distances = np.linalg.norm(left.parts["sift"][:, None].astype(float) - right.parts["sift"], axis=-1)
    shifts = (left.positions - right.positions[distances.argmin(1)])[:, 1:] * (80, 96)
    assert np.mean(np.abs(shifts - (0, 8)).max(1) < 0.5) > 0.7


def test_tied_keypoints_are_bounded_and_repeatable():
    tiles = np.tile(texture(np.random.default_rng(0), 16, 16), (15, 20))
    first, second = describe(tiles, tiles)
    assert len(first) == MOST_KEYPOINTS
    np.testing.assert_array_equal(first.positions[:, 1:], second.positions[:, 1:])
    np.testing.assert_array_equal(first.parts["sift"], second.parts["sift"])
