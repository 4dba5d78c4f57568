import numpy as np
import pytest

from evjax.config.settings import Motion
from evjax.features.motion.cuboids import MotionExtractor
from evjax.features.motion.histograms import block_means, hof, hog
from evjax.records import Descriptors
from tests.scenes import scene


def describe(frames):
    extractor = MotionExtractor(Motion())
    pieces = [*map(extractor.push, frames), extractor.finish()]
    return Descriptors.join([piece for piece in pieces if piece is not None])


def flow_bins(descriptors):
    return (descriptors.parts["hof"].astype(float) ** 2).reshape(len(descriptors), -1, 9).sum((0, 1))[:8]


@pytest.mark.parametrize("direction", range(8))
def test_a_vector_falls_in_the_bin_of_its_direction(direction):
    u, v = (np.full((4, 4), 2 * part(direction * np.pi / 4), "f4") for part in (np.cos, np.sin))
    np.testing.assert_allclose(hof(np.stack([u, v]), 4).ravel(), 2 * np.eye(9)[direction], atol=1e-5)


def test_hog_follows_the_gradient():
    ramp = np.tile(np.arange(24, dtype=np.uint8), (24, 1))
    assert hog(ramp, 8)[:, 1, 1].argmax() == 0
    assert hog(np.ascontiguousarray(ramp.T), 8)[:, 1, 1].argmax() == 2


def test_block_means():
    grid = np.arange(20.0).reshape(4, 5)
    np.testing.assert_allclose(
        block_means(grid, 2, step=2), (grid[:2, :3] + grid[2:, :3] + grid[:2, 2:] + grid[2:, 2:]) / 4
    )


@pytest.mark.parametrize("pan", [0, -3])
@pytest.mark.parametrize(("move", "expected"), [((2, 0), 0), ((0, 2), 2), ((0, -2), 6)])
def test_flow_follows_the_mover_and_not_the_camera(move, expected, pan):
    assert flow_bins(describe(scene(move, pan=pan))).argmax() == expected


def test_positions_are_where_and_when_things_move():
    still = list(scene((0, 0), frames=12, size=(96, 192)))
    moving = [np.hstack([left[:, :96], right]) for left, right in zip(still, scene((2, 0), size=(96, 96)), strict=True)]
    t, y, x = describe([moving[0]] * 20 + moving).positions.T
    assert 17 / 12.5 < t.min() < t.max() < 32 / 12.5
    assert (y.mean(), x.mean()) == pytest.approx((0.5, 0.75), abs=0.1)


@pytest.mark.parametrize("frames", [1, 2, 3, 6, 7])
def test_short_clips_have_descriptors_when_anything_moves(frames):
    descriptors = describe(scene((2, 0), frames=frames))
    assert bool(len(descriptors)) == (frames > 1)
    assert descriptors.parts["mbh"].shape == (len(descriptors), 192)
    assert (descriptors.positions[:, 0] < frames / 12.5).all()


def test_only_the_heading_tells_a_video_from_its_mirror_image():
    frames = list(scene((2, 1)))
    plain, mirrored = describe(frames), describe(np.ascontiguousarray(frame[:, ::-1]) for frame in frames)
    for name, part in plain.parts.items():
        means = part.mean(0), mirrored.parts[name].mean(0)
        assert (np.linalg.norm(means[0] - means[1]) < 0.15 * np.linalg.norm(means[0])) == (name != "heading"), name
