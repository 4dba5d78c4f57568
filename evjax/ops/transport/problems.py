"""Batches of transport problems, and bounds on their optima."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

_ROUNDING = 4  # Units in the last place that a sum may lose, counted on the sum of its terms' magnitudes.
_FINEST_TOLERANCE = 250  # Units in the last place. Rounding keeps a narrower gap from being proved.


class Problems(NamedTuple):
    cost: jax.Array  # [problems, H, I]; 0 in the padding.
    a: jax.Array  # [problems, H], summing to one; 0 in the padding.
    b: jax.Array  # [problems, I]


class Weights(NamedTuple):
    """The weights as they were given, before normalising rounded them."""

    a: jax.Array  # [problems, H]
    b: jax.Array  # [problems, I]


class Estimate(NamedTuple):
    cost: jax.Array  # [problems]
    gap: jax.Array  # [problems]. The optimum is no further than this from `cost`.
    converged: jax.Array  # [problems]
    u: jax.Array  # [problems, H]. Row potentials, for the next solver to start from.
    plan: jax.Array | None = None  # [problems, H, I]. Only the simplex method gives one, and only when asked.


def rounding(magnitude: jax.Array) -> jax.Array:
    """How far rounding may move a sum whose terms' absolute values add up to `magnitude`."""
    return _ROUNDING * jnp.finfo(magnitude.dtype).eps * magnitude


def is_within_tol(cost: jax.Array, gap: jax.Array, tol: jax.Array) -> jax.Array:
    """Whether the gap proves that `cost` is within a relative `tol` of the optimum."""
    tol = jnp.maximum(tol, _FINEST_TOLERANCE * jnp.finfo(cost.dtype).eps)
    return (gap <= tol * (abs(cost) - gap)) & jnp.isfinite(cost)


def flow_unit(given: Weights) -> jax.Array:
    """A number that divides every flow of a basic plan, or 0 if none is known.

    There is one if each side's weights are equal or whole. It tells a flow that is zero from one lost in rounding.
    """

    def units(weights: jax.Array) -> jax.Array:
        equal = ((weights == weights.max(1, keepdims=True)) | (weights == 0)).all(1)
        whole = (weights == jnp.floor(weights)).all(1)
        return jnp.where(equal, (weights > 0).sum(1), jnp.where(whole, weights.sum(1), jnp.inf))

    rows, columns = units(given.a), units(given.b)
    return 1 / jnp.where(rows == columns, rows, rows * columns)


def row_sums(matrix: jax.Array, weights: jax.Array) -> jax.Array:
    """Weighted by column. On a CPU, a product is many times faster than multiplying and then summing."""
    return jnp.einsum("phi,pi->ph", matrix, weights, precision="highest")


def column_sums(matrix: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.einsum("phi,ph->pi", matrix, weights, precision="highest")


def _weighted_sum(weights: jax.Array, values: jax.Array) -> jax.Array:
    return row_sums(values[:, None], weights)[:, 0]


def mean_cost(problems: Problems) -> jax.Array:
    """The cost of the plan that spreads every row over all the columns."""
    return _weighted_sum(problems.a, row_sums(problems.cost, problems.b))


def without_padding(potentials: jax.Array, weights: jax.Array) -> jax.Array:
    """Makes every reduced cost in the padding infinite, so that no minimum finds it."""
    return jnp.where(weights > 0, potentials, -jnp.inf)


def feasible_potentials(problems: Problems, u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Potentials near `u` with `u[h] + v[i] <= cost[h, i]`, none of which can be raised."""
    cost, a, b = problems
    v = (cost - without_padding(u, a)[:, :, None]).min(1)
    return (cost - without_padding(v, b)[:, None]).min(2), v


def dual_value(problems: Problems, u: jax.Array, v: jax.Array) -> jax.Array:
    """A lower bound on the optimum, but for rounding, if the potentials are feasible."""
    return _weighted_sum(problems.a, u) + _weighted_sum(problems.b, v)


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
    # Rounding scales with the potentials and the mean absolute cost, and either may be far above the optimum.
    sizes = (jnp.where(each == 0, 0, abs(each) + 2.0**24 * tiny) for each in (u, v))  # These cannot underflow.
    magnitude = mean_cost(problems) - lower + dual_value(problems, *sizes)
    underflow = jnp.minimum(tiny * b.shape[1] * (rows + 1).sum(1), magnitude)
    gap = abs(upper - lower) + rounding(magnitude) + underflow
    return Estimate(lower, gap, is_within_tol(lower, gap, tol), u)
