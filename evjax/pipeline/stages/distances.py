"""Pyramid distances between encoded videos, in tiles of few shapes.

Few shapes mean few compilations for any number of videos, and a distance that cannot depend on a video's company.
"""

import heapq
import importlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from evjax import ops
from evjax.config.settings import Pyramid
from evjax.errors import log
from evjax.io.storage.cache import Cache, digest
from evjax.ops.compiling import jit_lightly
from evjax.ops.cores import map_over_cores
from evjax.ops.sharding import over_devices, place
from evjax.pipeline.execution.progress import progress
from evjax.records import Channels

_TILE, _LARGE_TILE = (32, 128), (128, 1024)  # Most videos along each side; the second, against many videos.
_VECTORS = 8  # A tile has fewer videos when each has more volumes or blocks than this.
_SPARE = 4  # The most that sets of blocks are padded by, beyond their power of two.
_VERSION = 1  # Part of the cache key: raise it with any change to the distances.


class _Tile(NamedTuple):
    videos: list[int]
    ranks: slice  # Its place, with the videos in the order of their tiles.
    values: jax.Array  # [size, volumes, dim], or [size, volumes, blocks, dim].
    weights: jax.Array | None  # [size, volumes, blocks]; 0 for padding.


class _Strip(NamedTuple):
    """What is known of a tile of rows once they are compared with all the fixed videos."""

    channel: str
    videos: list[int]
    unsolved: int  # Pairs whose transport problems did not converge.


def _padded_shape(encoding: np.ndarray) -> tuple[int, ...]:
    """Sets of blocks are padded to a power of two."""
    volumes, *blocks, dim = encoding.shape
    return volumes, *(1 << (count - 1).bit_length() for count in blocks), dim


def _tiles(encodings: Sequence[np.ndarray], most: int, usual: tuple[int, ...], *, split: bool) -> Iterator[_Tile]:
    """Packs encodings into tiles. With `split`, each device gets a share of a tile; otherwise, all of it.

    Sets of blocks that are a little smaller than the `usual` shape are padded to that.
    """
    shapes = [_padded_shape(each) for each in encodings]
    shapes = [usual if math.prod(each) <= math.prod(usual) <= _SPARE * math.prod(each) else each for each in shapes]
    rank, shares = 0, jax.local_device_count() if split else 1
    order = sorted(range(len(shapes)), key=shapes.__getitem__)
    for shape, alike in itertools.groupby(order, shapes.__getitem__):
        size = shares * min(max(most * _VECTORS // math.prod(shape[:-1]), 1), most)
        while videos := list(itertools.islice(alike, size)):
            values, weights = np.zeros((size, *shape), encodings[0].dtype), np.zeros((size, *shape[:-1]), np.float32)
            # Repeated videos fill a short tile, so that solvers meet ordinary problems there.
            for slot, video in zip(range(size), itertools.cycle(videos)):
                filled: Any = (slot, *map(slice, encodings[video].shape[:-1]))
                values[filled], weights[filled] = encodings[video], 1
            arrays = place((values, weights if len(shape) == 3 else None), 0 if split else None)
            yield _Tile(videos, slice(rank, rank + len(videos)), *arrays)
            rank += len(videos)


def _count(channels: Channels) -> int:
    return len(next(iter(channels.values()), ()))


def _between(x: _Tile, y: _Tile, metric: str, pyramid: Pyramid, is_few: bool) -> tuple[jax.Array, jax.Array | None]:
    """Against a few videos, optimised code would not repay its compiling."""
    arrays = {"x": x.values, "y": y.values, "a": x.weights, "b": y.weights}
    if is_few and jax.local_device_count() == 1:
        return jit_lightly(_distances, ("metric", "pyramid"))(**arrays, metric=metric, pyramid=pyramid)
    return over_devices(_distances, {"x": 0, "a": 0}, **arrays, metric=metric, pyramid=pyramid)


def _distances(
    x: jax.Array, y: jax.Array, a: jax.Array | None, b: jax.Array | None, metric: Any, pyramid: Pyramid
) -> tuple[jax.Array, jax.Array | None]:
    """Pyramid distances between two tiles of videos, and whether each transport problem converged."""
    matching: Any = "batched" if pyramid.solver == "batched" else "ott"
    if metric != "emd":
        return ops.pyramid_distances(x, y, metric=metric, aligned=pyramid.aligned, solver=matching), None
    transport: Any = "ott" if pyramid.solver == "ott" else "batched"
    found = ops.set_pyramid_distances(x, y, a, b, aligned=pyramid.aligned, solver=transport, matching=matching)
    return found.distances, found.converged


class SupportDistances:
    """Computes the distances from any videos to a fixed set of them, which it keeps on the device."""

    def __init__(self, channels: Channels, metrics: Mapping[str, str], pyramid: Pyramid) -> None:
        self._count, self._metrics, self._pyramid = _count(channels), metrics, pyramid
        self._sides = {
            channel: _LARGE_TILE if self._count > _LARGE_TILE[1] and metrics[channel] != "emd" else _TILE
            for channel in channels
        }
        # Each pair of shapes compiles on its own, which for few videos costs more than some padding does.
        self._is_few = self._count <= _TILE[1]
        self._usual = {
            channel: max(map(_padded_shape, encodings), key=math.prod) if self._is_few else (0,)
            for channel, encodings in channels.items()
        }
        self._tiles = {
            channel: list(_tiles(encodings, self._sides[channel][1], self._usual[channel], split=False))
            for channel, encodings in channels.items()
        }

    def __call__(self, channels: Channels, *, same: bool = False, quiet: bool = False) -> np.ndarray:
        """Returns [channels, videos, fixed videos]. When they are the `same` videos, only one triangle is computed."""
        distances = np.zeros((len(self._tiles), _count(channels), self._count), np.float32)
        matrices = dict(zip(self._tiles, distances, strict=True))

        def row_tiles(channel: str) -> Iterator[tuple[str, _Tile]]:
            tiles = _tiles(channels[channel], self._sides[channel][0], self._usual[channel], split=True)
            return zip(itertools.repeat(channel), tiles)

        # The channels take turns, so that their code is compiled side by side.
        in_turns = heapq.merge(*map(row_tiles, matrices), key=lambda each: each[1].ranks.start)
        filled = map_over_cores(lambda each: self._fill_strip(*each, matrices[each[0]], same), in_turns)
        total = len(matrices) * _count(channels)
        strips = list(filled if quiet else progress(filled, total, "Measuring distances", lambda s: len(s.videos)))
        for channel, matrix in matrices.items():
            own = [strip for strip in strips if strip.channel == channel]
            if unsolved := sum(strip.unsolved for strip in own):
                log.warning("%s: the earth mover's distance missed its tolerance for %d pairs", channel, unsolved)
            if same:
                upper = np.triu(matrix, 1)
                np.add(upper, upper.T, out=matrix)
            if self._metrics[channel] == "emd":  # Only sets of blocks differ in shape, and so leave their order.
                rows, columns = (
                    [video for each in side for video in each.videos] for side in (own, self._tiles[channel])
                )
                matrix[np.ix_(rows, columns)] = matrix.copy()
        return distances

    def _fill_strip(self, channel: str, rows: _Tile, matrix: np.ndarray, same: bool) -> _Strip:
        """Writes the distances of one tile of rows into the channel's matrix, with the videos in their tiles' order."""
        tiles = [tile for tile in self._tiles[channel] if not same or tile.ranks.stop > rows.ranks.start]
        results = [_between(rows, tile, self._metrics[channel], self._pyramid, self._is_few) for tile in tiles]
        unsolved = 0
        for tile, (values, converged) in zip(tiles, jax.device_get(results), strict=True):
            real = np.s_[: len(rows.videos), : len(tile.videos)]
            matrix[rows.ranks, tile.ranks] = values[real]
            unsolved += 0 if converged is None else int(np.sum(~converged[real]))
        return _Strip(channel, rows.videos, unsolved)


def import_solver(pyramid: Pyramid) -> None:
    """Imports the library that these distances will need. That takes a second, best spent while videos are read."""
    if pyramid.solver != "batched":
        importlib.import_module("ott")


def distance_key(metrics: Mapping[str, str], pyramid: Pyramid) -> str:
    """Stands for the way distances are computed, in the key of whatever is computed from them."""
    return digest(metrics, pyramid, _VERSION)


def all_distances(sets: Sequence[Channels], metrics: Mapping[str, str], pyramid: Pyramid, cache: Cache) -> np.ndarray:
    """[channels, n, n] over the sets in turn. Each pair of sets is cached alone, so it outlasts a change to a third."""
    ends = [0, *itertools.accumulate(map(_count, sets))]
    keys = [digest(list(channels.items()), distance_key(metrics, pyramid)) for channels in sets]
    distances = np.empty((len(metrics), ends[-1], ends[-1]), np.float32)

    def block(a: int, b: int) -> np.ndarray:
        def compute() -> dict[str, np.ndarray]:
            return {"block": SupportDistances(sets[b], metrics, pyramid)(sets[a], same=a == b)}

        return cache.entry("distances", keys[a], keys[b], a == b).arrays(compute)["block"]

    # The smaller set gives the rows, where a tile wastes least.
    for a, b in itertools.combinations_with_replacement(sorted(range(len(sets)), key=lambda i: _count(sets[i])), 2):
        rows, columns = slice(ends[a], ends[a + 1]), slice(ends[b], ends[b + 1])
        distances[:, rows, columns] = block(a, b)
        distances[:, columns, rows] = distances[:, rows, columns].swapaxes(1, 2)
    return distances
