"""Batches of transport problems, and bounds on their optima."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Problems(NamedTuple):
    cost: jax.Array  # [problems, H, I]; 0 in the padding.
    a: jax.Array  # [problems, H], summing to one; 0 in the padding.
    b: jax.Array  # [problems, I]


class Estimate(NamedTuple):
    cost: jax.Array  # [problems]
    gap: jax.Array  # [problems]. The optimum is no further than this from `cost`.
    converged: jax.Array  # [problems]
    u: jax.Array  # [problems, H]. Row potentials, for the next solver to start from.


def row_sums(matrix: jax.Array, weights: jax.Array) -> jax.Array:
    """Weighted by column. On a CPU, a product is many times faster than multiplying and then summing."""
    return jnp.einsum("phi,pi->ph", matrix, weights, precision="highest")


def column_sums(matrix: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.einsum("phi,ph->pi", matrix, weights, precision="highest")


def _total(weights: jax.Array, values: jax.Array) -> jax.Array:
    return row_sums(values[:, None], weights)[:, 0]


def mean_cost(problems: Problems) -> jax.Array:
    """The cost of the plan that spreads every row over all the columns."""
    return _total(problems.a, row_sums(problems.cost, problems.b))


def without_padding(potentials: jax.Array, weights: jax.Array) -> jax.Array:
    """Makes every reduced cost in the padding infinite, so that no minimum finds it."""
    return jnp.where(weights > 0, potentials, -jnp.inf)


def feasible_potentials(problems: Problems, u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Potentials near `u` with `u[h] + v[i] <= cost[h, i]`, none of which can be raised."""
    cost, a, b = problems
    v = (cost - without_padding(u, a)[:, :, None]).min(1)
    return (cost - without_padding(v, b)[:, None]).min(2), v


def dual_value(problems: Problems, u: jax.Array, v: jax.Array) -> jax.Array:
    """A lower bound on the optimum, if the potentials are feasible."""
    return _total(problems.a, u) + _total(problems.b, v)


def certify(problems: Problems, plan: jax.Array, u: jax.Array, tol: jax.Array) -> Estimate:
    """Brackets the optimum from a rough plan and rough potentials. The lower bound is the closer, and is the estimate.

    The plan is made feasible as in Altschuler, Weed and Rigollet (2017): scale its rows, then its columns, until none
    carries too much, and spread what is missing evenly.
    """
    cost, a, b = problems
    tiny = jnp.finfo(cost.dtype).tiny
    rows = a / (row_sums(plan, jnp.ones_like(b)) + tiny)
    received = column_sums(plan, rows)
    columns = jnp.minimum(b / (received + tiny), 1)
    unsent, unmet = jnp.maximum(a - rows * row_sums(plan, columns), 0), jnp.maximum(b - received, 0)
    remainder = Problems(cost, unsent, unmet / (unmet.sum(1, keepdims=True) + tiny))
    upper = mean_cost(Problems(plan * cost, rows, columns)) + mean_cost(remainder)
    u, v = feasible_potentials(problems, u)
    lower = dual_value(problems, u, v)
    # Potentials far larger than the costs would otherwise prove anything, by rounding.
    gap = jnp.maximum(upper - lower, 0) + jnp.finfo(cost.dtype).eps * dual_value(problems, abs(u), abs(v))
    return Estimate(lower, gap, gap <= tol * abs(lower), u)
