"""Visual words: k-means codebooks, and word histograms for the volumes of a pyramid."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from evjax.ops import tiling
from evjax.ops.quantize import word_search
from evjax.ops.quantize.word_search import Match

_TILE = 512  # Rows whose distances to every word are held at once, on a CPU; they then stay in its cache.
_ACCELERATOR_TILE = 32_768
_MEMBERSHIPS_IN_A_BATCH = 2**27
_SKIP_ABOVE = 100_000  # Numbers in a codebook.


class Codebook(NamedTuple):
    words: jax.Array  # [size, dim]
    inertia: jax.Array  # Mean squared distance to the nearest word, before the last update.
    steps: jax.Array
    converged: jax.Array


class _Training(NamedTuple):
    codebook: Codebook
    moved: jax.Array  # [size]: which words the last step changed.
    match: Match  # From before that change.


def _check_shapes(x: jax.Array, words: jax.Array) -> None:
    if x.ndim != 2 or words.ndim != 2 or x.shape[1] != words.shape[1]:
        raise ValueError(f"Expected [n, d] and [size, d], got {x.shape} and {words.shape}.")


def _nearest_in_tiles(x: jax.Array, words: jax.Array, tile: int) -> jax.Array:
    # Centring keeps |w|^2 - 2 x.w from cancelling when the data lie far from the origin.
    centre = words.mean(0, keepdims=True)
    centred = word_search.padded(words - centre)
    tile = min(tile, len(x))

    def fill(index: jax.Array, found: jax.Array) -> jax.Array:
        start = jnp.minimum(index * tile, len(x) - tile)  # Overlapping the last tile spares a padded copy.
        match = word_search.search(jax.lax.dynamic_slice_in_dim(x, start, tile) - centre, *centred)
        return jax.lax.dynamic_update_slice_in_dim(found, match.word, start, axis=0)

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


def _matcher(x: jax.Array, first_words: jax.Array) -> Callable[[jax.Array, jax.Array, Match], Match]:
    """A function from the words, which of them have moved, and the rows' last match, to their new one."""
    # Skipping words takes many small steps, which pay only on a CPU and when there is much to skip.
    if not (tiling.on_cpu() and len(x) > len(first_words) > 2 * word_search.CHUNK and first_words.size > _SKIP_ABOVE):
        return lambda words, _, last: last._replace(word=nearest_word(x, words))
    centre = first_words.mean(0, keepdims=True)
    centred = x - centre
    screen = word_search.make_screen(centred)
    return lambda words, moved, last: word_search.search_again(centred, screen, words - centre, moved, last)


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
    rematch = _matcher(x, words)

    def step(state: _Training) -> _Training:
        old, moved, last = state
        match = rematch(old.words, moved, last)
        offsets = x - old.words[match.word]
        inertia = jnp.sum(offsets**2) / len(x)
        counts = jnp.bincount(match.word, length=len(words))
        moves = _sum_by_word(offsets, match.word, len(words)) / jnp.maximum(counts, 1)[:, None]
        # A word that kept its rows is already their mean, and must not drift by rounding.
        switched = match.word != last.word
        moved = jnp.zeros_like(moved).at[match.word].max(switched).at[last.word].max(switched)
        new_words = jnp.where(moved[:, None], old.words + moves, old.words)
        converged = old.inertia - inertia <= tol * inertia
        return _Training(Codebook(new_words, inertia, old.steps + 1, converged), moved, match)

    def unfinished(state: _Training) -> jax.Array:
        return ~state.codebook.converged & (state.codebook.steps < max_steps)

    first = Codebook(words, jnp.array(jnp.inf, x.dtype), jnp.array(0), jnp.array(False))
    start = _Training(first, jnp.ones(len(words), bool), word_search.no_match(x))
    return jax.lax.while_loop(unfinished, step, start).codebook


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
