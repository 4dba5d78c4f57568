"""Visual words: k-means codebooks, and word histograms for the volumes of a pyramid."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from evjax.ops import tiling

_TILE = 512  # Rows whose distances to every word are held at once, on a CPU; they then stay in its cache.
_ACCELERATOR_TILE = 32_768
_MEMBERSHIPS_IN_A_BATCH = 2**27


class Codebook(NamedTuple):
    words: jax.Array  # [size, dim]
    inertia: jax.Array  # Mean squared distance to the nearest word, before the last update.
    steps: jax.Array
    converged: jax.Array


def _nearest_in_tiles(x: jax.Array, words: jax.Array, tile: int) -> jax.Array:
    # Centring keeps |w|^2 - 2 x.w from cancelling when the data lie far from the origin.
    centre = words.mean(0, keepdims=True)
    words = words - centre
    half_norms = 0.5 * jnp.sum(words**2, axis=1)
    index = jnp.arange(len(words), dtype=jnp.float32)

    def nearest(row: jax.Array) -> jax.Array:
        scores = half_norms - jnp.dot(words, row - centre[0], precision="highest")
        # Two plain minima vectorise; an argmin does not.
        return jnp.min(jnp.where(scores == scores.min(), index, jnp.inf))

    tile = min(tile, len(x))
    padded = jnp.pad(x, ((0, -len(x) % tile), (0, 0))).reshape(-1, tile, x.shape[1])
    found = jax.lax.map(jax.vmap(nearest), padded).reshape(-1)[: len(x)]
    return jnp.where(jnp.isfinite(found), found, -1).astype(jnp.int32)


@jax.jit
def nearest_word(x: ArrayLike, words: ArrayLike) -> jax.Array:
    """The index `argmin_k |x_i - words_k|` for each row, or -1 for a row with NaN.

    Shapes: [n, d], [size, d] -> [n].

    >>> nearest_word(jnp.array([[0.1], [0.8]]), jnp.array([[1.0], [0.0]])).tolist()
    [1, 0]
    """
    x, words = jnp.asarray(x, float), jnp.asarray(words, float)
    if x.ndim != 2 or words.ndim != 2 or x.shape[1] != words.shape[1]:
        raise ValueError(f"Expected [n, d] and [size, d], got {x.shape} and {words.shape}.")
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

    def step(old: Codebook) -> Codebook:
        nearest = nearest_word(x, old.words)
        offsets = x - old.words[nearest]
        inertia = jnp.sum(offsets**2) / len(x)
        counts = jnp.bincount(nearest, length=len(words))
        moves = _sum_by_word(offsets, nearest, len(words)) / jnp.maximum(counts, 1)[:, None]
        return Codebook(old.words + moves, inertia, old.steps + 1, old.inertia - inertia <= tol * inertia)

    start = Codebook(words, jnp.array(jnp.inf, x.dtype), jnp.array(0), jnp.array(False))
    return jax.lax.while_loop(lambda state: ~state.converged & (state.steps < max_steps), step, start)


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
