"""Indexing and selection inside a solver's loop."""

from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap

from evjax.ops import tiling

State = TypeVar("State")

_LEAST_SHARED = 2**17  # XLA splits a gather from so many numbers among a CPU's cores, however few of them it reads.
_LEAST_COPIED = 256  # Numbers in an item. Smaller ones cost more to copy one by one than to gather.


def where_each(condition: jax.Array, if_true: State, if_false: State) -> State:
    """Picks one of two states for each problem. Every array has the problems on its leading axis."""
    return jax.tree.map(partial(jax.vmap(jnp.where), condition), if_true, if_false)


def take_unchecked(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index]` with no bounds checks, which would be most of a short step's compile time."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index]`, for one index that is in bounds.

    Under `vmap`, a CPU copies large items one after another, on one core. A gather would leave half of them, and the
    work that follows, in another core's cache, which can double the time of a short step.
    """
    if tiling.on_cpu() and array.size >= max(_LEAST_SHARED, _LEAST_COPIED * len(array)):
        return sequential_vmap(_slice)(array, index)
    return take_unchecked(array, index)


def _slice(array: jax.Array, index: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
