"""A short run of Sinkhorn's algorithm, which settles most problems whose costs are alike in size."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.transport.problems import (
    Estimate,
    Problems,
    certify,
    column_sums,
    dual_value,
    feasible_potentials,
    mean_cost,
    row_sums,
    without_padding,
)

_LEAST_FIRST_EPSILON = 0.05  # Of the mean reduced cost. Below it, the kernel underflows before weight can move.


class Schedule(NamedTuple):
    stages: int  # Each is at half the regularisation (epsilon) of the one before, which squares the kernel.
    steps: int  # In each stage.
    last: float  # The last epsilon, as a share of the error allowed.


ROUNDS = Schedule(3, 3, 1.0), Schedule(3, 6, 0.7), Schedule(5, 10, 0.35)


def solve(problems: Problems, start: jax.Array, tol: jax.Array, schedule: Schedule) -> Estimate:
    """Follows the schedule from the row potentials `start`."""
    cost, a, b = problems
    stages, steps, last = schedule
    u, v = feasible_potentials(problems, start)
    lower = dual_value(problems, u, v)
    first = jnp.maximum(
        last * tol * abs(lower) * 2.0 ** (stages - 1), _LEAST_FIRST_EPSILON * (mean_cost(problems) - lower)
    )
    first = first[:, None] + jnp.finfo(cost.dtype).tiny
    exponent = without_padding(u, a)[:, :, None] + without_padding(v, b)[:, None] - cost

    def balance(kernel: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(_: int, scales: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            rows, columns = scales
            rows = _overrelaxed_update(rows, row_sums(kernel, columns), a)
            return rows, _overrelaxed_update(columns, column_sums(kernel, rows), b)

        rows, columns = lax.fori_loop(0, steps, step, (a, b))
        return jnp.where(a > 0, rows / a, 1), jnp.where(b > 0, columns / b, 1)

    def stage(number: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        kernel, u = state
        rows, columns = balance(kernel)
        kernel *= rows[:, :, None] * columns[:, None]
        u += first / 2.0**number * jnp.log(rows)
        # After the last stage the kernel becomes a plan, but for the scale of its rows, which `certify` sets.
        return kernel * jnp.where(number + 1 < stages, kernel, b[:, None]), u

    plan, u = lax.fori_loop(0, stages, stage, (jnp.exp(exponent * (1 / first)[:, None]), u))
    return certify(problems, plan, u, tol)


def _overrelaxed_update(scale: jax.Array, carried: jax.Array, weights: jax.Array) -> jax.Array:
    """Sinkhorn's update is `weights / carried`. Over-relaxing it by 1.5, in logarithms, needs fewer steps."""
    plain = weights / carried
    return jnp.where(weights > 0, plain * jnp.sqrt(plain / scale), 0)
