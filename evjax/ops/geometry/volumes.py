"""The space-time pyramid: level l halves time, height and width l times, into 8^l volumes."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


@partial(jax.jit, static_argnames="level")
def volume_index(positions: ArrayLike, *, level: int) -> jax.Array:
    """The volume `(T s + Y) s + X` of each (t, y, x) in the unit cube, with `s = 2^level`, `T = floor(t s)`, etc.

    Shapes: [..., 3] -> [...] int. A position with NaN is padding, and gets -1.

    >>> volume_index(jnp.array([[0.1, 0.1, 0.9], [1.0, 0.6, 0.2]]), level=1).tolist()
    [1, 6]
    """
    positions, side = jnp.asarray(positions), 2**level
    t, y, x = jnp.moveaxis(jnp.clip(positions * side, 0, side - 1).astype(jnp.int32), -1, 0)
    return jnp.where(jnp.isnan(positions).any(-1), -1, (t * side + y) * side + x)


@partial(jax.jit, static_argnames="level")
def merge_volumes(sums: ArrayLike, *, level: int) -> jax.Array:
    """Adds up the volumes of a finer level into those of `level`: `out[r] = sum of sums[q] over q inside r`.

    Shapes: [8^finer, ...] -> [8^level, ...].

    >>> merge_volumes(jnp.ones((64, 1)), level=1).ravel().tolist()
    [8.0, 8.0, 8.0, 8.0, 8.0, 8.0, 8.0, 8.0]
    """
    sums, side = jnp.asarray(sums), 2**level
    inner = round(len(sums) ** (1 / 3)) // side
    if (side * inner) ** 3 != len(sums):
        raise ValueError(f"{len(sums)} volumes are not a pyramid level at or below level {level}.")
    return sums.reshape(*(side, inner) * 3, *sums.shape[1:]).sum((1, 3, 5)).reshape(side**3, *sums.shape[1:])
