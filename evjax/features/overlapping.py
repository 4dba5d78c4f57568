"""Encodes many overlapping windows at level 0, with the work on each descriptor done once.

The windows' edges cut time into cells. Each cell's descriptors are summed, and a window is the sum of its cells.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from evjax.config.settings import LocalSettings
from evjax.features.encodings import KINDS, Arrays, of_part
from evjax.features.protocol import Encodings
from evjax.features.windows import in_windows
from evjax.records import Descriptors

_SLOTS, _ROWS = 64, 32  # Descriptors of one cell in a row, and rows in one call. One shape serves every video.
_WINDOWS, _LONGEST_RUN = 32, 60.0  # Encoded together: at most so many windows, which begin within so many seconds.


@partial(jax.jit, static_argnames="kind")
def _window_sums(vocabulary: Arrays, parts: Arrays, is_filled: jax.Array, members: jax.Array, kind: str) -> Arrays:
    """[windows, ...] for each part [rows, slots, dim], where `members` [windows, rows] are each window's rows."""

    def of_row(part: str, x: jax.Array, filled: jax.Array) -> jax.Array:
        return KINDS[kind].sums(of_part(vocabulary, part), x.astype(jnp.float32), jnp.where(filled, 0, -1), 1)[0]

    by_row = {part: jax.vmap(partial(of_row, part))(x, is_filled) for part, x in parts.items()}
    return {part: jnp.tensordot(members, sums, 1, precision="highest") for part, sums in by_row.items()}


@partial(jax.jit, static_argnames="kind")
def _normalise(vocabulary: Arrays, sums: Arrays, kind: str) -> Arrays:
    return {f"{part}/L0": KINDS[kind].normalise(of_part(vocabulary, part), total) for part, total in sums.items()}


_add = jax.jit(partial(jax.tree.map, jnp.add))


def _runs(spans: np.ndarray) -> Iterator[np.ndarray]:
    while len(spans):
        count = min(int(np.searchsorted(spans[:, 0], spans[0, 0] + _LONGEST_RUN)), _WINDOWS)
        yield spans[:count]
        spans = spans[count:]


def _rows(times: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The descriptors [rows, slots] of the cells that some window has, -1 for padding; and `members` for them."""
    edges = np.unique(spans)
    has_cell = (spans[:, :1] <= edges) & (edges < spans[:, 1:])  # A cell is known by the edge at which it starts.
    cells = np.searchsorted(edges, times, side="right") - 1
    used = np.flatnonzero(np.asarray(has_cell.any(0))[cells])
    used = used[np.argsort(cells[used], kind="stable")]
    counts = np.bincount(cells[used], minlength=len(edges))
    row_counts = -(-counts // _SLOTS)
    total = max(-(-row_counts.sum() // _ROWS), 1) * _ROWS
    places, members = np.full(total * _SLOTS, -1), np.zeros((_WINDOWS, total), np.float32)
    spare = row_counts * _SLOTS - counts
    places[np.arange(len(used)) + (spare.cumsum() - spare).repeat(counts)] = used
    members[: len(spans), : row_counts.sum()] = has_cell.repeat(row_counts, axis=1)
    return places.reshape(total, _SLOTS), members


def encode_overlapping(
    chunks: Iterable[Descriptors], spans: np.ndarray, vocabulary: Arrays, feature: LocalSettings
) -> Iterator[Encodings]:
    """The encodings of each span, as `encode` gives them for its descriptors alone."""
    kind, runs = feature.encoding.kind, list(_runs(spans))
    covers = np.array([[run[0, 0], run[:, 1].max()] for run in runs])

    def start(run: np.ndarray, found: Descriptors) -> Arrays:
        places, members = _rows(found.positions[:, 0], run)
        parts = {part: x if len(x) else np.zeros((1, x.shape[1]), x.dtype) for part, x in found.parts.items()}
        total = None
        for first in range(0, len(places), _ROWS):
            rows = places[first : first + _ROWS]
            taken = {part: x.take(rows, axis=0) for part, x in parts.items()}
            sums = _window_sums(vocabulary, taken, rows >= 0, members[:, first : first + _ROWS], kind)
            # The first is added to zeros, so that a longer video later compiles nothing new.
            total = _add(total or {part: np.zeros(each.shape, each.dtype) for part, each in sums.items()}, sums)
        return _normalise(vocabulary, total, kind)

    def finish(count: int, started: Arrays) -> Iterator[Encodings]:
        encoded = sorted(jax.device_get(started).items())
        # Copies, since a view would keep the whole run alive.
        return ({part: each[row : row + 1].copy() for part, each in encoded} for row in range(count))

    # JAX works on one run while the next is read. Nothing moves in most runs of some videos, and those are all alike.
    waiting: list[tuple[int, Arrays]] = []
    empty = None
    for run, found in zip(runs, in_windows(chunks, covers, feature.rate) if runs else (), strict=True):
        if not len(found) and empty is None:
            empty = start(run, found)
        waiting.append((len(run), empty if empty is not None and not len(found) else start(run, found)))
        if len(waiting) > 1:
            yield from finish(*waiting.pop(0))
    for last in waiting:
        yield from finish(*last)
