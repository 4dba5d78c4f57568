"""Packs the encodings of videos into tiles of few shapes, since the code for each pair of shapes has to be compiled."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from evjax.ops.sharding import place

_VECTORS = 8  # A tile has fewer videos when each has more volumes or blocks than this.
_COMPILING = 2**25  # Pairs of blocks that a CPU compares in the time that it takes to compile for a pair of shapes.
_SPARE = 4  # The most that a video is padded by, beyond its power of two, if it is shorter than all the fixed ones.


class Tile(NamedTuple):
    """Videos of one padded shape."""

    videos: list[int]
    ranks: slice  # Its place, with the videos in the order of their tiles.
    values: jax.Array  # [size, volumes, dim], or [size, volumes, blocks, dim].
    weights: jax.Array | None  # [size, volumes, blocks]; 0 for padding.


def _power_of_two(blocks: int) -> int:
    return 1 << (blocks - 1).bit_length()


class Buckets(NamedTuple):
    """The sizes to which sets of blocks are padded. They are powers of two."""

    sizes: tuple[int, ...] = ()  # In rising order.
    shortest: int = 0  # The least power of two that holds one of the fixed videos' sets.

    def padded(self, blocks: int) -> int:
        """The smallest bucket that holds so many blocks, or else their own power of two.

        >>> [Buckets((16, 32), shortest=8).padded(blocks) for blocks in (2, 3, 8, 17, 33)]
        [2, 16, 16, 32, 64]
        """
        own = _power_of_two(blocks)
        bucket = next((size for size in self.sizes if size >= own), own)
        return bucket if own >= self.shortest or bucket <= _SPARE * own else own


def choose_buckets(encodings: Sequence[np.ndarray]) -> Buckets:
    """The buckets with which these fixed videos are compared soonest: more of them pad less, but compile longer."""
    if encodings[0].ndim < 3:
        return Buckets()
    counts = Counter(_power_of_two(each.shape[1]) for each in encodings)
    *smaller, largest = sorted(counts)

    def work(buckets: Buckets) -> int:
        blocks = len(encodings[0]) * sum(count * buckets.padded(size) for size, count in counts.items())
        return blocks**2 + _COMPILING * math.comb(len(buckets.sizes) + 1, 2)

    choices = (some for number in range(len(counts)) for some in itertools.combinations(smaller, number))
    return min((Buckets((*some, largest), min(counts)) for some in choices), key=work)


def pack(encodings: Sequence[np.ndarray], most: int, buckets: Buckets, *, split: bool) -> Iterator[Tile]:
    """Tiles of up to `most` videos. With `split`, each device gets such a share of a tile; otherwise, all of it."""
    shapes = [(len(each), *map(buckets.padded, each.shape[1:-1]), each.shape[-1]) for each in encodings]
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
            yield Tile(videos, slice(rank, rank + len(videos)), *arrays)
            rank += len(videos)
