import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel

from evjax.ops import tiling
from evjax.ops.geometry.pyramid import match_volumes, pyramid_distances

METRICS = {"chi2": lambda x, y: -additive_chi2_kernel(x, y) / 2, "euclidean": cdist}


def videos(seed, n, volumes, d=20):
    """Sparse histograms, with a fifth of the volumes empty."""
    rng = np.random.default_rng(seed)
    words = rng.poisson(0.7, (n, volumes, d)) * (rng.random((n, volumes, 1)) < 0.8)
    return (words / words.sum(-1, keepdims=True).clip(1)).astype(np.float32)


def reference(x, y, metric="chi2", aligned=True):
    def distance(cost):
        return cost[linear_sum_assignment(cost)].mean() if aligned else cost.diagonal().mean()

    (n, volumes, d), m = x.shape, len(y)
    costs = METRICS[metric](x.reshape(-1, d).astype(np.float64), y.reshape(-1, d).astype(np.float64))
    return np.vectorize(distance, signature="(r,r)->()")(costs.reshape(n, volumes, m, volumes).swapaxes(1, 2))


@pytest.mark.parametrize(
    ("n", "m", "volumes", "metric", "aligned", "solver"),
    [
        (5, 7, 1, "chi2", True, "batched"),
        (1, 150, 8, "chi2", True, "batched"),
        (4, 530, 8, "chi2", False, "batched"),
        (9, 4, 8, "euclidean", False, "batched"),
        (9, 4, 3, "euclidean", True, "ott"),
        (2, 11, 64, "chi2", True, "batched"),
    ],
)
def test_agrees_with_scipy(n, m, volumes, metric, aligned, solver):
    x, y = videos(0, n, volumes), videos(1, m, volumes)
    ours = pyramid_distances(x, y, metric=metric, aligned=aligned, solver=solver)
    np.testing.assert_allclose(ours, reference(x, y, metric, aligned), rtol=1e-4)


@pytest.mark.parametrize("metric", METRICS)
def test_against_itself(metric):
    x = videos(0, 140, 4)
    x[-1] = x[0, ::-1]
    matrix = np.asarray(pyramid_distances(x, metric=metric))
    np.testing.assert_allclose(matrix, reference(x, x, metric), rtol=1e-4)
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_array_equal(matrix.diagonal(), 0)
    assert matrix[0, -1] == 0


@pytest.mark.parametrize("metric", METRICS)
def test_a_pair_does_not_depend_on_the_other_videos(metric):
    x, others, y = videos(0, 139, 4), 1e9 * videos(1, 139, 4), videos(2, 5, 4)
    expected = np.asarray(pyramid_distances(x, y, metric=metric))[0]
    others[1, 2, 3] = np.nan
    others[-1] = x[0]
    among_others = np.asarray(pyramid_distances(others, y, metric=metric))
    np.testing.assert_array_equal(among_others[-1], expected)
    np.testing.assert_array_equal(np.isnan(among_others).mean(1), np.arange(139) == 1)
    np.testing.assert_allclose(pyramid_distances(x[:1], y, metric=metric)[0], expected, rtol=1e-5)


@pytest.mark.parametrize(("metric", "to_full"), [("chi2", 0.5), ("euclidean", np.sqrt(0.5))])
def test_empty_volumes_under_vmap(metric, to_full):
    empty, full = [0.0, 0.0], [0.5, 0.5]
    x = np.array([[empty, empty], [empty, full], [full, full]])
    matrices = jax.vmap(lambda x: pyramid_distances(x, metric=metric))(np.stack([x, 2 * x]))
    expected = to_full * np.array([[0, 0.5, 1], [0.5, 0, 0.5], [1, 0.5, 0]])
    np.testing.assert_allclose(matrices, [expected, 2 * expected], rtol=1e-6)


@pytest.mark.parametrize("aligned", [True, False])
def test_working_memory_is_far_below_all_the_volume_pairs(aligned):
    n, volumes = 6000, 4
    x = jax.ShapeDtypeStruct((n, volumes, 100), np.float32)
    memory = pyramid_distances.lower(x, x, aligned=aligned).compile().memory_analysis()
    assert memory.temp_size_in_bytes < memory.output_size_in_bytes


def test_the_accelerator_layout_gives_the_same_distances(monkeypatch):
    monkeypatch.setattr(tiling, "on_cpu", lambda: False)
    x = videos(0, 6, 9, d=23)  # No other test has this shape, so nothing compiled for a CPU is reused.
    np.testing.assert_allclose(pyramid_distances(x), reference(x, x), rtol=1e-4)


@pytest.mark.parametrize("aligned", [True, False])
def test_volumes_can_be_weighted_sets(aligned):
    def between_means(x, y):
        a, b = (jnp.einsum("vhd,vh->vd", *volumes, precision="highest") for volumes in (x, y))
        return jnp.linalg.norm(a[:, None] - b[None], axis=-1)

    rng = np.random.default_rng(0)
    x, y = ((rng.random((7, 3, blocks, 5)), rng.dirichlet(np.ones(blocks), (7, 3))) for blocks in (4, 6))
    expected = reference(np.einsum("nrhd,nrh->nrd", *x), np.einsum("nrhd,nrh->nrd", *y), "euclidean", aligned)
    ours = match_volumes(between_means, x, y, side=6, aligned=aligned, solver="batched")
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ((2, 1, 5), {}, "n, R, d"),
        ((2, 5), {}, "n, R, d"),
        ((2, 8, 5), {"metric": "cosine"}, "cosine"),
        ((2, 8, 5), {"solver": "greedy", "aligned": False}, "greedy"),
    ],
)
def test_bad_arguments_are_rejected(y, options, message):
    with pytest.raises(ValueError, match=message):
        pyramid_distances(np.ones((2, 8, 5)), np.ones(y), **options)
