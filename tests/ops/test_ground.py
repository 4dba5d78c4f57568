"""The pyramids with a ground distance of the user's own."""

import jax
import jax.numpy as jnp
import numpy as np
import ot
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from evjax import ops


def shifted_cosine(u, v):
    """Of either sign, and undefined at zero."""
    return -(u @ v) / (jnp.linalg.norm(u) * jnp.linalg.norm(v))


def matched(cost):
    return cost[linear_sum_assignment(cost)].mean()


@pytest.mark.parametrize("aligned", [True, False])
def test_vectors_agree_with_scipy(aligned):
    x = np.random.default_rng(0).normal(size=(5, 3, 6)).astype(np.float32)
    reduce = matched if aligned else lambda cost: cost.diagonal().mean()
    expected = [[reduce(cdist(one, other, "cosine") - 1) for other in x] for one in x]
    np.testing.assert_allclose(ops.pyramid_distances(x, metric=shifted_cosine, aligned=aligned), expected, atol=1e-6)


def test_padded_sets_agree_with_pot():
    x, y = np.random.default_rng(0).random((2, 2, 2, 3, 4), np.float32)
    weights = np.broadcast_to(np.float32([1, 1, 0]), x.shape[:-1])

    def distance(one, other):
        return matched(np.array([[ot.emd2([], [], cdist(p[:2], q, "cosine") - 1) for q in other] for p in one]))

    expected = np.array([[distance(one, other) for other in y] for one in x])
    distances, converged = ops.set_pyramid_distances(x, y, weights, metric=shifted_cosine)
    assert converged.all()
    np.testing.assert_allclose(distances, expected, rtol=1e-3)

    soft = jax.value_and_grad(lambda y: ops.soft_pyramid_distance(x[0], y, weights[0], metric=shifted_cosine).distance)
    with jax.numpy_rank_promotion("allow"):  # OTT's derivative relies on it.
        value, gradient = soft(y[0])
    assert expected[0, 0] - 1e-3 <= value <= expected[0, 0] + 0.05 * 2 * np.log(2)
    assert np.isfinite(gradient).all()


def test_a_metric_must_give_one_number():
    with pytest.raises(ValueError, match="one number"):
        ops.pyramid_distances(np.ones((2, 1, 3)), metric=lambda u, v: u - v)
