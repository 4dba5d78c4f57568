"""Shares a batch of independent problems among all the devices of this process."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from evjax.ops.compiling import SUM_TREES, jit_lightly

T = TypeVar("T")

_FEW_VIDEOS = 128


def _mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("problems",))


def _along(axis: int | None) -> PartitionSpec:
    return PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "problems")


def place(arrays: Any, axis: int | None = None) -> Any:
    """Puts a share along `axis` on each device, or with no axis a whole copy, for many calls of `over_devices`."""
    return jax.device_put(arrays, NamedSharding(_mesh(), _along(axis)) if jax.local_device_count() > 1 else None)


def over_devices(function: Callable[..., T], split: Mapping[str, int], out_axes: Any = 0, /, **arguments: Any) -> T:
    """`function(**arguments)`, with each device solving its share of the problems.

    Args:
        function: Jittable. Those of its arguments that are not arrays must be hashable.
        split: The arguments that have an axis of problems, and that axis. The first must be given.
        out_axes: That axis in the results, as for `jax.vmap`.
        arguments: For the function.

    >>> over_devices(lambda x, y: x * y, {"x": 0}, x=np.arange(3), y=np.array(2)).tolist()
    [0, 2, 4]
    """
    if (devices := jax.local_device_count()) == 1:
        return function(**arguments)
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray | jax.Array)}
    fixed = tuple((name, value) for name, value in arguments.items() if name not in arrays)
    count = next(arrays[name].shape[axis] for name, axis in split.items())
    run = _sharded(function, tuple((name, split.get(name)) for name in arrays), out_axes, fixed)
    if not count % devices:
        return run(arrays)
    repeated = np.arange(count + -count % devices) % count
    results = run(arrays | {name: np.take(arrays[name], repeated, split[name]) for name in split.keys() & arrays})

    def trimmed(axis: int, part: Any) -> Any:
        return jax.tree.map(lambda array: np.take(array, np.arange(count), axis), jax.device_get(part))

    return jax.tree.map(trimmed, out_axes, results)


def svms_over_devices(
    function: Callable[..., T], split: Mapping[str, int], out_axes: Any = 0, /, **arguments: Any
) -> T:
    """As `over_devices`, for a solver of labels `y`. A few videos are solved in less time than optimising it takes."""
    if jax.local_device_count() > 1 or arguments["y"].shape[-1] > _FEW_VIDEOS:
        return over_devices(function, split, out_axes, **arguments)
    return jit_lightly(function, ("max_steps",), without=SUM_TREES)(**arguments)


@functools.lru_cache(64)
def _sharded(function: Callable, axes: tuple, out_axes: Any, fixed: tuple) -> Callable:
    in_specs, out_specs = ({name: _along(axis) for name, axis in axes},), jax.tree.map(_along, out_axes)
    options: dict[str, Any] = {"mesh": _mesh(), "in_specs": in_specs, "out_specs": out_specs, "check_vma": False}
    return jax.jit(jax.shard_map(lambda arrays: function(**arrays, **dict(fixed)), **options))
