import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel

from evjax.ops.geometry.distances import chi2_distances, euclidean_distances

REFERENCES = {
    chi2_distances: lambda x, y: -additive_chi2_kernel(x.astype(np.float64), y.astype(np.float64)) / 2,
    euclidean_distances: cdist,
}
each_distance = pytest.mark.parametrize("distances", REFERENCES, ids=["chi2", "euclidean"])


def counts(seed, n, d):
    rng = np.random.default_rng(seed)
    return (rng.geometric(0.05, (n, d)) * (rng.random((n, d)) < 0.3)).astype(np.float32)


def histograms(seed, n, d):
    words = counts(seed, n, d)
    return words / words.sum(1, keepdims=True).clip(1)


def check(distances, x, y):
    np.testing.assert_allclose(distances(x, y), REFERENCES[distances](x, y), rtol=1e-4)


@each_distance
@pytest.mark.parametrize(("n", "m", "d"), [(1, 1, 1), (1, 70, 16384), (601, 530, 37), (90, 3, 1000)])
def test_agrees_with_the_reference(distances, n, m, d):
    check(distances, histograms(0, n, d), histograms(1, m, d))


@each_distance
@pytest.mark.parametrize("scale", [1e-15, 1e-7, 1e-4, 1, 1e5, 1e7, 1e15])
def test_counts_at_any_scale(distances, scale):
    check(distances, scale * counts(0, 20, 200), scale * counts(1, 20, 200))


def test_chi2_with_rows_of_very_different_scales():
    scales = np.logspace(-30, 30, 20, dtype=np.float32)[:, None]
    check(chi2_distances, scales * counts(0, 20, 200), scales * counts(1, 20, 200))


@each_distance
@pytest.mark.parametrize("change", [0, 1e-6, 1e-3, 0.1, 0.2])
def test_near_equal_rows_keep_their_digits(distances, change):
    x = np.repeat(histograms(0, 4, 200), 5, axis=0)
    check(distances, x, x * np.random.default_rng(0).uniform(1 - change, 1 + change, x.shape).astype(np.float32))


def test_euclidean_far_from_the_origin():
    check(euclidean_distances, *np.random.default_rng(0).normal(-1000, 1, (2, 20, 200)).astype(np.float32))


@each_distance
def test_against_itself_is_symmetric_with_a_zero_diagonal(distances):
    x = histograms(0, 601, 37)
    matrix = np.asarray(distances(x))
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_array_equal(matrix.diagonal(), 0)
    np.testing.assert_allclose(matrix, REFERENCES[distances](x, x), rtol=1e-4)


@each_distance
def test_empty_rows(distances):
    x = histograms(0, 20, 200)
    x[:2] = 0
    check(distances, x, x)


@pytest.mark.parametrize(
    ("distances", "bad"),
    [
        *((chi2_distances, bad) for bad in (np.nan, np.inf, -1e-3)),
        *((euclidean_distances, bad) for bad in (np.nan, np.inf, -np.inf)),
    ],
)
def test_a_bad_row_spoils_its_own_distances_only(distances, bad):
    x, y = histograms(0, 20, 200), histograms(1, 20, 200) + 1e-3
    y[0, 7] = 0
    expected = np.array(distances(x, y))
    x[3, 7] = y[5, 199] = bad
    expected[3] = expected[:, 5] = np.nan
    np.testing.assert_array_equal(distances(x, y), expected)


@each_distance
def test_vmap_over_integer_counts(distances):
    x = counts(0, 12, 30).astype(np.int32).reshape(2, 6, 30)
    expected = [REFERENCES[distances](rows, rows) for rows in x]
    np.testing.assert_allclose(jax.jit(jax.vmap(distances))(x), expected, rtol=1e-4)


def test_the_euclidean_gradient_is_a_direction_or_zero():
    x, y = np.array([[3.0, 4.0], [0.0, 0.0]]), np.array([[0.0, 0.0], [3.0, 4.0]])
    gradient = jax.grad(lambda x: euclidean_distances(x, y).sum())(x)
    np.testing.assert_allclose(gradient, [[0.6, 0.8], [-0.6, -0.8]], rtol=1e-6)


def test_the_chi2_gradient_is_finite_at_empty_bins():
    gradient = jax.grad(lambda x: chi2_distances(x, np.array([[1.0, 0.0]])).sum())(np.array([[3.0, 0.0]]))
    np.testing.assert_allclose(gradient, [[0.375, 0]], rtol=1e-6)


@each_distance
@pytest.mark.parametrize(("x", "y"), [((3,), (3,)), ((2, 3), (2, 4)), ((2, 3), (2, 3, 1)), ((2, 0), (2, 0))])
def test_wrong_shapes_are_rejected(distances, x, y):
    with pytest.raises(ValueError, match=r"\[n, d\]"):
        distances(np.ones(x), np.ones(y))
