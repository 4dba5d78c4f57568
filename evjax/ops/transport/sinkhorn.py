"""A fixed, short run of Sinkhorn's algorithm, which settles most problems whose costs are alike in size."""

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.transport.problems import Estimate, Problems, certify, dual_value, feasible_potentials, without_padding

_STAGES = 4
_STEPS = 8
_FIRST = 0.25
_LAST = 1.0
_FALL = 100.0


def solve(problems: Problems, tol: jax.Array) -> Estimate:
    """Lowers the temperature in stages, from the size of a typical reduced cost to the error that is allowed."""
    cost, a, b = problems
    tiny = jnp.finfo(cost.dtype).tiny
    u, v = feasible_potentials(problems, jnp.zeros_like(a))
    lower = dual_value(problems, u, v)
    spread = (a * (cost * b[None]).sum(1)).sum(0) - lower
    last = jnp.maximum(_LAST * tol * jnp.abs(lower), _FIRST * spread / _FALL) + tiny
    fall = jnp.maximum(_FIRST * spread / last, 1) ** (1 / (_STAGES - 1))

    def stage(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        u, v, temperature = state[:3]
        kernel = jnp.exp((without_padding(u, a)[:, None] + without_padding(v, b)[None] - cost) * (1 / temperature))

        def step(_: int, scales: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            rows, columns = scales
            rows = _overshoot(rows, (kernel * (b * columns)[None]).sum(1))
            return rows, _overshoot(columns, (kernel * (a * rows)[:, None]).sum(0))

        rows, columns = lax.fori_loop(0, _STEPS, step, (jnp.ones_like(a), jnp.ones_like(b)))
        return u + temperature * jnp.log(rows), v + temperature * jnp.log(columns), temperature / fall

    u, v, _ = lax.fori_loop(0, _STAGES, stage, (u, v, last * fall ** (_STAGES - 1)))
    kernel = jnp.exp((without_padding(u, a)[:, None] + without_padding(v, b)[None] - cost) * (1 / last))
    return certify(problems, kernel * a[:, None] * b[None], u, tol)


def _overshoot(scale: jax.Array, total: jax.Array) -> jax.Array:
    """Sinkhorn's update is `1 / total`. Going half as far again, in logarithms, needs fewer steps."""
    return jnp.where(total > 0, lax.rsqrt(total * scale) / total, 1)
