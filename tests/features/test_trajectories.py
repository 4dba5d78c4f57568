import numpy as np
import pytest

from evjax.config.settings import Trajectories
from evjax.features.papers.trajectories import TrajectoryExtractor
from evjax.features.windows import in_windows
from evjax.records import Descriptors, window_spans
from tests.scenes import scene


def describe(frames):
    extractor = TrajectoryExtractor(Trajectories())
    return Descriptors.join(
        [piece for piece in (*map(extractor.push, frames), extractor.finish()) if piece is not None]
    )


def test_points_travel_with_what_they_start_on():
    extractor = TrajectoryExtractor(Trajectories(density=25))
    for frame in scene((2, -1), frames=9):
        extractor.push(frame)
    tracks = extractor._tracks[0]
    np.testing.assert_allclose(np.median(tracks.points - tracks.path[0], axis=0), [16, -8], rtol=0.2)


@pytest.mark.parametrize("pan", [0, 2])
def test_trajectories_lie_on_the_mover_and_not_on_the_panning_ground(pan):
    t, y, _ = describe(scene((2, 0), frames=13, pan=pan, size=(128, 160))).positions.T
    assert set(np.round(t * 12.5, 1)) == {4.5, 7.5}
    assert np.mean(abs(y - 0.5) < 0.25) > 0.75
    assert not len(describe(scene((0, 0))))


@pytest.mark.parametrize("frames", [1, 2, 5, 10])
def test_short_clips_give_shorter_trajectories(frames):
    found = describe(scene((2, 0), frames=frames))
    assert bool(len(found)) == (frames > 1)
    assert {name: part.shape[1] for name, part in found.parts.items()} == {"hog": 96, "mbh": 192}


def test_windows_get_exactly_their_descriptors_from_chunks_slightly_out_of_order():
    rng = np.random.default_rng(0)
    times = (np.linspace(1, 98, 3000) + rng.uniform(-1, 1, 3000)).astype("f4")
    whole = Descriptors(np.stack([times] * 3, 1), {"row": np.arange(3000)[:, None]})
    spans = window_spans(99.3, 2.0)
    assert (spans[0, 0], spans[-1, 1]) == pytest.approx((0, 99.3))
    windows = in_windows((whole[first : first + 70] for first in range(0, 3000, 70)), spans, rate=12.5)
    for (start, end), window in zip(spans, windows, strict=True):
        np.testing.assert_array_equal(window.parts["row"][:, 0], np.flatnonzero((times >= start) & (times < end)))
