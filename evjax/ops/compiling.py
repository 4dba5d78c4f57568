"""Calls ops that run only a few times, and whose compiling would otherwise take far longer than their running."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

_SMALL = 2**21  # Numbers in the largest argument. Past this, optimised code repays its compiling in one call.
# Matrix products and factorisations call libraries, so they are as fast as ever. JAX 0.11 has only the new emitters.
_UNOPTIMISED: dict[str, Any] = {"xla_backend_optimization_level": 0} | (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
)


@functools.cache
def _unoptimised(op: Callable, static: tuple[str, ...]) -> Callable:
    return jax.jit(op, static_argnames=static, compiler_options=_UNOPTIMISED)


def quickly_compiled(op: Callable[P, T]) -> Callable[P, T]:
    """The jitted `op`, compiled without optimisation for small arrays. Arguments that are passed by name are static.

    It cannot be called within another jitted function, which is why the public ops are not made this way.

    >>> quickly_compiled(jax.numpy.sum)(np.ones((2, 3)), axis=1).tolist()
    [3.0, 3.0]
    """

    def call(*arrays: P.args, **static: P.kwargs) -> T:
        is_small = max(map(np.size, jax.tree.leaves(arrays))) <= _SMALL
        return (_unoptimised(op, tuple(static)) if is_small else op)(*arrays, **static)

    return call
