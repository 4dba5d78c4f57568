"""Calls ops that run only a few times, and whose compiling would otherwise take far longer than their running."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import loky
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

_SMALL = 2**21  # Numbers in the largest argument. Past this, optimised code repays its compiling in one call.
# These emitters compile in half the time of the newer ones, which are all that JAX has from 0.11.
_EMITTERS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}

SUM_TREES = "tree_reduction_rewriter"  # Keeps long sums accurate. For short ones it only makes more to compile.
THREADS = "cpu-parallel-task-assigner"  # Splits each step among the cores, which is wasted while workers fill them.


@functools.cache
def jit_lightly(op: Callable, static: tuple[str, ...] = (), level: int = 1, without: str | None = None) -> Callable:
    """`jax.jit`, with less optimisation or, at level 0, none. Products and factorisations are as fast as ever.

    `without` is one of the passes above, for XLA to leave out.
    """
    options = _EMITTERS | {
        "xla_backend_optimization_level": level,
        "xla_cpu_parallel_codegen_split_count": loky.cpu_count(),  # Each part costs time, and XLA would make 32.
    }
    options |= {"xla_disable_hlo_passes": without} if without else {}
    return jax.jit(op, static_argnames=static, compiler_options=options)


def quickly_compiled(op: Callable[P, T]) -> Callable[P, T]:
    """The jitted `op`, compiled without optimisation for small arrays. Arguments that are passed by name are static.

    It cannot be called within another jitted function, which is why the public ops are not made this way.

    >>> quickly_compiled(jax.numpy.sum)(np.ones((2, 3)), axis=1).tolist()
    [3.0, 3.0]
    """

    def call(*arrays: P.args, **static: P.kwargs) -> T:
        is_small = max(map(np.size, jax.tree.leaves(arrays))) <= _SMALL
        return (jit_lightly(op, tuple(static), level=0) if is_small else op)(*arrays, **static)

    return call
