"""Distances between all pairs of vectors."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from evjax.ops import tiling

_BINS_PER_STEP = 16

# Sharing a division between two bins cubes their values. Once multiplied by `_GAIN`, a row whose peak lies in
# `_SAFE_PEAKS` overflows nothing, and loses only differences below 1e-10 of that peak.
_GAIN = 2.0**16
_SAFE_PEAKS = (2.0**-16, 2.0**24)
_FLOOR = 1e-18  # Stands in for an empty bin; its square is still a normal float32.

# Below this share of |x|^2 + |y|^2, a squared distance has lost too many digits to cancellation.
_CANCELLED = 0.01


@jax.jit
def chi2_distances(x: ArrayLike, y: ArrayLike | None = None) -> jax.Array:
    """The chi-square distance between every row of `x` and every row of `y`.

    `D[i, j] = 1/2 sum_k (x[i, k] - y[j, k])^2 / (x[i, k] + y[j, k])`

    A bin that is empty in both rows adds nothing. So two empty rows are at distance 0, and an empty row is at
    distance 1/2 from a histogram that sums to one.

    Args:
        x: `[n, d]` histograms, normalised or not.
        y: `[m, d]`. Leave it out to compare `x` with itself, for about half the work and an exactly symmetric result.

    Returns:
        `[n, m]`. NaN for a row with a negative, infinite or NaN bin.

    >>> chi2_distances(jnp.array([[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]])).tolist()
    [[0.0, 1.0, 0.5], [1.0, 0.0, 0.5], [0.5, 0.5, 0.0]]
    """
    x, y = as_comparable(x, y, axes=("d",))
    return tiling.all_pairs(chi2_tile, x, y, tiling.tile_side(x, y))


@jax.jit
def euclidean_distances(x: ArrayLike, y: ArrayLike | None = None) -> jax.Array:
    """The Euclidean distance between every row of `x` and every row of `y`.

    `D[i, j] = sqrt(sum_k (x[i, k] - y[j, k])^2)`

    Matrix products do most of the work. Pairs that are close, relative to their length, would cancel in a product,
    and are subtracted directly. That is slower, so centre data that lies far from the origin. Equal rows are at
    distance 0 exactly, and the gradient there is 0.

    Args:
        x: `[n, d]`.
        y: `[m, d]`. Leave it out to compare `x` with itself, for about half the work and an exactly symmetric result.

    Returns:
        `[n, m]`. NaN for a row that holds NaN or infinity, or whose squared length overflows.

    >>> euclidean_distances(jnp.array([[0.0, 0.0], [3.0, 4.0]])).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    x, y = as_comparable(x, y, axes=("d",))
    return tiling.all_pairs(euclidean_tile, x, y, tiling.tile_side(x, y))


def as_comparable(x: ArrayLike, y: ArrayLike | None, axes: tuple[str, ...]) -> tuple[jax.Array, jax.Array | None]:
    """Checks for shapes `[n, *axes]` and `[m, *axes]`, and gives both one floating type, float32 at least."""
    first, second = jnp.asarray(x), jnp.asarray(x if y is None else y)
    if first.ndim != 1 + len(axes) or first.shape[1:] != second.shape[1:] or 0 in first.shape[1:]:
        item = ", ".join(axes)
        raise ValueError(
            f"Expected shapes [n, {item}] and [m, {item}], {item} >= 1, got {first.shape}, {second.shape}."
        )
    dtype = jnp.result_type(first, second, jnp.float32)
    return first.astype(dtype), None if y is None else second.astype(dtype)


def chi2_tile(x: jax.Array, y: jax.Array) -> jax.Array:
    """[a, d], [b, d] -> [a, b] chi-square distances, without tiling."""
    sums = _chi2_sums_for_cpu(x, y) if tiling.on_cpu() else _chi2_sums(x, y)
    return jnp.where((x.min(-1) >= 0)[:, None] & (y.min(-1) >= 0)[None], sums / 2, jnp.nan)


def _chi2_sums(x: jax.Array, y: jax.Array) -> jax.Array:
    return _term(x[:, None], y[None]).sum(-1)


@jax.custom_jvp
def _chi2_sums_for_cpu(x: jax.Array, y: jax.Array) -> jax.Array:
    """`_chi2_sums`, arranged so that XLA's CPU backend runs it several times faster."""
    if len(x) > len(y):
        return _chi2_sums_for_cpu(y, x).T  # The longer side fills the SIMD lanes.
    fast = (
        _sum_in_steps(_two_terms_one_division, jnp.maximum(_GAIN * x, _FLOOR), jnp.maximum(_GAIN * y, _FLOOR)) / _GAIN
    )
    extreme = _is_extreme(x)[:, None] | _is_extreme(y)[None]
    return lax.cond(extreme.any(), lambda: jnp.where(extreme, _sum_in_steps(_two_terms, x, y), fast), lambda: fast)


# The derivative of a shared division overflows at empty bins.
_chi2_sums_for_cpu.defjvp(lambda primals, tangents: jax.jvp(_chi2_sums, primals, tangents))


def _is_extreme(histograms: jax.Array) -> jax.Array:
    peaks = histograms.max(-1)
    return (peaks > 0) & ((peaks < _SAFE_PEAKS[0]) | (peaks > _SAFE_PEAKS[1]))


def _term(x: jax.Array, y: jax.Array) -> jax.Array:
    """One bin's (x - y)^2 / (x + y), at any scale."""
    return (x - y) * ((x - y) / jnp.where(x + y > 0, x + y, 1))


def _two_terms(x0: jax.Array, y0: jax.Array, x1: jax.Array, y1: jax.Array) -> jax.Array:
    return _term(x0, y0) + _term(x1, y1)


def _two_terms_one_division(x0: jax.Array, y0: jax.Array, x1: jax.Array, y1: jax.Array) -> jax.Array:
    """Division is what a CPU waits for, so two positive bins go over a common denominator."""
    sum0, sum1 = x0 + y0, x1 + y1
    return ((x0 - y0) ** 2 * sum1 + (x1 - y1) ** 2 * sum0) / (sum0 * sum1)


def _sum_in_steps(two_terms: Callable[..., jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
    """Sums over the bins a few at a time, in an elementwise loop that keeps no [a, b, d] array of terms."""

    def in_steps(rows: jax.Array) -> jax.Array:
        padded = jnp.pad(rows, ((0, 0), (0, -rows.shape[1] % _BINS_PER_STEP)), constant_values=1)
        return padded.reshape(len(rows), -1, _BINS_PER_STEP)

    def step(total: jax.Array, bins: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        xs, ys = jnp.split(bins[0], _BINS_PER_STEP, axis=1), jnp.split(bins[1], _BINS_PER_STEP, axis=0)
        return total + sum(map(two_terms, xs[::2], ys[::2], xs[1::2], ys[1::2])), None

    steps = in_steps(x).transpose(1, 0, 2), in_steps(y).transpose(1, 2, 0)
    return lax.scan(step, jnp.zeros((len(x), len(y)), x.dtype), steps)[0]


def euclidean_tile(x: jax.Array, y: jax.Array) -> jax.Array:
    """[a, d], [b, d] -> [a, b] Euclidean distances, without tiling."""
    lengths = jnp.sum(x * x, -1)[:, None] + jnp.sum(y * y, -1)[None]
    rough = lengths - 2 * jnp.einsum("id,jd->ij", x, y, precision="highest")
    exact = _recompute_by_subtraction(*lax.stop_gradient((rough, rough < _CANCELLED * lengths, x, y)))
    squared = exact + (rough - lax.stop_gradient(rough))  # The value of `exact` with the derivative of `rough`.
    return jnp.where(squared == 0, 0, jnp.sqrt(jnp.where(squared == 0, 1, squared)))


def _recompute_by_subtraction(squared: jax.Array, pending: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Recomputes the pending squared distances by subtraction, one from each row in a round."""
    columns = jnp.arange(len(y))

    def redo(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        squared, pending = state
        partners = jnp.argmax(pending, axis=1)
        chosen = pending & (columns[None] == partners[:, None])
        direct = jnp.sum((x - y[partners]) ** 2, -1, keepdims=True)
        return jnp.where(chosen, direct, squared), pending & ~chosen

    return lax.while_loop(lambda state: state[1].any(), redo, (squared, pending))[0]
