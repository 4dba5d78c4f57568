"""Visual words: k-means codebooks, and word histograms for the volumes of a pyramid."""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from evjax.ops import tiling

_TILE = 512  # Rows whose distances to every word are held at once, on a CPU; they then stay in its cache.
_ACCELERATOR_TILE = 32_768
_MEMBERSHIPS_IN_A_BATCH = 2**27
_GROUP = 16  # The search finds the best group of so many words, and then the best word in that group.
_MOST_UNGROUPED = 128  # Up to this many words, groups save nothing.


class Codebook(NamedTuple):
    words: jax.Array  # [size, dim]
    inertia: jax.Array  # Mean squared distance to the nearest word, before the last update.
    steps: jax.Array
    converged: jax.Array


def _check_shapes(x: jax.Array, words: jax.Array) -> None:
    if x.ndim != 2 or words.ndim != 2 or x.shape[1] != words.shape[1]:
        raise ValueError(f"Expected [n, d] and [size, d], got {x.shape} and {words.shape}.")


def _argmin(scores: jax.Array) -> jax.Array:
    """The first minimum along axis 0, or -1 if it is not finite. On a CPU, `jnp.argmin` does not use SIMD."""
    least, index = scores.min(0), jnp.arange(len(scores), dtype=scores.dtype)[:, None]
    first = jnp.where(scores == least[None], index, len(scores) - 1).min(0)
    return jnp.where(jnp.isfinite(least), first.astype(jnp.int32), -1)


def _nearest(x: jax.Array, words: jax.Array, half_norms: jax.Array) -> jax.Array:
    """`argmin_k |words_k|^2 / 2 - x_i.words_k` for each row. The number of words is a multiple of `_GROUP`."""
    products = jnp.einsum("wd,nd->wn", words, x, precision="highest")
    if len(words) <= _MOST_UNGROUPED:
        return _argmin(half_norms[:, None] - products)
    half_norms, products = half_norms.reshape(-1, _GROUP), products.reshape(-1, _GROUP, len(x))
    # Written out, the minimum fuses with the subtraction, so the products are read once.
    group = _argmin(reduce(jnp.minimum, (half_norms[:, k, None] - products[:, k] for k in range(_GROUP))))
    members = jnp.take_along_axis(products, group[None, None], axis=0, mode="clip")[0]
    member = _argmin(jnp.take(half_norms.T, group, axis=1, mode="clip") - members)
    return jnp.where(group < 0, -1, group * _GROUP + member)


def _nearest_in_tiles(x: jax.Array, words: jax.Array, tile: int) -> jax.Array:
    # Centring keeps |w|^2 - 2 x.w from cancelling when the data lie far from the origin.
    centre = words.mean(0, keepdims=True)
    words, padding = words - centre, (0, -len(words) % _GROUP)
    half_norms = jnp.pad(0.5 * jnp.sum(words**2, axis=1), padding, constant_values=jnp.inf)
    words, tile = jnp.pad(words, (padding, (0, 0))), min(tile, len(x))

    def fill(index: jax.Array, found: jax.Array) -> jax.Array:
        start = jnp.minimum(index * tile, len(x) - tile)  # Overlapping the last tile spares a padded copy.
        nearest = _nearest(jax.lax.dynamic_slice_in_dim(x, start, tile) - centre, words, half_norms)
        return jax.lax.dynamic_update_slice_in_dim(found, nearest, start, axis=0)

    return jax.lax.fori_loop(0, -(-len(x) // tile), fill, jnp.zeros(len(x), jnp.int32))


@jax.jit
def nearest_word(x: ArrayLike, words: ArrayLike) -> jax.Array:
    """The index `argmin_k |x_i - words_k|` for each row, or -1 for a row with NaN.

    Shapes: [n, d], [size, d] -> [n].

    >>> nearest_word(jnp.array([[0.1], [0.8]]), jnp.array([[1.0], [0.0]])).tolist()
    [1, 0]
    """
    x, words = jnp.asarray(x, float), jnp.asarray(words, float)
    _check_shapes(x, words)
    if not len(x):
        return jnp.zeros(0, jnp.int32)
    return jax.lax.platform_dependent(
        x,
        words,
        cpu=partial(_nearest_in_tiles, tile=_TILE),
        default=partial(_nearest_in_tiles, tile=_ACCELERATOR_TILE),
    )


def _sum_by_word(rows: jax.Array, word: jax.Array, size: int) -> jax.Array:
    """[n, d], [n] int -> [size, d], the same to the last bit in every run. Rows with no word are left out."""
    if tiling.on_cpu():
        return jax.ops.segment_sum(rows, word, size)
    # A GPU's scatter adds in whichever order its threads arrive, and k-means magnifies the difference.
    rows = jnp.where(word[:, None] < 0, 0, rows)
    return jax.lax.map(
        lambda k: jnp.dot((word == k).astype(rows.dtype), rows, precision="highest"),
        jnp.arange(size),
        batch_size=max(_MEMBERSHIPS_IN_A_BATCH // len(rows), 1),
    )


@jax.jit
def fit_codebook(x: ArrayLike, words: ArrayLike, *, tol: float = 1e-3, max_steps: int = 50) -> Codebook:
    """Lloyd's k-means from the given words, which are usually rows of `x` drawn at random.

    Lowers `mean_i min_k |x_i - words_k|^2` until a step gains less than the share `tol` of it. A word that is
    nearest to no row stays where it is.

    Shapes: [n, d], [size, d] -> `.words` [size, d].

    >>> x = jnp.array([[0.0], [1.0], [10.0], [12.0]])
    >>> fit_codebook(x, x[:2]).words.tolist()
    [[0.5], [11.0]]
    """
    x, words = jnp.asarray(x, float), jnp.asarray(words, float)
    _check_shapes(x, words)

    def step(state: tuple[Codebook, jax.Array]) -> tuple[Codebook, jax.Array]:
        old, previous = state
        nearest = nearest_word(x, old.words)
        offsets = x - old.words[nearest]
        inertia = jnp.sum(offsets**2) / len(x)
        counts = jnp.bincount(nearest, length=len(words))
        moves = _sum_by_word(offsets, nearest, len(words)) / jnp.maximum(counts, 1)[:, None]
        # A word that kept its rows is already their mean, and must not drift by rounding.
        switched = nearest != previous
        moved = jnp.zeros(len(words), bool).at[nearest].max(switched).at[previous].max(switched)
        new_words = jnp.where(moved[:, None], old.words + moves, old.words)
        return Codebook(new_words, inertia, old.steps + 1, old.inertia - inertia <= tol * inertia), nearest

    def unfinished(state: tuple[Codebook, jax.Array]) -> jax.Array:
        return ~state[0].converged & (state[0].steps < max_steps)

    first = Codebook(words, jnp.array(jnp.inf, x.dtype), jnp.array(0), jnp.array(False))
    return jax.lax.while_loop(unfinished, step, (first, jnp.full(len(x), -1, jnp.int32)))[0]


@partial(jax.jit, static_argnames="volumes")
def word_histograms(x: ArrayLike, words: ArrayLike, volume: ArrayLike, *, volumes: int) -> jax.Array:
    """Counts `h[r, k] = #{i: volume_i = r and nearest_word(x_i) = k}`. Rows with a negative volume are padding.

    Shapes: [n, d], [size, d], [n] int -> [volumes, size].

    >>> x, words = jnp.array([[0.1], [0.8], [0.9]]), jnp.array([[0.0], [1.0]])
    >>> word_histograms(x, words, jnp.array([0, 1, 1]), volumes=2).tolist()
    [[1.0, 0.0], [0.0, 2.0]]
    """
    volume, nearest = jnp.asarray(volume), nearest_word(x, words)
    count = jnp.where(volume < 0, 0.0, jnp.where(nearest < 0, jnp.nan, 1.0))
    return jnp.zeros((volumes, jnp.shape(words)[0])).at[volume, nearest].add(count)
