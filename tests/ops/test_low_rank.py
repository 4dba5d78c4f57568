from functools import partial

import cvxpy as cp
import jax
import numpy as np
import pytest
import scipy.linalg
from pyrpca import rpca_pcp_ialm
from sklearn.linear_model import LogisticRegression

from evjax import ops
from evjax.ops.learning import low_rank as solver
from experiments.references.low_rank import corrupted, rank


def problem(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(columns, 2)))[0]
    return (rng.random((rows, columns)) ** 2).astype("f4"), basis.astype("f4")


@pytest.mark.parametrize(
    ("shape", "pull", "scale"),
    [
        *(((14, 6), pull, 1) for pull in (0, 0.1, 1, 10, 300)),
        ((14, 6), 1, 255),
        ((14, 6), 0, 255),
        ((1, 6), 1, 1),
        ((4, 11), 2, 1),
    ],
)
def test_the_optimum_is_cvxpys(shape, pull, scale):
    scores, basis = problem(*shape)
    low_rank = cp.Variable(shape)
    # Stated for scores up to 1, where the conic solver is accurate.
    objective = (
        cp.normNuc(low_rank)
        + 0.3 * cp.sum(cp.abs(scores - low_rank))
        + scale * pull / 2 * cp.sum_squares(low_rank - scores @ basis @ basis.T)
    )
    optimum = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    expected = low_rank.value

    found = ops.constrained_low_rank(scale * scores, basis, sparsity=0.3, pull=pull)
    low_rank.value = np.asarray(found.low_rank, float) / scale
    assert found.converged
    assert objective.value == pytest.approx(optimum, rel=2e-5)
    np.testing.assert_allclose(low_rank.value, expected, atol=2e-3 if pull else 1e-2)
    np.testing.assert_allclose((found.low_rank + found.sparse) / scale, scores, atol=1e-5)


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 3e-4), ("float64", 1e-5)])
def test_exact_recovery(dtype, limit):
    matrix, truth = corrupted(160, 160, 8, 0.1, spread=160**-0.5)
    with jax.enable_x64(dtype == "float64"):
        found = jax.device_get(ops.constrained_low_rank(matrix.astype(dtype)))
    assert (found.converged, found.low_rank.dtype, rank(found.low_rank)) == (True, dtype, 8)
    assert np.linalg.norm(found.low_rank - truth) < limit * np.linalg.norm(truth)


@pytest.fixture
def sketch_everything(monkeypatch):
    monkeypatch.setattr(solver, "_LEAST_TO_SKETCH", 0)
    monkeypatch.setattr(solver, "_recover", jax.jit(partial(solver._recover.__wrapped__)))


@pytest.mark.parametrize("shape", [(200, 48), (48, 200)])
@pytest.mark.usefixtures("sketch_everything")
def test_a_sketch_leads_to_the_optimum_whatever_the_rank(shape):
    for true_rank in (2, 7, 20):  # It follows eight vectors.
        matrix = corrupted(*shape, true_rank, 0.05, spread=0.5)[0]
        expected = rpca_pcp_ialm(matrix, 200**-0.5, rho=1.05, tol=1e-8, verbose=False)[0]
        found = ops.constrained_low_rank(matrix.astype("f4"))
        assert found.converged
        assert np.linalg.norm(found.low_rank - expected) < 3e-3 * np.linalg.norm(expected)
    assert np.isnan(jax.jit(ops.constrained_low_rank)(np.where(matrix == matrix.max(), np.nan, matrix)).low_rank).all()


@pytest.mark.usefixtures("sketch_everything")
def test_a_direction_that_the_sketch_cannot_see_is_found():
    """Subspace iteration from the first columns never leaves their block."""
    matrix = scipy.linalg.block_diag(np.ones((100, 24)), np.ones((100, 24))).astype("f4")
    found = ops.constrained_low_rank(matrix)
    assert found.converged
    np.testing.assert_allclose(found.low_rank, matrix, atol=1e-3)


def test_a_large_mean_does_not_stall_it():
    matrix, truth = corrupted(40, 300, 2, 0.05, spread=0.5)
    found = ops.constrained_low_rank(
        (200 + matrix + np.random.default_rng(0).normal(0, 0.02, matrix.shape)).astype("f4")
    )
    assert found.converged
    assert np.median(abs(found.low_rank - 200 - truth)) < 0.05


def test_padded_problems_under_vmap_equal_the_lone_ones():
    scores, basis = problem(14, 6)
    sizes = np.array([14, 5, 0])
    padded = scores * (np.arange(14) < sizes[:, None])[..., None]
    together = jax.vmap(lambda rows: ops.constrained_low_rank(rows, np.pad(basis, ((0, 0), (0, 4))), sparsity=0.3))(
        padded
    )
    assert together.converged.all()
    np.testing.assert_allclose(
        together.low_rank[1, :5], ops.constrained_low_rank(scores[:5], basis, sparsity=0.3).low_rank, atol=1e-3
    )
    assert not together.low_rank[1, 5:].any()
    assert not together.low_rank[2].any()


def test_nan_is_refused_and_running_out_of_steps_is_reported():
    scores, _ = problem(14, 6)
    assert not ops.constrained_low_rank(scores, max_steps=2).converged
    scores[3, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ops.constrained_low_rank(scores)
    traced = jax.jit(ops.constrained_low_rank)(scores)
    assert not traced.converged
    assert np.isnan(traced.low_rank).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_basis_spans_the_leading_singular_vectors(seed):
    presence = np.random.default_rng(seed).random((9, 7)) < 0.4
    _, values, vectors = np.linalg.svd(presence)
    leading = vectors[: 1 + np.searchsorted(np.cumsum(values**2), 0.9 * presence.sum())]
    basis = ops.annotation_basis(presence)
    np.testing.assert_allclose(basis @ basis.T, leading.T @ leading, atol=1e-4)
    assert not ops.annotation_basis(presence & False).any()


def test_the_sigmoid_is_logistic_regression():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=(2, 300)), rng.integers(0, 3, 300)
    y = np.where(rng.logistic(size=(2, 300)) < 3 * scores - 1, 1, -1)
    fit = ops.fit_sigmoid(scores, y * weights, strength=0.0)
    assert fit.converged.all()
    for row in range(2):
        reference = LogisticRegression(C=np.inf, tol=1e-8).fit(scores[row, :, None], y[row], weights)
        assert (fit.slope[row], fit.offset[row]) == pytest.approx(
            (reference.coef_.item(), reference.intercept_.item()), abs=5e-3
        )
