"""Shares an op's independent problems among a CPU's cores. XLA runs a loop of small steps on one core alone."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from evjax.ops import tiling

T = TypeVar("T")

_MOST_THREADS = 8  # Each holds a whole set of results.


def _threads(arguments: Any) -> int:
    """One under a transformation, and under any setting that holds for the calling thread alone."""
    probe = jax.device_put(0)  # Within `jit` it is traced, though the arguments may all be constants.
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((probe, arguments)))
    if is_traced or not tiling.on_cpu() or jax.enable_x64.value or jax.default_device.value:
        return 1
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST_THREADS)


def over_cores(solve: Callable[..., T], problems: tuple[int, ...], most: int, *arguments: Any) -> T:
    """The results of all the problems, from up to `most` calls of `solve(is_wanted, *arguments)` side by side.

    `solve` is jitted, and passes over the problems that are not wanted. That mask is a scalar or has the shape
    `problems`, with which each result's shape begins.

    >>> over_cores(jax.jit(lambda is_wanted, x: is_wanted * x), (3,), 2, np.array([4, 5, 6])).tolist()
    [4, 5, 6]
    """
    if most < 2 or (threads := min(most, _threads(arguments))) < 2:
        return solve(np.True_, *arguments)
    # Neighbouring problems tend to be equally hard, so they are dealt out in turn.
    owners = np.resize(np.arange(threads, dtype=np.int32), problems)
    arguments = jax.tree.map(lambda leaf: jax.device_put(leaf) if isinstance(leaf, np.ndarray) else leaf, arguments)
    with ThreadPoolExecutor(threads) as pool:
        shares = pool.map(lambda thread: jax.block_until_ready(solve(owners == thread, *arguments)), range(threads))
        return _joined(owners, list(shares))


@jax.jit
def _joined(owners: jax.Array, shares: list[T]) -> T:
    def select(*arrays: jax.Array) -> jax.Array:
        which = jnp.expand_dims(owners, range(owners.ndim, arrays[0].ndim))
        return jax.lax.select_n(jnp.broadcast_to(which, arrays[0].shape), *arrays)

    return jax.tree.map(select, *shares)
