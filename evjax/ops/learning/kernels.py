"""The bank of kernels on distances, and products with it that never hold the whole bank.

A bank is a pair of `distances` [channels, m, n] and `gamma` [channels, widths]. Its kernels are ordered by channel,
then width, then family. A kernel is NaN where its distance or its width is not finite.

With `gamma=None`, the kernels are precomputed: the first array of the pair is the bank itself, [kernels, m, n].
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from evjax.ops.tiling import on_cpu

WIDTH_EXPONENTS = (-3, -2, -1, 0, 1)


def _infinity_as_nan(values: jax.Array) -> jax.Array:
    return jnp.where(jnp.isinf(values), jnp.nan, values)


def _kernel(distances: jax.Array, gamma: jax.Array, family: jax.Array | int) -> jax.Array:
    """Any of the four families. As one expression, a whole bank is made in one pass."""
    # An infinite distance or width would give a kernel of zero, which passes for a video that is merely far away.
    scaled = jnp.sqrt(_infinity_as_nan(gamma)) * _infinity_as_nan(distances)
    power = jnp.where(family % 2 == 0, scaled**2, scaled)
    return jnp.where(family < 2, jnp.exp(-power), 1 / (power + 1))


def gaussian(distances: jax.Array, gamma: jax.Array) -> jax.Array:
    """`exp(-g D^2)`."""
    return _kernel(distances, gamma, 0)


def laplacian(distances: jax.Array, gamma: jax.Array) -> jax.Array:
    """`exp(-sqrt(g) D)`."""
    return _kernel(distances, gamma, 1)


def inverse_square(distances: jax.Array, gamma: jax.Array) -> jax.Array:
    """`1 / (g D^2 + 1)`."""
    return _kernel(distances, gamma, 2)


def inverse(distances: jax.Array, gamma: jax.Array) -> jax.Array:
    """`1 / (sqrt(g) D + 1)`."""
    return _kernel(distances, gamma, 3)


KERNEL_FAMILIES = (gaussian, laplacian, inverse_square, inverse)


@jax.jit
def kernel_widths(distances: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """Five widths for each channel: `gamma = 2^k / mean(D^2)`, k = -3..1.

    Args:
        distances: [channels, n, n], among the training videos. A channel of zeros counts as having mean 1.
        mask: [n] bool, the videos that enter the mean. All of them by default.

    Returns:
        gamma, [channels, 5]. NaN for a channel with a distance that is not finite, or with distances so large or so
        small that float32 cannot hold its widths.

    >>> kernel_widths(jnp.array([[[0.0, 2.0], [2.0, 0.0]]])).tolist()
    [[0.0625, 0.125, 0.25, 0.5, 1.0]]
    """
    if distances.ndim != 3 or distances.shape[1] != distances.shape[2]:
        raise ValueError(f"distances must be [channels, n, n], not {distances.shape}")
    mask = jnp.ones(distances.shape[1], bool) if mask is None else mask.astype(bool)
    if mask.shape != distances.shape[1:2]:
        raise ValueError(f"mask must be [{distances.shape[1]}], not {mask.shape}")
    counted = jnp.where(mask[:, None] & mask[None, :], distances.astype(jnp.float32), 0)
    mean = (counted**2).sum((1, 2)) / jnp.maximum(mask.sum(dtype=jnp.float32), 1) ** 2
    gamma = jnp.exp2(jnp.array([WIDTH_EXPONENTS], jnp.float32)) / jnp.where(counted.any((1, 2)), mean, 1)[:, None]
    return jnp.where((jnp.isfinite(gamma) & (gamma > 0)).all(1, keepdims=True), gamma, jnp.nan)


@jax.jit
def kernel_bank(distances: jax.Array, gamma: jax.Array) -> jax.Array:
    """Every family at every width: `exp(-g D^2)`, `exp(-sqrt(g) D)`, `1 / (g D^2 + 1)`, `1 / (sqrt(g) D + 1)`.

    Args:
        distances: [channels, m, n].
        gamma: [channels, widths].

    Returns:
        [channels * widths * 4, m, n], in the order of `bank_layout`.

    >>> [round(k, 3) for k in kernel_bank(jnp.full((1, 1, 1), 2.0), jnp.ones((1, 1))).ravel().tolist()]
    [0.018, 0.135, 0.2, 0.333]
    """
    check_bank(distances, gamma)
    family = jnp.arange(len(KERNEL_FAMILIES)).reshape(1, 1, -1, 1, 1)
    bank = _kernel(distances[:, None, None], gamma[:, :, None, None, None], family)
    return bank.reshape(bank_size(gamma), *distances.shape[1:])


@jax.jit
def kernel_values(distances: ArrayLike, family: ArrayLike, gamma: ArrayLike) -> jax.Array:
    """One kernel, `KERNEL_FAMILIES[family](distances, gamma)`, on distances of any shape.

    >>> kernel_values(jnp.array([0.0, 1.0]), 3, 1.0).tolist()
    [1.0, 0.5]
    """
    return _kernel(jnp.asarray(distances), jnp.asarray(gamma), jnp.asarray(family))


def bank_size(gamma: jax.Array) -> int:
    return gamma.size * len(KERNEL_FAMILIES)


def bank_layout(gamma: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The channel, family and gamma of each kernel of a bank, on the host: three arrays of [kernels].

    >>> [part.tolist() for part in bank_layout(np.array([[0.5]]))]
    [[0, 0, 0, 0], [0, 1, 2, 3], [0.5, 0.5, 0.5, 0.5]]
    """
    gamma = np.asarray(gamma)
    channel, width, family = np.indices((*gamma.shape, len(KERNEL_FAMILIES)), np.int32).reshape(3, -1)
    return channel, family, gamma[channel, width]


def check_bank(distances: jax.Array, gamma: jax.Array | None) -> int:
    """Checks the shapes of a bank, and returns how many kernels it has."""
    if gamma is None:
        if distances.ndim != 3 or not len(distances):
            raise ValueError(f"precomputed kernels must be [kernels, m, n], not {distances.shape}")
        return len(distances)
    if distances.ndim != 3 or gamma.ndim != 2 or len(gamma) != len(distances):
        raise ValueError(
            f"distances must be [channels, m, n] and gamma [channels, widths], not {distances.shape} and {gamma.shape}"
        )
    return bank_size(gamma)


@jax.jit
def mix_kernels(distances: jax.Array, gamma: jax.Array | None, weights: jax.Array) -> jax.Array:
    """Weighted sums of the bank, `sum_k weights[e, k] K_k`.

    Args:
        distances: [channels, n, n], symmetric.
        gamma: [channels, widths].
        weights: [E, kernels].

    Returns:
        [E, n, n].

    >>> mix_kernels(jnp.ones((1, 1, 1)), jnp.ones((1, 1)), jnp.array([[0.0, 0.0, 1.0, 2.0]])).tolist()
    [[[1.5]]]
    """
    kernels, n = check_bank(distances, gamma), distances.shape[1]
    if weights.shape[1:] != (kernels,) or distances.shape[2] != n:
        raise ValueError(
            f"weights must be [E, {kernels}] and distances square, not {weights.shape} and {distances.shape}"
        )

    def write(mixed: jax.Array, bank: jax.Array, top: jax.Array, left: jax.Array) -> jax.Array:
        tile, first = jnp.einsum("ek,kmn->emn", weights, bank, precision="highest"), jnp.zeros_like(top)
        mixed = lax.dynamic_update_slice(mixed, tile.mT, (first, left, top))
        return lax.dynamic_update_slice(mixed, tile, (first, top, left))

    dtype = _float_type(distances, gamma, weights)
    return _fold_upper_tiles(write, jnp.zeros((len(weights), n, n), dtype), distances, gamma)


@jax.jit
def quadratic_forms(distances: jax.Array, gamma: jax.Array | None, vectors: jax.Array) -> jax.Array:
    """`v' K_k v` for each vector and each kernel of the bank.

    Args:
        distances: [channels, n, n], symmetric.
        gamma: [channels, widths].
        vectors: [E, n].

    Returns:
        [E, kernels].

    >>> quadratic_forms(jnp.zeros((1, 2, 2)), jnp.ones((1, 1)), jnp.array([[1.0, 2.0]])).tolist()
    [[9.0, 9.0, 9.0, 9.0]]
    """
    kernels = check_bank(distances, gamma)
    if vectors.ndim != 2 or distances.shape[1:] != (vectors.shape[1],) * 2:
        raise ValueError(f"vectors {vectors.shape} must be [E, n] for distances [channels, n, n] {distances.shape}")

    def add(forms: jax.Array, bank: jax.Array, top: jax.Array, left: jax.Array) -> jax.Array:
        side = bank.shape[1]

        def part(start: jax.Array) -> jax.Array:
            """The vectors along one side of the tile, less what a tile that was moved back shares with another."""
            is_new = jnp.arange(side) >= start + side - vectors.shape[1]
            return jnp.where(is_new[None], lax.dynamic_slice_in_dim(vectors, start, side, 1), 0)

        products = jnp.einsum("kmn,en->kme", bank, part(left), precision="highest")
        return forms + jnp.where(top == left, 1, 2) * (products * part(top).T[None]).sum(1).T

    dtype = _float_type(distances, gamma, vectors)
    return _fold_upper_tiles(add, jnp.zeros((len(vectors), kernels), dtype), distances, gamma)


def _float_type(*arrays: jax.Array | None) -> np.dtype:
    return jnp.result_type(*jax.tree.leaves(arrays), float)


def _fold_upper_tiles(
    update: Callable[[jax.Array, jax.Array, jax.Array, jax.Array], jax.Array],
    total: jax.Array,
    distances: jax.Array,
    gamma: jax.Array | None,
) -> jax.Array:
    """Applies `total = update(total, bank, top, left)` to each square tile of the bank on or above the diagonal.

    A last tile that would overhang is moved back from `top` or `left`, as every dynamic slice is.
    """
    if gamma is None:  # The bank is in memory already, so it is one tile.
        return update(total, _infinity_as_nan(distances), jnp.int32(0), jnp.int32(0))
    channels, n, _ = distances.shape
    budget = 3 * 2**18 if on_cpu() else 2**27  # Entries: a CPU wants them to stay in its cache.
    tiles = math.ceil(n / math.sqrt(budget / bank_size(gamma)))
    side = min(16 * math.ceil(n / tiles / 16), n)  # Whole SIMD registers.
    corners = side * np.stack(np.triu_indices(math.ceil(n / side)), 1).astype(np.int32)
    gamma = gamma + 0 * distances.sum()  # A NaN below the diagonal must show too.

    def visit(total: jax.Array, corner: jax.Array) -> tuple[jax.Array, None]:
        top, left = corner
        tile = lax.dynamic_slice(distances, (jnp.zeros_like(top), top, left), (channels, side, side))
        return update(total, kernel_bank(tile, gamma), top, left), None

    return lax.scan(visit, total, jnp.asarray(corners))[0]


@jax.jit
def domain_mismatch(
    distances: jax.Array, gamma: jax.Array | None, is_source: jax.Array, is_target: jax.Array
) -> jax.Array:
    """The squared distance between the two domains' means under each kernel of the bank.

    `h_k = s' K_k s`, where s is `1 / n_source` on source videos and `-1 / n_target` on target videos. It is zero when
    either domain is empty, as there is then nothing to match.

    Args:
        distances: [channels, n, n] or, with `gamma=None`, precomputed kernels [kernels, n, n].
        gamma: [channels, widths], or None.
        is_source, is_target: [n] bool. A video that is in neither is left out.

    Returns:
        h, [kernels].

    >>> first = jnp.array([True, False])
    >>> domain_mismatch(1 - jnp.eye(2)[None], jnp.ones((1, 1)), first, ~first)[2:].tolist()
    [1.0, 1.0]
    """
    if is_source.shape != is_target.shape:
        raise ValueError(f"is_source {is_source.shape} and is_target {is_target.shape} must both be [n]")
    shares = is_source / jnp.maximum(is_source.sum(), 1) - is_target / jnp.maximum(is_target.sum(), 1)
    return quadratic_forms(distances, gamma, jnp.where(is_source.any() & is_target.any(), shares, 0)[None])[0]


@jax.jit
def bank_products(distances: jax.Array, gamma: jax.Array | None, coef: jax.Array) -> jax.Array:
    """`sum_i coef[k, e, i] K_k(x, i)` for each kernel of the bank, made one kernel at a time.

    Shapes: a bank between m new videos and n training videos, [kernels, E, n] -> [kernels, E, m].

    >>> bank_products(jnp.array([[[1.0, 2.0]]]), None, jnp.array([[[3.0, 1.0]]])).tolist()
    [[[5.0]]]
    """
    if (check_bank(distances, gamma), distances.shape[2]) != coef.shape[::2]:
        raise ValueError(
            f"the bank must have the {len(coef)} kernels of the fit, and a column for each of its {coef.shape[-1]} "
            f"training videos, not {check_bank(distances, gamma)} and {distances.shape[2]}"
        )

    def product(k: jax.Array) -> jax.Array:
        if gamma is None:
            kernel = _infinity_as_nan(distances[k])
        else:
            channel, width, family = jnp.unravel_index(k, (*gamma.shape, len(KERNEL_FAMILIES)))
            kernel = _kernel(distances[channel], gamma[channel, width], family)
        return jnp.matmul(coef[k], kernel.T, precision="highest")

    return lax.map(product, jnp.arange(len(coef)))


@jax.jit
def kernel_scores(
    distances: jax.Array, channel: jax.Array, family: jax.Array, gamma: jax.Array, coef: jax.Array, bias: jax.Array
) -> jax.Array:
    """Decision values, `f_e(x) = sum_k sum_i coef[k, e, i] K_k(x, i) + bias[e]`, made one kernel at a time.

    Args:
        distances: [channels, m, n], from m new videos to the n training videos.
        channel, family, gamma: [kernels], as from `bank_layout`; any choice of kernels will do.
        coef: [kernels, E, n].
        bias: [E].

    Returns:
        [m, E].

    >>> kernel = np.array([0]), np.array([3]), np.array([1.0])
    >>> kernel_scores(jnp.array([[[0.0, 1.0]]]), *kernel, jnp.array([[[1.0, -1.0]]]), jnp.array([2.0])).tolist()
    [[2.5]]
    """
    if distances.ndim != 3 or coef.shape != (*gamma.shape, *bias.shape, distances.shape[2]):
        raise ValueError(
            f"coef {coef.shape} must be [kernels, E, n] for gamma [kernels] {gamma.shape}, bias [E] {bias.shape} "
            f"and distances [channels, m, n] {distances.shape}"
        )

    def add(k: jax.Array, scores: jax.Array) -> jax.Array:
        chosen = distances.astype(scores.dtype).at[channel[k]].get(mode="fill")  # NaN for a missing channel.
        kernel = _kernel(chosen, gamma[k], family[k])
        return scores + jnp.matmul(kernel, coef[k].T, precision="highest")

    dtype = jnp.result_type(distances, gamma, coef, bias)
    return lax.fori_loop(0, len(coef), add, jnp.broadcast_to(bias.astype(dtype), (distances.shape[1], len(bias))))
