"""The ground distance of a pyramid: a built-in one by name, or a function of two vectors."""

import math
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp

from evjax.ops import tiling
from evjax.ops.geometry.distances import chi2_tile, euclidean_tile

Metric = Literal["chi2", "euclidean"] | Callable[[jax.Array, jax.Array], jax.Array]

_BUILT_IN = {"chi2": chi2_tile, "euclidean": euclidean_tile}
_MOST_TERMS = 2**24  # A function may hold d numbers for every pair of a tile.


def pairwise(metric: Metric) -> tiling.Pairwise:
    """The metric between all pairs of a tile, [a, d], [b, d] -> [a, b]."""
    if not callable(metric):
        if metric not in _BUILT_IN:
            raise ValueError(f"Expected a metric in {tuple(_BUILT_IN)} or a function of two vectors, got {metric!r}.")
        return _BUILT_IN[metric]

    def between(u: jax.Array, v: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            distance = jnp.asarray(metric(u, v), u.dtype)
        if distance.ndim:
            raise ValueError(f"Expected the metric to give one number for two vectors, got shape {distance.shape}.")
        return distance

    return jax.vmap(jax.vmap(between, (None, 0)), (0, None))


def limit_side(metric: Metric, side: int, length: int) -> int:
    """A tile's side, in vectors of this length, cut down so that a user's function needs little memory."""
    return min(side, max(math.isqrt(_MOST_TERMS // length), 1)) if callable(metric) else side
