import jax
import numpy as np
import ot
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from evjax.ops import pyramid_distances, set_pyramid_distances
from evjax.ops.geometry import set_pyramid
from experiments.datasets import block_sets


def videos(seed, n, volumes, blocks, d=12):
    """Sparse histograms in half precision, with blocks of zeros, padding that holds NaN, and empty sets."""
    rng = np.random.default_rng(seed)
    words = rng.poisson(0.7, (n, volumes, blocks, d)) * (rng.random((n, volumes, blocks, 1)) < 0.9)
    weights = rng.integers(1, 4, words.shape[:3]) * (np.arange(blocks) < rng.integers(0, blocks + 1, (n, volumes, 1)))
    histograms = np.where(weights[..., None] > 0, words / words.sum(-1, keepdims=True).clip(1), np.nan)
    return histograms.astype(np.float16), weights.astype(np.float32)


def reference(x, y, x_weights, y_weights, aligned=True):
    def measure(blocks, weights):
        if not weights.any():
            return np.zeros((1, blocks.shape[1])), np.ones(1)
        kept = weights[weights > 0].astype(np.float64)
        return blocks[weights > 0].astype(np.float64), kept / kept.sum()

    def distance(first, second):
        cost = np.array([[ot.emd2(a, b, cdist(p, q)) for q, b in second] for p, a in first])
        return cost[linear_sum_assignment(cost)].mean() if aligned else cost.diagonal().mean()

    x, y = (
        [list(map(measure, *video)) for video in zip(*side, strict=True)] for side in [(x, x_weights), (y, y_weights)]
    )
    return np.array([[distance(first, second) for second in y] for first in x])


@pytest.mark.parametrize(
    ("n", "volumes", "blocks", "options"),
    [(530, 1, (4, 1), {}), (4, 3, (2, 5), {"aligned": False}), (3, 4, (2, 2), {"matching": "ott"})],
)
def test_agrees_with_pot_and_scipy(n, volumes, blocks, options):
    (x, x_weights), (y, y_weights) = videos(0, n, volumes, blocks[0]), videos(1, 2, volumes, blocks[1])
    result = set_pyramid_distances(x, y, x_weights, y_weights, **options)
    assert result.converged.all()
    assert result.distances.dtype == np.float32
    expected = reference(x, y, x_weights, y_weights, options.get("aligned", True))
    np.testing.assert_allclose(result.distances, expected, rtol=1e-3)


def test_against_itself_and_beside_a_bad_video():
    x, weights = videos(0, 7, 3, 4)
    matrix = np.asarray(set_pyramid_distances(x, x_weights=weights).distances)
    np.testing.assert_allclose(matrix, reference(x, x, weights, weights), rtol=1e-3)
    np.testing.assert_array_equal(matrix, matrix.T)

    x[0, 1, 0, 0], weights[0, 1, 0], weights[1, 2, 3] = np.nan, 1, -1
    result = set_pyramid_distances(x, x_weights=weights)
    good = np.minimum(*np.indices((7, 7))) >= 2
    np.testing.assert_array_equal(result.distances, np.where(good, matrix, np.nan))
    np.testing.assert_array_equal(result.converged, good)


@pytest.mark.parametrize("aligned", [True, False])
def test_a_pair_reports_that_one_of_its_volumes_did_not_converge(monkeypatch, aligned):
    def failing_at_zero(*problems, solver):
        result = emd(*problems, solver=solver)
        return result._replace(converged=result.cost > 0)

    emd = set_pyramid.emd
    monkeypatch.setattr(set_pyramid, "emd", failing_at_zero)
    x = np.array([[1, 5], [1, 7], [2, 9]]).reshape(3, 2, 1, 1)  # No other test has this shape.
    result = set_pyramid_distances(x[:1], x, aligned=aligned)
    assert result.distances.tolist() == [[0, 1, 2.5]]
    assert result.converged.tolist() == [[False, False, True]]


@pytest.mark.parametrize("move", [lambda video: video[::-1], lambda video: video[:, ::-1, ::-1]], ids=["time", "space"])
@pytest.mark.parametrize("sets", [True, False])
def test_alignment_finds_moved_volumes(move, sets):
    rng = np.random.default_rng(0)
    scenes = rng.dirichlet(np.full(50, 0.1), (2, 2, 2, 2, 1))  # [video, t, y, x, block, word]

    def film(scene):
        return rng.multinomial(2000, np.repeat(scene, 2, axis=-2)).reshape(8, 2, 50) / 2000

    x = np.stack([film(scenes[0]), film(move(scenes[0])), film(scenes[1])])
    aligned, unaligned = (
        set_pyramid_distances(x, aligned=flag).distances if sets else pyramid_distances(x.mean(2), aligned=flag)
        for flag in (True, False)
    )
    assert aligned[0, 1] < 0.1 * aligned[0, 2]
    assert unaligned[0, 1] > 0.8 * aligned[0, 2]


def test_working_memory_with_large_sets():
    x, y = (jax.ShapeDtypeStruct((n, 8, 64, 2500), np.float16) for n in (32, 128))
    assert set_pyramid_distances.lower(x, y).compile().memory_analysis().temp_size_in_bytes < 2**29


def test_real_block_sets(shared_data):
    folder = shared_data / "video"
    paths = sorted((folder / "ucf10").rglob("*.mp4"))[::135] + sorted((folder / "hockey").rglob("*.mp4"))[::250]
    sets = block_sets.from_videos(paths)
    x, weights = (array[:, None] for array in block_sets.padded(sets))
    expected = reference(x, x, weights, weights)
    for solver in ("batched", "ott"):
        result = set_pyramid_distances(x, x_weights=weights, solver=solver)
        assert result.converged.all()
        np.testing.assert_allclose(result.distances, expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.ones((2, 1, 3, 5))}, "n, R, H, d"),
        ({"y": np.ones((2, 8, 5))}, "n, R, H, d"),
        ({"x_weights": np.ones((2, 8))}, "weights"),
        ({"y_weights": np.ones((2, 8, 3))}, "y_weights"),
        ({"matching": "greedy"}, "greedy"),
    ],
)
def test_bad_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        set_pyramid_distances(np.ones((2, 8, 3, 5)), **options)


def test_blocks_far_from_the_rest_do_not_hide_the_distance():
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(4, 1, 6, 2)).astype(np.float32) for _ in range(2))
    x[:, :, 0] = y[:, :, 0] = 1e9
    weights = np.ones((4, 1, 6), np.float32)
    result = set_pyramid_distances(x, y)
    assert result.converged.all()
    np.testing.assert_allclose(
        result.distances, reference(x[:, :, 1:], y[:, :, 1:], *[weights[..., 1:]] * 2) * 5 / 6, 1e-3
    )
