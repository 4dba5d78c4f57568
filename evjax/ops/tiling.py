"""Fills an all-pairs matrix one tile at a time, so that working memory does not grow with the number of pairs."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Items = Any  # An array, or any pytree of arrays, with one item for each index of the leading axis.
Pairwise = Callable[[Items, Items], Any]  # a items, b items -> [a, b], or a pytree of such arrays.

_CACHED_NUMBERS = 2**19


def on_cpu() -> bool:
    """Whether work should be cut to fit a cache. Accelerators want few, large steps."""
    return jax.default_backend() == "cpu"


def tile_side(x: jax.Array, y: jax.Array | None) -> int:
    """How many of the `[..., d]` vectors in `x` and in `y` a tile of distances should span."""
    if not on_cpu():
        return 2048
    # Large tiles reuse each vector many times. Against a few vectors there is little reuse, and it is better
    # that the other side's share stays in the cache.
    length = x.shape[-1]
    fewest = min(x.size, x.size if y is None else y.size) // length
    return min(max(4 * fewest, _CACHED_NUMBERS // length, 32), 512)


def all_pairs(pairwise: Pairwise, x: Items, y: Items | None, side: int) -> Any:
    """`pairwise(x, y)`, computed on at most `side` items of each at a time.

    Without `y`, compares `x` with itself: tiles below the diagonal are skipped, and the result is exactly symmetric.
    """
    symmetric = y is None
    y = x if symmetric else y
    shape = len(jax.tree.leaves(x)[0]), len(jax.tree.leaves(y)[0])
    (height, tops), (width, lefts) = (_split_evenly(max(count, 1), side) for count in shape)
    pairwise = jax.jit(pairwise)  # So that it is traced once, for its types and for the loop.
    types = jax.eval_shape(pairwise, _tile_type(x, height), _tile_type(y, width))
    matrices = jax.tree.map(lambda tile: jnp.zeros(shape, tile.dtype), types)
    if 0 in shape:
        return matrices
    corners = [(top, left) for top, left in itertools.product(tops, lefts) if top <= left or not symmetric]

    def fill(matrices: Any, corner: jax.Array) -> tuple[Any, None]:
        top, left = corner
        tiles = pairwise(_take(x, top, height), _take(y, left, width))
        return jax.tree.map(
            lambda matrix, tile: lax.dynamic_update_slice(matrix, tile, (top, left)), matrices, tiles
        ), None

    matrices, _ = lax.scan(fill, matrices, jnp.asarray(np.array(corners, np.int32)))
    return jax.tree.map(_mirror_upper, matrices) if symmetric else matrices


def _tile_type(items: Items, count: int) -> Items:
    return jax.tree.map(lambda array: jax.ShapeDtypeStruct((count, *array.shape[1:]), array.dtype), items)


def _mirror_upper(matrix: jax.Array) -> jax.Array:
    # Not `where(tri, matrix.T, matrix)`: on a CPU, jaxlib 0.10 takes minutes to compile that at some sizes, or crashes.
    rows, columns = jnp.indices(matrix.shape, sparse=True)
    upper = jnp.minimum(rows, columns), jnp.maximum(rows, columns)
    return matrix.at[upper].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _split_evenly(count: int, most: int) -> tuple[int, list[int]]:
    """The size and the starts of equal spans, no longer than `most`, that cover `range(count)`.

    The last span overlaps the one before it, which spares a padded copy of the input.
    """
    spans = -(-count // most)
    size = min(-(-count // (8 * spans)) * 8, most, count)  # Whole SIMD registers, where there is room.
    return size, [min(start, count - size) for start in range(0, count, size)]


def _take(items: Items, start: jax.Array, count: int) -> Items:
    return jax.tree.map(lambda array: lax.dynamic_slice_in_dim(array, start, count), items)
