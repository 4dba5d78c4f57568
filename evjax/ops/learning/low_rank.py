"""Constrained low-rank recovery (Dehghan, Oreifej and Shah, 2015), and robust PCA as its plain case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

_dot = partial(jnp.matmul, precision="highest")
_RELAXATION = 1.5
_DUAL_SLACK = 100.0  # The dual residual is divided by this. It falls slowly, long after the objective has settled.
_IMBALANCE = 3.0  # The penalty moves when one residual is this many times the other.
_SLENDER = 8  # The ratio of a matrix's sides from which a few more products are quicker than its SVD.

# A large matrix starts with cheap steps that follow only its leading singular vectors, for as long as those are enough.
_LEAST_TO_SKETCH = 2**17  # Entries. Smaller matrices are solved in less time than these steps take to compile.
_SKETCH_RATIO = 6  # One vector in so many.
_SQUARINGS = 8
_TRIAL_STEPS = 3  # The rank may be high at first, whatever it will be.


class Recovery(NamedTuple):
    low_rank: jax.Array  # [videos, concepts]
    sparse: jax.Array  # [videos, concepts]
    residual: jax.Array  # The larger of the relative primal and dual residuals.
    steps: jax.Array
    converged: jax.Array


class _Subspace(NamedTuple):
    matrix: jax.Array
    leading: jax.Array  # [shorter side, few]. Orthonormal, and near the matrix's leading singular vectors.


class _Shrunk(NamedTuple):
    matrix: jax.Array
    noise: jax.Array  # How large its error may be.
    sketch: _Subspace | None = None  # Of the matrix that was shrunk.


class _State(NamedTuple):
    low_rank: _Shrunk
    excess: jax.Array  # The sparse part plus `multiplier / last_penalty`. One array is less to move than two.
    last_penalty: jax.Array
    penalty: jax.Array
    stride: jax.Array  # The logarithm of the penalty's last change.
    residual: jax.Array
    floor: jax.Array  # The residual under which the last shrinkage's error may hide progress.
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

    def split(excess: jax.Array, mu: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The sparse part, and the multiplier."""
        kept = jnp.clip(excess, -sparsity / mu, sparsity / mu).astype(dtype)
        return excess - kept, mu * kept

    def step(shrink: Callable[..., _Shrunk], relaxation: float, old: _State) -> _State:
        mu = old.penalty
        old_sparse, old_multiplier = split(old.excess, old.last_penalty)
        target = (mu * (scores - old_sparse) + old_multiplier + anchor) * (1 / (mu + tau))
        low_rank = shrink(target, 1 / (mu + tau), old.low_rank.sketch)
        excess = old_sparse + relaxation * (scores - old_sparse - low_rank.matrix) + old_multiplier * (1 / mu)
        sparse, multiplier = split(excess, mu)
        dual_size = _DUAL_SLACK * jnp.maximum(_norm(multiplier), 1)
        primal = _norm(scores - low_rank.matrix - sparse) / size
        dual = mu * _norm(sparse - old_sparse) / dual_size

        # Each reversal shortens the penalty's stride, so that it settles, as ADMM needs to converge.
        direction = (primal > _IMBALANCE * dual).astype(dtype) - (dual > _IMBALANCE * primal).astype(dtype)
        stride = jnp.where(direction * old.stride < 0, -0.7 * old.stride, old.stride)
        penalty = jnp.clip(mu * jnp.exp(direction * abs(stride)), 1e-6, 1e12)
        floor = low_rank.noise * jnp.maximum(mu / dual_size, 1 / size)
        return _State(low_rank, excess, mu, penalty, stride, jnp.maximum(primal, dual), floor, old.steps + 1)

    def unfinished(state: _State) -> jax.Array:
        return (state.residual > tol) & (state.steps < max_steps)

    def progressing(state: _State) -> jax.Array:
        return unfinished(state) & (state.residual > state.floor)

    def sketching(state: _State) -> jax.Array:
        return unfinished(state) & (progressing(state) | (state.steps < _TRIAL_STEPS))

    zeros, number = jnp.zeros_like(scores), partial(jnp.asarray, dtype=dtype)
    # The penalty of Candes et al., counting only the rows that are not padding.
    penalty = number(jnp.maximum(scores.any(1).sum(), 1) * scores.shape[1] / (4 * jnp.maximum(abs(scores).sum(), 1)))
    state = _State(
        _Shrunk(zeros, number(0)), zeros, penalty, penalty, number(0.5), number(jnp.inf), number(0), jnp.array(0)
    )
    if scores.size >= _LEAST_TO_SKETCH and (few := min(scores.shape) // _SKETCH_RATIO) > 1:
        sketch = _Subspace(zeros, jnp.eye(min(scores.shape), few, dtype=dtype))
        # No more than `few` singular values can exceed the inverse of this penalty.
        state = state._replace(low_rank=state.low_rank._replace(sketch=sketch), penalty=few**0.5 / size)
        state = lax.while_loop(sketching, partial(step, _shrink_leading, 1.0), state)
        complete = _subspace_is_complete(cast(_Subspace, state.low_rank.sketch), 1 / (state.last_penalty + tau))
        # If a singular vector may have been missed, the residual is not trusted, and full steps follow.
        residual = jnp.where((state.residual <= tol) & ~complete, jnp.inf, state.residual)
        state = state._replace(low_rank=state.low_rank._replace(sketch=None), residual=residual, floor=number(0))
    state = lax.while_loop(progressing, partial(step, _shrink_by_gram, _RELAXATION), state)
    state = lax.while_loop(unfinished, partial(step, _shrink_by_svd, _RELAXATION), state)
    low_rank, sparse = state.low_rank.matrix, split(state.excess, state.last_penalty)[0]
    return Recovery(scale * low_rank, scale * sparse, state.residual, state.steps, state.residual <= tol)


def _norm(matrix: jax.Array) -> jax.Array:
    """Frobenius. On a CPU, summing by a product lets the work on `matrix` fuse into one pass."""
    return jnp.sqrt(_dot(matrix * matrix, jnp.ones(matrix.shape[1], matrix.dtype)).sum())


def _shrink_leading(matrix: jax.Array, threshold: jax.Array, last: _Subspace) -> _Shrunk:
    """Shrinks the few leading singular values and drops the rest, by one step of subspace iteration."""
    is_tall = len(matrix) >= matrix.shape[1]
    tall = matrix if is_tall else matrix.T
    left = _dot(tall, last.leading)
    right = _dot(tall.T, left)
    squares, turn = jnp.linalg.eigh(_dot(last.leading.T, right))
    right = _dot(right, turn)
    shares, noise = _shrinkage_factors(squares, threshold)
    right_factor = _dot(turn * (shares / jnp.maximum(squares, threshold**2))[None], right.T)
    shrunk = _dot(left, right_factor) if is_tall else _dot(right_factor.T, left.T)
    # If even the last of them survives, then so may any of those that were dropped.
    return _Shrunk(shrunk, jnp.where(shares[0] > 0, jnp.inf, noise), _Subspace(matrix, jnp.linalg.qr(right[:, ::-1]).Q))


def _subspace_is_complete(sketch: _Subspace, threshold: jax.Array) -> jax.Array:
    """Whether the sketch certainly holds every singular vector whose value is above `threshold`."""
    matrix, leading = sketch
    tall = (matrix if len(matrix) >= matrix.shape[1] else matrix.T) / threshold
    left = _dot(tall, leading)
    rest = tall - _dot(left * (jnp.linalg.norm(left, axis=0, keepdims=True) > 1), leading.T)
    # A high power's Frobenius norm bounds the largest eigenvalue closely. LAPACK would wake its threads, which on a
    # CPU then compete with XLA's for longer than the whole solution takes.
    power = lax.fori_loop(0, _SQUARINGS, lambda _, gram: _dot(gram, gram), _dot(rest.T, rest))
    return jnp.linalg.norm(power) <= 1


def _shrink_by_gram(matrix: jax.Array, threshold: jax.Array, _: None) -> _Shrunk:
    """Shrinks the singular values through the small Gram matrix. That is fast, but squares the condition number."""
    is_tall = len(matrix) >= matrix.shape[1]
    squares, vectors = jnp.linalg.eigh(_dot(matrix.T, matrix) if is_tall else _dot(matrix, matrix.T))
    shares, noise = _shrinkage_factors(squares, threshold)
    shrinker = _dot(vectors * shares[None], vectors.T)
    return _Shrunk(_dot(matrix, shrinker) if is_tall else _dot(shrinker, matrix), noise)


def _shrinkage_factors(squares: jax.Array, threshold: jax.Array) -> tuple[jax.Array, jax.Array]:
    """From the rising eigenvalues of a Gram matrix: the share of each singular value that stays, and the error."""
    # Only singular values near the threshold or above it carry their error into the result.
    error = jnp.finfo(squares.dtype).eps * squares[-1]
    exposed = jnp.where(squares + error > threshold**2, 1 / jnp.maximum(squares, threshold**2), 0)
    shares = jnp.where(squares <= threshold**2, 0, 1 - threshold * lax.rsqrt(squares))
    return shares, 4 * error * threshold * jnp.linalg.norm(exposed)


def _shrink_by_svd(matrix: jax.Array, threshold: jax.Array, _: None) -> _Shrunk:
    """Accurate to rounding. Taking away the small part loses fewer digits than rebuilding the large one."""
    is_tall, no_noise = len(matrix) >= matrix.shape[1], jnp.zeros((), matrix.dtype)
    if max(matrix.shape) < _SLENDER * min(matrix.shape):
        left, values, right = jnp.linalg.svd(matrix, full_matrices=False)
        return _Shrunk(matrix - _dot(left * jnp.minimum(values, threshold)[None], right), no_noise)
    # The Gram matrix's eigenvectors make the columns nearly orthogonal. At unit length those have a well-conditioned
    # Gram matrix of their own, whose root is a small matrix with the same singular values.
    tall = matrix if is_tall else matrix.T
    turn = jnp.linalg.eigh(_dot(tall.T, tall)).eigenvectors
    turned = _dot(tall, turn)
    gram = _dot(turned.T, turned)
    lengths = jnp.sqrt(jnp.maximum(gram.diagonal(), 1e-30))
    squares, vectors = jnp.linalg.eigh(gram / lengths[None] / lengths[:, None])
    _left, values, right = jnp.linalg.svd(jnp.sqrt(squares.clip(0))[:, None] * vectors.T * lengths[None])
    small = _dot(turned, _dot(right.T * (threshold / jnp.maximum(values, threshold))[None], _dot(right, turn.T)))
    return _Shrunk(matrix - (small if is_tall else small.T), no_noise)
