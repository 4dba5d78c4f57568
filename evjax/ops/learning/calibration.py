"""Scores to probabilities."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

_NEWTON_STEPS = 30
_STEP_SIZES = 10


class Sigmoid(NamedTuple):
    slope: jax.Array  # [...]
    offset: jax.Array  # [...]
    converged: jax.Array  # [...]


@jax.jit
def fit_sigmoid(scores: ArrayLike, y: ArrayLike, *, slope: float = 2.0, strength: float = 0.5) -> Sigmoid:
    """Platt's calibration `p = sigmoid(a score + b)`, drawn towards `a = slope` and `b = 0` where labels are few.

    Minimises `sum_i |y_i| log(1 + exp(-sign(y_i) (a score_i + b))) + strength/2 ((a - slope)^2 + b^2)`.

    Shapes: [..., n], [..., n] -> [...]. `y` is +-1 times a weight; 0 leaves a score out.

    >>> fit = fit_sigmoid(jnp.array([-1.0, -1.0, 1.0, 1.0]), jnp.array([-3, 1, -1, 3]), strength=0.0)
    >>> round(float(jax.nn.sigmoid(fit.slope + fit.offset)), 3)
    0.75
    """
    prior = jnp.array([slope, 0.0], jnp.float32)

    def fit(scores: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
        def loss(ab: jax.Array) -> jax.Array:
            errors = jax.nn.softplus(-jnp.sign(y) * (ab[0] * scores + ab[1]))
            return jnp.sum(abs(y) * errors) + strength / 2 * jnp.sum((ab - prior) ** 2)

        def newton(_: jax.Array, ab: jax.Array) -> jax.Array:
            (p, q), (_, r) = jax.hessian(loss)(ab) + 1e-6 * jnp.eye(2)
            g, h = jax.grad(loss)(ab)
            step = jnp.array([r * g - q * h, p * h - q * g]) / (p * r - q * q)
            trials = ab[None] - 0.3 ** jnp.arange(_STEP_SIZES)[:, None] * step[None]
            return trials[jnp.argmin(jax.vmap(loss)(trials))]

        ab = jax.lax.fori_loop(0, _NEWTON_STEPS, newton, prior)
        return *ab, abs(jax.grad(loss)(ab)).max() <= 1e-3 * (1 + abs(y).sum())

    arrays = jnp.broadcast_arrays(jnp.asarray(scores, jnp.float32), jnp.asarray(y, jnp.float32))
    return Sigmoid(*jnp.vectorize(fit, signature="(n),(n)->(),(),()")(*arrays))
