"""Shares independent work among a CPU's cores. XLA runs a loop of small steps on one core alone."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import loky
import numpy as np

from evjax.ops import tiling

Item = TypeVar("Item")
T = TypeVar("T")

_MOST_THREADS = 8  # Each holds its own working memory and results.
_AHEAD = 4  # Items for each thread that are started before their results are wanted.


def _threads(arguments: Any = ()) -> int:
    """One under a transformation, and under any setting that holds for the calling thread alone."""
    probe = jax.device_put(0)  # Within `jit` it is traced, though the arguments may all be constants.
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((probe, arguments)))
    is_one_cpu = tiling.on_cpu() and jax.local_device_count() == 1
    if is_traced or not is_one_cpu or jax.enable_x64.value or jax.default_device.value:
        return 1
    return min(loky.cpu_count(), _MOST_THREADS)


def map_over_cores(function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """`map`, with a thread for each core. Whatever the function has to compile is compiled side by side too.

    >>> [int(square) for square in map_over_cores(jax.jit(jnp.square), range(4))]
    [0, 1, 4, 9]
    """
    if (threads := _threads()) == 1:
        yield from map(function, items)
        return
    pool, started = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for item in items:
            started.append(pool.submit(lambda each: jax.block_until_ready(function(each)), item))
            if len(started) > _AHEAD * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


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
    return _joined(owners, list(map_over_cores(lambda thread: solve(owners == thread, *arguments), range(threads))))


@jax.jit
def _joined(owners: jax.Array, shares: list[T]) -> T:
    def select(*arrays: jax.Array) -> jax.Array:
        which = jnp.expand_dims(owners, range(owners.ndim, arrays[0].ndim))
        return jax.lax.select_n(jnp.broadcast_to(which, arrays[0].shape), *arrays)

    return jax.tree.map(select, *shares)
