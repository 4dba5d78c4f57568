"""Pyramid distances between encoded videos, in tiles of one shape.

One shape means one compilation for any number of videos, and a distance that cannot depend on a video's company.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from evjax import ops
from evjax.config.settings import Pyramid
from evjax.io.cache import Cache, digest
from evjax.pipeline.progress import progress

ROWS, _COLUMNS = 32, 128
_VERSION = 1  # Part of the cache key: raise it with any change to the distances.
_WORTH_CACHING = 10_000  # Pairs.

Channels = Mapping[str, np.ndarray]


def _tiles(encodings: np.ndarray, size: int) -> list[jax.Array]:
    """Repeated videos fill the last tile, so that solvers meet ordinary problems there."""
    tiles = (encodings[first : first + size] for first in range(0, len(encodings), size))
    return [jax.device_put(np.resize(tile, (size, *tile.shape[1:]))) for tile in tiles]


def _count(channels: Channels) -> int:
    return len(next(iter(channels.values())))


class Ruler:
    """Measures any videos against these."""

    def __init__(self, channels: Channels, metrics: Mapping[str, Any], pyramid: Pyramid) -> None:
        self._count, self._metrics, self._pyramid = _count(channels), metrics, pyramid
        self._tiles = {channel: _tiles(encodings, _COLUMNS) for channel, encodings in channels.items()}

    def strip(self, channels: Channels, first_column: int = 0) -> np.ndarray:
        """[channels, videos, these] for up to `ROWS` videos. Columns before `first_column` may be left 0."""
        skipped = first_column // _COLUMNS
        strips = []
        for channel, tiles in self._tiles.items():
            (rows,) = _tiles(channels[channel], ROWS)
            options = {"metric": self._metrics[channel], "aligned": self._pyramid.aligned}
            strips.append([ops.pyramid_distances(rows, tile, **options) for tile in tiles[skipped:]])
        measured = np.stack([np.concatenate(strip, axis=1) for strip in jax.device_get(strips)])
        return np.pad(measured, ((0, 0), (0, 0), (skipped * _COLUMNS, 0)))[:, : _count(channels), : self._count]

    def block(self, channels: Channels, *, same: bool = False) -> np.ndarray:
        """[channels, videos, these]. When they are the `same` videos, only one triangle is computed."""
        distances = np.empty((len(channels), _count(channels), self._count), np.float32)
        firsts = range(0, _count(channels), ROWS)
        for first in progress(firsts, len(firsts), "Comparing videos"):
            rows = {channel: encodings[first : first + ROWS] for channel, encodings in channels.items()}
            distances[:, first : first + ROWS] = self.strip(rows, first if same else 0)
        if same:
            for matrix in distances:
                upper = np.triu(matrix, 1)
                np.add(upper, upper.T, out=matrix)
        return distances


def all_distances(sets: Sequence[Channels], metrics: Mapping[str, str], pyramid: Pyramid, cache: Cache) -> np.ndarray:
    """[channels, n, n] over the sets in turn. Each pair of sets is cached alone, so it outlasts a change to a third."""
    ends = [0, *itertools.accumulate(map(_count, sets))]
    keys = [digest(list(channels.items()), metrics, pyramid, _VERSION) for channels in sets]
    distances = np.empty((len(metrics), ends[-1], ends[-1]), np.float32)

    def block(a: int, b: int) -> np.ndarray:
        def compute() -> dict[str, np.ndarray]:
            return {"block": Ruler(sets[b], metrics, pyramid).block(sets[a], same=a == b)}

        if _count(sets[a]) * _count(sets[b]) < _WORTH_CACHING:
            return compute()["block"]
        return cache.entry("distances", keys[a], keys[b], a == b).arrays(compute)["block"]

    # The smaller set gives the rows, where a tile wastes least.
    for a, b in itertools.combinations_with_replacement(sorted(range(len(sets)), key=lambda i: _count(sets[i])), 2):
        rows, columns = slice(ends[a], ends[a + 1]), slice(ends[b], ends[b + 1])
        distances[:, rows, columns] = block(a, b)
        distances[:, columns, rows] = distances[:, rows, columns].swapaxes(1, 2)
    return distances
