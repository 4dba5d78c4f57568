"""Pyramid distances between encoded videos, in tiles of few shapes.

Few shapes mean few compilations for any number of videos, and a distance that cannot depend on a video's company.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from evjax import ops
from evjax.config.settings import Pyramid
from evjax.io.cache import Cache, digest
from evjax.pipeline.progress import log, progress
from evjax.records import Channels

_ROWS, _COLUMNS = 32, 128  # Most videos in a tile.
_VECTORS = 8  # A tile has fewer videos when each has more volumes or blocks than this.
_VERSION = 1  # Part of the cache key: raise it with any change to the distances.


class _Tile(NamedTuple):
    videos: list[int]
    rank: int  # Of its first video, with the videos in the order of their tiles.
    values: jax.Array  # [size, volumes, dim], or [size, volumes, blocks, dim].
    weights: jax.Array | None  # [size, volumes, blocks]; 0 for padding.


def _padded_shape(encoding: np.ndarray) -> tuple[int, ...]:
    """Sets of blocks are padded to a power of two."""
    volumes, *blocks, dim = encoding.shape
    return volumes, *(1 << (count - 1).bit_length() for count in blocks), dim


def _tiles(encodings: Sequence[np.ndarray], most: int) -> Iterator[_Tile]:
    shapes = list(map(_padded_shape, encodings))
    rank = 0
    for shape, alike in itertools.groupby(sorted(range(len(shapes)), key=shapes.__getitem__), shapes.__getitem__):
        size = min(max(most * _VECTORS // math.prod(shape[:-1]), 1), most)
        while videos := list(itertools.islice(alike, size)):
            values, weights = np.zeros((size, *shape), encodings[0].dtype), np.zeros((size, *shape[:-1]), np.float32)
            # Repeated videos fill a short tile, so that solvers meet ordinary problems there.
            for slot, video in zip(range(size), itertools.cycle(videos)):
                filled: Any = (slot, *map(slice, encodings[video].shape[:-1]))
                values[filled], weights[filled] = encodings[video], 1
            yield _Tile(videos, rank, *jax.device_put((values, weights if len(shape) == 3 else None)))
            rank += len(videos)


def _size(tile: _Tile) -> int:
    return len(tile.videos)


def _count(channels: Channels) -> int:
    return len(next(iter(channels.values()), ()))


class Ruler:
    """Measures any videos against these."""

    def __init__(self, channels: Channels, metrics: Mapping[str, Any], pyramid: Pyramid) -> None:
        self._count, self._metrics, self._pyramid = _count(channels), metrics, pyramid
        self._tiles = {channel: list(_tiles(encodings, _COLUMNS)) for channel, encodings in channels.items()}

    def __call__(self, channels: Channels, *, same: bool = False, quiet: bool = False) -> np.ndarray:
        """[channels, videos, these]. When they are the `same` videos, only one triangle is computed."""
        distances = np.zeros((len(self._tiles), _count(channels), self._count), np.float32)
        for matrix, channel in zip(distances, self._tiles, strict=True):
            strips = _tiles(channels[channel], _ROWS)
            unsolved = 0
            for rows in strips if quiet else progress(strips, len(matrix), f"Comparing {channel}", _size):
                tiles = [tile for tile in self._tiles[channel] if not same or tile.rank + len(tile.videos) > rows.rank]
                results = jax.device_get([self._between(rows, tile, self._metrics[channel]) for tile in tiles])
                for tile, (values, converged) in zip(tiles, results, strict=True):
                    real = np.s_[: len(rows.videos), : len(tile.videos)]
                    matrix[np.ix_(rows.videos, tile.videos)] = values[real]
                    unsolved += 0 if converged is None else np.sum(~converged[real])
            if unsolved:
                log.warning("%s: the earth mover's distance missed its tolerance for %d pairs", channel, unsolved)
            if same:
                ranks = np.argsort([video for tile in self._tiles[channel] for video in tile.videos])
                upper = np.where(ranks[:, None] < ranks, matrix, 0)
                np.add(upper, upper.T, out=matrix)
        return distances

    def _between(self, x: _Tile, y: _Tile, metric: Any) -> tuple[jax.Array, jax.Array | None]:
        aligned, solver = self._pyramid.aligned, self._pyramid.solver
        matching: Any = "batched" if solver == "batched" else "ott"
        if metric != "emd":
            return ops.pyramid_distances(x.values, y.values, metric=metric, aligned=aligned, solver=matching), None
        transport: Any = "ott" if solver == "ott" else "batched"
        found = ops.set_pyramid_distances(
            x.values, y.values, x.weights, y.weights, aligned=aligned, solver=transport, matching=matching
        )
        return found.distances, found.converged


def all_distances(sets: Sequence[Channels], metrics: Mapping[str, str], pyramid: Pyramid, cache: Cache) -> np.ndarray:
    """[channels, n, n] over the sets in turn. Each pair of sets is cached alone, so it outlasts a change to a third."""
    ends = [0, *itertools.accumulate(map(_count, sets))]
    keys = [digest(list(channels.items()), metrics, pyramid, _VERSION) for channels in sets]
    distances = np.empty((len(metrics), ends[-1], ends[-1]), np.float32)

    def block(a: int, b: int) -> np.ndarray:
        def compute() -> dict[str, np.ndarray]:
            return {"block": Ruler(sets[b], metrics, pyramid)(sets[a], same=a == b)}

        return cache.entry("distances", keys[a], keys[b], a == b).arrays(compute)["block"]

    # The smaller set gives the rows, where a tile wastes least.
    for a, b in itertools.combinations_with_replacement(sorted(range(len(sets)), key=lambda i: _count(sets[i])), 2):
        rows, columns = slice(ends[a], ends[a + 1]), slice(ends[b], ends[b + 1])
        distances[:, rows, columns] = block(a, b)
        distances[:, columns, rows] = distances[:, rows, columns].swapaxes(1, 2)
    return distances
