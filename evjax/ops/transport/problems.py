"""Batches of transport problems, and bounds on their optima."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Problems(NamedTuple):
    cost: jax.Array  # [H, I, problems], finite; 0 in the padding.
    a: jax.Array  # [H, problems], summing to one; 0 in the padding.
    b: jax.Array  # [I, problems]


class Estimate(NamedTuple):
    cost: jax.Array  # [problems]
    gap: jax.Array  # [problems]. The optimum is no further than this from `cost`.
    converged: jax.Array  # [problems]
    u: jax.Array  # [H, problems]. Row potentials, for the next solver to start from.


def without_padding(potentials: jax.Array, weights: jax.Array) -> jax.Array:
    """Makes every reduced cost in the padding infinite, so that no minimum finds it."""
    return jnp.where(weights > 0, potentials, -jnp.inf)


def feasible_potentials(problems: Problems, u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Potentials near `u` with `u[h] + v[i] <= cost[h, i]`, none of which can be raised."""
    cost, a, b = problems
    v = (cost - without_padding(u, a)[:, None]).min(0)
    return (cost - without_padding(v, b)[None]).min(1), v


def dual_value(problems: Problems, u: jax.Array, v: jax.Array) -> jax.Array:
    """A lower bound on the optimum, if the potentials are feasible."""
    return (problems.a * u).sum(0) + (problems.b * v).sum(0)


def certify(problems: Problems, plan: jax.Array, u: jax.Array, tol: jax.Array) -> Estimate:
    """Brackets the optimum from a rough plan and rough potentials. The lower bound is the closer, and is the estimate.

    The plan is made feasible as in Altschuler, Weed and Rigollet (2017): scale down the rows and columns that carry too
    much, then spread what is missing evenly.
    """
    cost, a, b = problems
    u, v = feasible_potentials(problems, u)
    tiny = jnp.finfo(cost.dtype).tiny
    plan *= jnp.minimum(a / (plan.sum(1) + tiny), 1)[:, None]
    plan *= jnp.minimum(b / (plan.sum(0) + tiny), 1)[None]
    unsent, unmet = jnp.maximum(a - plan.sum(1), 0), jnp.maximum(b - plan.sum(0), 0)
    plan += unsent[:, None] * (unmet / (unmet.sum(0) + tiny))[None]
    # A feasible plan's reduced cost is the gap itself, with no difference of two near totals.
    gap = jnp.maximum((plan * (cost - u[:, None] - v[None])).sum(1).sum(0), 0)
    lower = dual_value(problems, u, v)
    return Estimate(lower, gap, gap <= tol * jnp.abs(lower), u)
