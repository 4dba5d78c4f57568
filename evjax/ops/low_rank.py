"""Constrained low-rank recovery (Dehghan, Oreifej and Shah, 2015), and robust PCA as its plain case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

_dot = partial(jnp.matmul, precision="highest")
_RELAXATION = 1.5
_DUAL_SLACK = 100.0  # The dual residual is divided by this. It falls slowly, long after the objective has settled.
_IMBALANCE = 3.0  # The penalty moves when one residual is this many times the other.


class Recovery(NamedTuple):
    low_rank: jax.Array  # [videos, concepts]
    sparse: jax.Array  # [videos, concepts]
    residual: jax.Array  # The larger of the relative primal and dual residuals.
    steps: jax.Array
    converged: jax.Array


class _State(NamedTuple):
    low_rank: jax.Array
    sparse: jax.Array
    multiplier: jax.Array
    penalty: jax.Array
    stride: jax.Array  # The logarithm of the penalty's last change.
    residual: jax.Array
    floor: jax.Array  # The residual under which rounding in the last shrinkage may hide progress.
    steps: jax.Array


@jax.jit
def annotation_basis(presence: ArrayLike, *, energy: float = 0.9) -> jax.Array:
    """The fewest leading right singular vectors of `presence` that hold the share `energy` of its squared norm.

    Shapes: [videos, concepts] -> [concepts, concepts]. The columns that are not needed are zero.

    >>> basis = annotation_basis(jnp.array([[1.0, 1.0, 0.0], [1.0, 1.0, 0.0]]))
    >>> abs(basis @ basis.T).round(3).tolist()
    [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.0, 0.0, 0.0]]
    """
    presence = jnp.asarray(presence, float)
    values, vectors = jnp.linalg.eigh(_dot(presence.T, presence))
    values, vectors = values[::-1], vectors[:, ::-1]
    # Tied values are kept or dropped together, since the choice among their vectors would be arbitrary.
    above = jnp.sum(jnp.where(values[None] > values[:, None] + 1e-4 * values[0], values[None], 0), axis=1)
    return vectors * (above < (energy - 1e-5) * values.sum())[None]


def constrained_low_rank(
    scores: ArrayLike,
    basis: ArrayLike | None = None,
    *,
    sparsity: ArrayLike | None = None,
    pull: ArrayLike = 1.0,
    tol: float | None = None,
    max_steps: int = 2000,
) -> Recovery:
    """Splits scores into a low-rank part that follows the annotation, and sparse errors.

    Minimises `|A|_* + sparsity |E|_1 + pull/2 |A - scores U U'|_F^2` with `A + E = scores`, by ADMM with an adaptive
    penalty. Rows of zeros change nothing, so `jax.vmap` over padded matrices solves many sizes at once.

    Args:
        scores: [videos, concepts]. NaN or infinity raises ValueError or, when traced, gives NaN and no convergence.
        basis: U, [concepts, rank], whose columns are orthonormal or zero. Without it this is plain robust PCA.
        sparsity: By default `1 / sqrt(longer side)`.
        pull: The weight of the annotation.
        tol: For both relative residuals; by default 1e-6, or 1e-8 in float64.
        max_steps: The most ADMM steps.

    >>> scores = jnp.ones((9, 9)).at[0, 0].set(5.0)
    >>> recovery = constrained_low_rank(scores)
    >>> round(float(recovery.low_rank[0, 0]), 2), round(float(recovery.sparse[0, 0]), 2)
    (1.0, 4.0)
    """
    scores, basis = jnp.asarray(scores), None if basis is None else jnp.asarray(basis)
    if scores.ndim != 2 or 0 in scores.shape:
        raise ValueError(f"Expected scores [videos, concepts], got {scores.shape}.")
    if basis is not None and basis.shape[:-1] != scores.shape[1:]:
        raise ValueError(f"Expected a basis [{scores.shape[1]}, rank], got {basis.shape}.")
    for name, value in (("scores", scores), ("basis", basis), ("sparsity", sparsity), ("pull", pull)):
        if value is not None and not isinstance(value, jax.core.Tracer) and not np.isfinite(value).all():
            raise ValueError(f"Found NaN or infinity in {name}.")
    return _recover(scores, basis, max(scores.shape) ** -0.5 if sparsity is None else sparsity, pull, tol, max_steps)


@jax.jit
def _recover(
    scores: jax.Array, basis: jax.Array | None, sparsity: float, pull: float, tol: float | None, max_steps: int
) -> Recovery:
    dtype = jnp.result_type(scores, jnp.float32)
    tol = (1e-6 if dtype == jnp.float32 else 1e-8) if tol is None else tol
    scale = jnp.maximum(abs(scores.astype(dtype)).max(), jnp.finfo(dtype).tiny)
    scores = scores.astype(dtype) / scale
    tau = 0.0 if basis is None else (pull * scale).astype(dtype)
    anchor = 0.0 if basis is None else tau * _dot(_dot(scores, basis), basis.T).astype(dtype)
    size = jnp.maximum(jnp.linalg.norm(scores), 1)

    def step(shrink: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]], old: _State) -> _State:
        mu = old.penalty
        low_rank, noise = shrink((mu * (scores - old.sparse) + old.multiplier + anchor) / (mu + tau), 1 / (mu + tau))
        relaxed = _RELAXATION * low_rank + (1 - _RELAXATION) * (scores - old.sparse)
        excess = scores - relaxed + old.multiplier / mu
        kept = jnp.clip(excess, -sparsity / mu, sparsity / mu).astype(dtype)
        sparse, multiplier = excess - kept, mu * kept
        dual_size = _DUAL_SLACK * jnp.maximum(jnp.linalg.norm(multiplier), 1)
        primal = jnp.linalg.norm(scores - low_rank - sparse) / size
        dual = mu * jnp.linalg.norm(sparse - old.sparse) / dual_size

        # Each reversal shortens the penalty's stride, so that it settles, as ADMM needs to converge.
        way = (primal > _IMBALANCE * dual).astype(dtype) - (dual > _IMBALANCE * primal).astype(dtype)
        stride = jnp.where(way * old.stride < 0, -0.7 * old.stride, old.stride)
        penalty = jnp.clip(mu * jnp.exp(way * abs(stride)), 1e-6, 1e12)
        floor = noise * jnp.maximum(mu / dual_size, 1 / size)
        return _State(low_rank, sparse, multiplier, penalty, stride, jnp.maximum(primal, dual), floor, old.steps + 1)

    def unfinished(state: _State) -> jax.Array:
        return (state.residual > tol) & (state.steps < max_steps)

    zeros, number = jnp.zeros_like(scores), partial(jnp.asarray, dtype=dtype)
    # The penalty of Candes et al., counting only the rows that are not padding.
    penalty = jnp.maximum(scores.any(1).sum(), 1) * scores.shape[1] / (4 * jnp.maximum(abs(scores).sum(), 1))
    state = _State(zeros, zeros, zeros, number(penalty), number(0.5), number(jnp.inf), number(0), jnp.array(0))
    state = lax.while_loop(
        lambda state: unfinished(state) & (state.residual > state.floor), partial(step, _shrink_by_gram), state
    )
    state = lax.while_loop(unfinished, partial(step, _shrink_by_svd), state)
    return Recovery(scale * state.low_rank, scale * state.sparse, state.residual, state.steps, state.residual <= tol)


def _shrink_by_gram(matrix: jax.Array, amount: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Shrinks the singular values through the small Gram matrix. That is fast, but squares the condition number.

    Also returns how large the rounding error may be.
    """
    is_tall = len(matrix) >= matrix.shape[1]
    squares, vectors = jnp.linalg.eigh(_dot(matrix.T, matrix) if is_tall else _dot(matrix, matrix.T))
    shrinker = _dot(vectors * (1 - amount * lax.rsqrt(jnp.maximum(squares, amount**2)))[None], vectors.T)
    shrunk = _dot(matrix, shrinker) if is_tall else _dot(shrinker, matrix)
    # Only singular values near the threshold or above it carry their error into the result.
    error = jnp.finfo(matrix.dtype).eps * squares[-1]
    exposed = jnp.where(squares + error > amount**2, 1 / jnp.maximum(squares, amount**2), 0)
    return shrunk, 4 * error * amount * jnp.linalg.norm(exposed)


def _shrink_by_svd(matrix: jax.Array, amount: jax.Array) -> tuple[jax.Array, jax.Array]:
    left, values, right = jnp.linalg.svd(matrix, full_matrices=False)
    # Taking away the small part loses fewer digits than rebuilding the large one.
    return matrix - _dot(left * jnp.minimum(values, amount)[None], right), jnp.zeros((), matrix.dtype)
