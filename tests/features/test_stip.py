import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from evjax.config.settings import Stip
from evjax.features.motion.flow import Flow
from evjax.features.motion.histograms import hof, hog, root_normalised
from evjax.features.papers import harris3d
from evjax.features.papers.stip import MOST_POINTS, StipExtractor
from evjax.records import Descriptors
from tests.scenes import scene, texture

RATE = Stip().rate


def describe(frames):
    extractor = StipExtractor(Stip())
    pieces = [*map(extractor.push, frames), extractor.finish()]
    return Descriptors.join([piece for piece in pieces if piece is not None])


def detect(detector, frames):
    """The points of steps 1, 2, ..."""
    return [points for points in [*map(detector.push, frames), *detector.finish()] if points is not None]


def corner(turn, y=60, x=100, frames=20, contrast=150):
    """A bright quadrant whose corner moves right, reaches (y, x) in frame `turn`, and goes back."""
    for frame in range(frames):
        image = np.full((120, 160), 50, np.uint8)
        image[:y, : x - 2 * abs(frame - turn)] += contrast
        yield image


def flicker(frames, size=(64, 80)):
    rng = np.random.default_rng(0)
    return (texture(rng, *size) for _ in range(frames))


@pytest.mark.parametrize(
    ("turn", "y", "x", "contrast"),
    [(10, 60, 100, 150), (10, 60, 100, 30), (3, 60, 100, 150), (16, 60, 100, 150), (10, 114, 156, 150)],
)
def test_a_corner_fires_where_and_when_it_turns(turn, y, x, contrast):
    positions = describe(corner(turn, y, x, contrast=contrast)).positions * (RATE, 120, 160)
    assert len(positions)
    # As with any Harris detector, a maximum lies inside its corner, by more at larger scales.
    errors, reach = np.abs(positions - (turn, y, x)), 3 * max(harris3d.SIGMAS)
    assert (errors <= (1.5, reach, reach)).all()
    assert (errors <= (1, 6, 6)).all(1).any()


def test_steady_motion_does_not_fire():
    assert not len(describe(corner(turn=19)))


def test_a_steady_pan_fires_little_even_at_the_edges():
    pan = list(scene((0, 0), frames=20, pan=2))
    assert len(describe(pan)) < 0.1 * len(describe(pan[:10] + pan[10:0:-1]))


@pytest.mark.parametrize("noise", [0, 4])
@pytest.mark.parametrize("contrast", [0, 0.2, 1])
def test_a_still_scene_does_not_fire(contrast, noise):
    rng = np.random.default_rng(0)
    frames = (20 + contrast * frame + rng.normal(0, noise, frame.shape) for frame in scene((0, 0), frames=20))
    assert not len(describe(frame.clip(0, 255).astype(np.uint8) for frame in frames))


@pytest.mark.parametrize("frames", [1, 2, 3, 5, 9, 10, 11, 12])
def test_short_clips(frames):
    descriptors = describe(flicker(frames))
    assert bool(len(descriptors)) == (frames > 3)
    assert descriptors.parts["hoghof"].shape == (len(descriptors), 18 * 17)
    assert descriptors.parts["hoghof"].dtype == np.uint8
    assert ((descriptors.positions > 0) & (descriptors.positions < ((frames - 1) / RATE, 1, 1))).all()


def test_points_are_bounded_and_in_time_order():
    times = describe(flicker(12, size=(240, 320))).positions[:, 0]
    assert np.unique(times, return_counts=True)[1].max() == MOST_POINTS
    assert (np.diff(times) >= 0).all()


@pytest.mark.parametrize("frames", [8, 30])
def test_the_stream_agrees_with_harris3d_on_the_whole_volume(frames):
    video = np.array(list(flicker(frames)), np.float32)
    tau = harris3d.TAUS.max()
    found = {
        (step, int(y * 32), int(x * 40)): response
        for step, points in enumerate(detect(harris3d.Level(sigma=2), video), 1)
        for y, x, _, its_tau, response in zip(*points, strict=True)
        if its_tau == tau
    }

    def smooth(volume, scales):
        return ndimage.gaussian_filter(volume, scales, mode="nearest", truncate=3)

    picture = smooth(video.reshape(frames, 32, 2, 40, 2).mean((2, 4), dtype=float), (0, 1, 1))
    halfway = (picture[1:] + picture[:-1]) / 2
    spatial = [ndimage.correlate1d(halfway, [-0.5, 0, 0.5], axis) for axis in (1, 2)]
    inner = np.stack([tau * np.diff(picture, axis=0), *spatial], -1)[:, 2:-2, 2:-2]
    gradient = smooth(np.pad(inner, [(0, 0), (2, 2), (2, 2), (0, 0)], "edge"), (tau, 0, 0, 0))
    mu = smooth(gradient[..., None] * gradient[..., None, :], np.sqrt(2) * np.array([tau, 1, 1, 0, 0]))
    response = np.linalg.det(mu) - harris3d.K * np.trace(mu, axis1=-2, axis2=-1) ** 3
    peaks = (response == ndimage.maximum_filter(response, 3)) & (response > harris3d.THRESHOLD)
    peaks[[0, -1]] = False
    assert len(found) > 5
    assert found == pytest.approx({tuple(place): response[tuple(place)] for place in np.argwhere(peaks)}, rel=1e-3)


def test_descriptors_are_the_histograms_of_the_cells_around_each_point():
    frames = list(flicker(45))
    flows = list(map(Flow().push, frames))
    tiles = np.array([[*hog(frame, 4), *hof(flow, 2)] for frame, flow in zip(frames[1:], flows[1:], strict=True)])

    def spans(centre, side, count):
        edges = np.rint(centre + side * (np.arange(count + 1) - count / 2)).clip(0).astype(int)
        return [slice(*edges[cell : cell + 2]) for cell in range(count)]

    expected = []
    for step, points in enumerate(detect(harris3d.Harris3D(MOST_POINTS), frames), 1):
        for y, x, sigma, tau, _ in zip(*points, strict=True):
            boxes = [
                tiles[times, :, rows, columns]
                for times in spans(step, 9 * tau, 2)
                for rows in spans(y * 16, 6 * sigma / 4, 3)
                for columns in spans(x * 20, 6 * sigma / 4, 3)
            ]
            expected.append([box.mean((0, 2, 3)) if box.size else np.zeros(17) for box in boxes])
    expected = np.hstack([root_normalised(part) for part in np.split(np.array(expected), [8], axis=-1)])
    np.testing.assert_allclose(describe(frames).parts["hoghof"].astype(int), expected, atol=1)


def test_memory_does_not_grow_with_length():
    def peak(frames):
        tracemalloc.start()
        extractor = StipExtractor(Stip())
        for frame in flicker(frames):
            extractor.push(frame)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(30) * 1.1 > peak(120)
