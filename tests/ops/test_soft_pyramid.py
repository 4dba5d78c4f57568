import jax
import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

from evjax.ops import soft_pyramid_distance

EPSILON = 0.1


@pytest.fixture(autouse=True)
def no_implicit_broadcasting():
    """Lifted here: OTT's derivative rules rely on it."""


def reference(x, y, weights, aligned):
    """The same objective in float64, by POT."""

    def entropic(cost, a):
        cost, a, b = cost[a > 0], a[a > 0] / a.sum(), ot.unif(cost.shape[1])
        plan = ot.sinkhorn(a, b, cost, EPSILON, numItermax=100_000)
        return (plan * cost).sum() + EPSILON * rel_entr(plan, np.outer(a, b)).sum()

    x, y = (video.reshape(len(video), -1, video.shape[-1]) for video in (x, y))
    between = np.array([[entropic(cdist(p, q), a) for q in y] for p, a in zip(x, weights, strict=True)])
    return entropic(between, np.ones(len(x))) if aligned else between.diagonal().mean()


@pytest.mark.parametrize(("sets", "aligned"), [(False, True), (True, True), (True, False)])
def test_value_and_gradient_agree_with_finite_differences(sets, aligned):
    rng = np.random.default_rng(0)
    x, y = (rng.random((4, blocks, 5) if sets else (4, 5)) for blocks in (3, 2))
    weights = np.array([[1, 2, 0], [1, 1, 1], [0, 3, 0], [2, 1, 1.0]]) if sets else np.ones((4, 1))
    (value, converged), gradients = jax.value_and_grad(soft_pyramid_distance, (0, 1), has_aux=True)(
        x, y, weights, epsilon=EPSILON, aligned=aligned, tol=1e-5
    )
    assert converged
    assert float(value) == pytest.approx(reference(x, y, weights, aligned), rel=1e-4)
    for _ in range(3):
        dx, dy = 1e-4 * rng.normal(size=x.shape), 1e-4 * rng.normal(size=y.shape)
        change = (reference(x + dx, y + dy, weights, aligned) - reference(x - dx, y - dy, weights, aligned)) / 2
        assert np.vdot(gradients[0], dx) + np.vdot(gradients[1], dy) == pytest.approx(change, rel=2e-3)


def test_equal_videos_have_a_finite_gradient_and_nan_spreads():
    x = np.random.default_rng(0).random((2, 3, 4))
    others = np.stack([x, x])
    others[1, 0, 0, 0] = np.nan
    both = jax.vmap(jax.value_and_grad(soft_pyramid_distance, has_aux=True), (None, 0))
    (values, converged), gradients = both(x, others)
    assert 0 < values[0] <= 0.05 * np.log(2 * 3) + 1e-5
    assert np.isfinite(gradients[0]).all()
    assert np.isnan(values[1])
    assert converged.tolist() == [True, False]


@pytest.mark.parametrize("shape", [(3, 5), (2, 4), (5,)])
def test_wrong_shapes_are_rejected(shape):
    with pytest.raises(ValueError, match="R"):
        soft_pyramid_distance(np.ones((2, 5)), np.ones(shape))
