"""Exact searches for each row's nearest word: from scratch, and again once some of the words have moved."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

CHUNK = 256  # Words that `search_again` searches, or skips, together.
_GROUP = 16  # Words whose scores are reduced to their least before anything asks which word that was.
_FEW = 128  # Up to this many words, groups save nothing.
_LARGE_TILE, _SMALL_TILE = 4096, 1024  # Rows that meet a chunk at once, when all do and when only some do.

_OUTLINE = 3 / 8  # An outline's length, as a share of its vector's.
_TELLING = 0.8  # With less than this share of the variance, outlines rule out too little to pay.
_LONGEST_OUTLINED = 512  # The principal axes of longer rows take too long to find.
_SAMPLE = 4096  # Rows that the axes are taken from.
_ROUNDING = 1e-5  # Exceeds the relative error of a squared length.


class Match(NamedTuple):
    """For each row. A score is `|word|^2 / 2 - row.word`, which orders the words as their distance does."""

    word: jax.Array  # -1 where there is none.
    score: jax.Array
    rival: jax.Array  # No other word scores less than this.


class Screen(NamedTuple):
    """Short stand-ins for the rows, which show cheaply that most words are too far away."""

    axes: jax.Array  # [d, leading], orthonormal.
    outlines: jax.Array  # [n, leading + 1]
    pays: jax.Array


class _Chunks(NamedTuple):
    indices: jax.Array  # [chunks, CHUNK]
    words: jax.Array  # [chunks, CHUNK, d]
    half_norms: jax.Array  # [chunks, CHUNK]


def no_match(x: jax.Array) -> Match:
    worst = jnp.full(len(x), jnp.inf, x.dtype)
    return Match(jnp.full(len(x), -1, jnp.int32), worst, worst)


def padded(words: jax.Array, multiple: int = _GROUP) -> tuple[jax.Array, jax.Array]:
    """The words and their half squared norms, filled up with words that are nearest to nothing."""
    extra = 0, -len(words) % multiple
    return jnp.pad(words, (extra, (0, 0))), jnp.pad(0.5 * jnp.sum(words**2, axis=1), extra, constant_values=jnp.inf)


def search(x: jax.Array, words: jax.Array, half_norms: jax.Array) -> Match:
    """The first of each row's best words, among words that have been `padded`."""
    products = jnp.einsum("wd,nd->wn", words, x, precision="highest")
    match = _least(half_norms[:, None] - products) if len(words) <= _FEW else _least_by_groups(half_norms, products)
    return match._replace(word=jnp.where(jnp.isfinite(match.score), match.word, -1))


def _least_by_groups(half_norms: jax.Array, products: jax.Array) -> Match:
    """`_least(half_norms - products)`, in one pass over the products."""
    half_norms, products = half_norms.reshape(-1, _GROUP), products.reshape(-1, _GROUP, products.shape[1])
    # Written out, the minimum fuses with the subtraction.
    group = _least(reduce(jnp.minimum, (half_norms[:, k, None] - products[:, k] for k in range(_GROUP))))
    members = jnp.take_along_axis(products, group.word[None, None], axis=0, mode="clip")[0]
    member = _least(jnp.take(half_norms.T, group.word, axis=1, mode="clip") - members)
    return Match(group.word * _GROUP + member.word, group.score, jnp.minimum(group.rival, member.rival))


def _least(scores: jax.Array) -> Match:
    """Along the leading axis. Plain minima vectorise; an argmin does not."""
    least, index = scores.min(0), jnp.arange(len(scores), dtype=scores.dtype)[:, None]
    first = jnp.where(scores == least[None], index, len(scores) - 1).min(0)
    return Match(first.astype(jnp.int32), least, jnp.where(index == first[None], jnp.inf, scores).min(0))


def make_screen(x: jax.Array) -> Screen | None:
    """Outlines centred rows along their principal axes."""
    if x.shape[1] > _LONGEST_OUTLINED:
        return None
    sample, leading = x[:: -(-len(x) // _SAMPLE)], max(int(_OUTLINE * x.shape[1]) - 1, 1)
    variances, axes = jnp.linalg.eigh(jnp.einsum("ni,nj->ij", sample, sample, precision="highest"))
    axes = axes[:, -leading:]
    return Screen(axes, _outlines(x, axes), variances[-leading:].sum() > _TELLING * variances.sum())


def _outlines(x: jax.Array, axes: jax.Array) -> jax.Array:
    """The coordinates along the axes, then the length of the rest. Outlines' product is no less than their vectors'."""
    leading = jnp.matmul(x, axes, precision="highest")
    rest = (1 + _ROUNDING) * jnp.sum(x**2, axis=1) - jnp.sum(leading**2, axis=1)
    return jnp.column_stack([leading, jnp.sqrt(jnp.maximum(rest, 0))])


def search_again(x: jax.Array, screen: Screen | None, words: jax.Array, moved: jax.Array, old: Match) -> Match:
    """Each row's match, given its match from before the words marked in `moved` changed.

    Every row meets the moved words, unless the screen rules them out. The other words score as they did, no less
    than the old rival, so only the rows that have now found nothing as good go on to meet them too.
    """
    words, half_norms = padded(words, CHUNK)
    moved_first = jnp.argsort(~jnp.pad(moved, (0, len(words) - len(moved)))).astype(jnp.int32)
    indices = jnp.sort(moved_first.reshape(-1, CHUNK), axis=1)  # Of equal words, the first must win.
    chunks, due = _Chunks(indices, words[indices], half_norms[indices]), -(-moved.sum() // CHUNK)

    def own(score: jax.Array) -> Match:
        return no_match(x)._replace(word=old.word, score=jnp.where(old.word < 0, jnp.inf, score))

    def meet_all() -> Match:
        start = own(jnp.where(moved[old.word], jnp.inf, old.score))
        return _meet(x, jnp.ones(len(x), bool), chunks, 0, due, start, _LARGE_TILE)

    def meet_close(screen: Screen) -> Match:
        return _meet_close(x, screen, chunks, due, own(half_norms[old.word] - jnp.sum(x * words[old.word], axis=1)))

    if screen is None:
        match = meet_all()
    else:
        match = lax.cond(screen.pays & (old.word >= 0).any(), lambda: meet_close(screen), meet_all)
    skipped = jnp.where(due < len(indices), old.rival, jnp.inf)
    in_doubt = match.score > skipped
    match = _meet(x, in_doubt, chunks, due, len(indices), match, _SMALL_TILE)
    return match._replace(rival=jnp.where(in_doubt, match.rival, jnp.minimum(match.rival, skipped)))


def _meet_close(x: jax.Array, screen: Screen, chunks: _Chunks, stop: jax.Array, match: Match) -> Match:
    """Of the chunks before `stop`, a row meets those in which some outline scores as well as its match so far."""

    def visit(chunk: jax.Array, match: Match) -> Match:
        outlines = _outlines(chunks.words[chunk], screen.axes)
        products = jnp.einsum("nd,wd->nw", screen.outlines, outlines, precision="highest")
        bound = jnp.min(chunks.half_norms[chunk][None] - products, axis=1)
        far = bound > match.score
        match = match._replace(rival=jnp.where(far, jnp.minimum(match.rival, bound), match.rival))
        return _meet(x, ~far, chunks, chunk, chunk + 1, match, _SMALL_TILE)

    return lax.fori_loop(0, stop, visit, match)


def _meet(
    x: jax.Array, chosen: jax.Array, chunks: _Chunks, first: ArrayLike, stop: ArrayLike, match: Match, tile: int
) -> Match:
    """Improves the chosen rows' match with the chunks from `first` up to `stop`, at most `tile` rows at a time."""
    count = -(-len(x) // tile)
    tile = -(-len(x) // (16 * count)) * 16  # Even tiles of whole SIMD registers.
    tiles = jnp.flatnonzero(chosen, size=count * tile, fill_value=len(x)).reshape(count, tile)

    def visit(index: jax.Array, match: Match) -> Match:
        here = tiles[index]
        rows, found = jax.tree.map(lambda array: jnp.take(array, here, axis=0, mode="clip"), (x, match))

        def improve(chunk: jax.Array, found: Match) -> Match:
            new = search(rows, chunks.words[chunk], chunks.half_norms[chunk])
            return _merge(found, new._replace(word=jnp.where(new.word < 0, -1, chunks.indices[chunk, new.word])))

        found = lax.fori_loop(first, stop, improve, found)
        return jax.tree.map(lambda whole, part: whole.at[here].set(part, mode="drop"), match, found)

    return lax.fori_loop(0, -(-chosen.sum() // tile), visit, match)


def _merge(a: Match, b: Match) -> Match:
    """The match among two sets of words."""
    a_wins = (a.score < b.score) | ((a.score == b.score) & (a.word < b.word))
    loser = jnp.where(a.word == b.word, jnp.inf, jnp.maximum(a.score, b.score))
    rival = jnp.minimum(loser, jnp.minimum(a.rival, b.rival))
    return Match(jnp.where(a_wins, a.word, b.word), jnp.minimum(a.score, b.score), rival)
