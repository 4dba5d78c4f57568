"""Pyramid distances between encoded videos, in tiles of few shapes.

Few shapes mean few compilations for any number of videos, and a distance that cannot depend on a video's company.
"""

import heapq
import importlib
import itertools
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
from evjax.ops.sharding import over_devices
from evjax.ops.tiling import on_cpu
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.stages.packing import Tile, choose_buckets, pack
from evjax.records import Channels

_TILE, _LARGE_TILE = (32, 128), (128, 1024)  # Most videos along each side; the second, against many videos.
_CPU_SET_SIDE, _ACCELERATOR_SET_SIDE = 32, 64  # Tiles of sets of blocks are square, so that their sides can be swapped.
# Against so few fixed videos, optimised code would not repay its compiling. Chi-square gains the most from it.
_FEW_VIDEOS = {"chi2": 128, "emd": 512, "euclidean": 1024}
_VERSION = 2  # Part of the cache key: raise it with any change to the distances.


class _Strip(NamedTuple):
    """What is known of a tile of rows once they are compared with all the fixed videos."""

    channel: str
    videos: list[int]
    unsolved: int  # Pairs whose transport problems did not converge.


def _count(channels: Channels) -> int:
    return len(next(iter(channels.values()), ()))


def _tile_sides(metric: str, count: int) -> tuple[int, int]:
    """The most videos in a tile of rows, and in one of the `count` fixed videos."""
    if metric == "emd":
        return (side := _CPU_SET_SIDE if on_cpu() else _ACCELERATOR_SET_SIDE), side
    return _LARGE_TILE if count > _LARGE_TILE[1] else _TILE


def _is_swapped(rows: Tile, columns: Tile) -> bool:
    """Whether to compare them the other way round, so that a pair of buckets is compiled once and not twice."""
    return jax.local_device_count() == 1 and rows.values.shape[2:] > columns.values.shape[2:]


def _between(x: Tile, y: Tile, metric: str, pyramid: Pyramid, count: int) -> tuple[jax.Array, jax.Array | None]:
    """Starts `_distances` on two tiles, of which one is from `count` fixed videos."""
    arrays = {"x": x.values, "y": y.values, "a": x.weights, "b": y.weights}
    if count <= _FEW_VIDEOS.get(metric, 0) and jax.local_device_count() == 1:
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
        self._sides = {channel: _tile_sides(metrics[channel], self._count) for channel in channels}
        self._buckets = {channel: choose_buckets(encodings) for channel, encodings in channels.items()}
        self._tiles = {
            channel: list(pack(encodings, self._sides[channel][1], self._buckets[channel], split=False))
            for channel, encodings in channels.items()
        }

    def __call__(self, channels: Channels, *, same: bool = False, quiet: bool = False) -> np.ndarray:
        """Returns [channels, videos, fixed videos]. When they are the `same` videos, only one triangle is computed."""
        distances = np.zeros((len(self._tiles), _count(channels), self._count), np.float32)
        matrices = dict(zip(self._tiles, distances, strict=True))

        def row_tiles(channel: str) -> Iterator[tuple[str, Tile]]:
            tiles = pack(channels[channel], self._sides[channel][0], self._buckets[channel], split=True)
            return zip(itertools.repeat(channel), tiles)

        # The channels take turns, so that their code is compiled side by side.
        in_turns = heapq.merge(*map(row_tiles, matrices), key=lambda each: each[1].ranks.start)
        filled = map_over_cores(lambda each: self._fill_strip(each[0], each[1], matrices[each[0]], same), in_turns)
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

    def _fill_strip(self, channel: str, rows: Tile, matrix: np.ndarray, same: bool) -> _Strip:
        """Writes the distances of one tile of rows into the channel's matrix, with the videos in their tiles' order."""
        tiles = [tile for tile in self._tiles[channel] if not same or tile.ranks.stop > rows.ranks.start]
        pairs = [(tile, rows) if _is_swapped(rows, tile) else (rows, tile) for tile in tiles]
        unsolved, metric = 0, self._metrics[channel]
        results = jax.device_get([_between(*pair, metric, self._pyramid, self._count) for pair in pairs])
        for tile, result in zip(tiles, results, strict=True):
            values, converged = jax.tree.map(np.transpose, result) if _is_swapped(rows, tile) else result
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
