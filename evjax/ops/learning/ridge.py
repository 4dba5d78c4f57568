"""Kernel ridge regression, whose outputs on held-out groups have a closed form."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jax.typing import ArrayLike


def _solve(matrix: jax.Array, right: jax.Array) -> jax.Array:
    # Infinity on the diagonal would quietly give that row a coefficient of zero.
    factor = jnp.linalg.cholesky(matrix, symmetrize_input=False)
    return jnp.where(jnp.isfinite(jnp.diagonal(factor)).all(), cho_solve((factor, True), right), jnp.nan)


@jax.jit
def fit_ridge(kernel: ArrayLike, targets: ArrayLike) -> jax.Array:
    """The coefficients `kernel^-1 targets`, where `kernel` includes the noise. NaN unless finite and positive definite.

    Shapes: [n, n], [n, outputs] -> [n, outputs].

    >>> fit_ridge(4 * jnp.eye(2), jnp.array([[1.0], [-2.0]])).tolist()
    [[0.25], [-0.5]]
    """
    return _solve(jnp.asarray(kernel, float), jnp.asarray(targets, float))


@jax.jit
def held_out_ridge(kernel: ArrayLike, targets: ArrayLike, groups: ArrayLike) -> jax.Array:
    """What the fit on all other groups predicts for each row: `y_g - (P_gg)^-1 (P y)_g`, with `P = kernel^-1`.

    Shapes: [n, n], [n, outputs], [n] int -> [n, outputs].

    >>> held_out_ridge(1 + jnp.eye(2), jnp.array([[4.0], [8.0]]), jnp.arange(2)).round().tolist()
    [[4.0], [2.0]]
    """
    targets, groups = jnp.asarray(targets, float), jnp.asarray(groups)
    precision = _solve(jnp.asarray(kernel, float), jnp.eye(len(targets)))
    within = jnp.where(groups[:, None] == groups[None], precision, 0)
    return targets - _solve(within, jnp.matmul(precision, targets, precision="highest"))
