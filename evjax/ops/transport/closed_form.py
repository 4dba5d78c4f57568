"""Exact answers where one side has one or two points."""

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.gather import where_each
from evjax.ops.transport.problems import Estimate, Problems, Weights, flow_unit, is_within_tol, rounding, row_sums


def solve(problems: Problems, given: Weights, tol: jax.Array) -> Estimate:
    """For H <= 2. The first row serves the columns in order of what it saves over the second, until it runs out."""
    cost, a, b = problems
    first, second = cost[:, 0], cost[:, -1]
    from_first = jnp.clip(_remaining_supply(first, second, a[:, :1], b), 0, b) if a.shape[1] == 2 else b
    value = (from_first * first + (b - from_first) * second).sum(1)
    # Rounding moves a little weight between the rows. On most problems, even the largest cost makes that harmless.
    gap = rounding((abs(first) + abs(second)).max(1)) + b.shape[1] * jnp.finfo(cost.dtype).tiny
    quick = Estimate(value, gap, is_within_tol(value, gap, tol), jnp.zeros_like(a))

    def with_tight_gap() -> Estimate:
        return where_each(quick.converged, quick, _solve_with_tight_gap(problems, flow_unit(given), tol))

    return lax.cond(quick.converged.all(), lambda: quick, with_tight_gap)


def _remaining_supply(first: jax.Array, second: jax.Array, supply: jax.Array, b: jax.Array) -> jax.Array:
    """What is left of the first row's supply when each column's turn comes."""
    own, other = (first - second)[:, :, None], (first - second)[:, None]
    ahead = jnp.where(jnp.tri(b.shape[1], k=-1, dtype=bool)[None], other <= own, other < own)
    return supply - row_sums(ahead.astype(b.dtype), b)


def _solve_with_tight_gap(problems: Problems, unit_flow: jax.Array, tol: jax.Array) -> Estimate:
    """The same plan, for costs far above the optimum: the gap counts rounding only on edges that may carry flow."""
    cost, a, b = problems
    # The lighter row goes first, since rounding would hide a tiny weight in what the heavier one leaves.
    swap = a[:, :1] > a[:, -1:]
    first, second = jnp.where(swap, cost[:, -1], cost[:, 0]), jnp.where(swap, cost[:, 0], cost[:, -1])
    supply = a.min(1, keepdims=True)
    left, error = _remaining_supply(first, second, supply, b) if a.shape[1] == 2 else 2 * b, rounding(supply)
    from_first = jnp.where((left >= b - error) & (left > b / 2), b, jnp.where(left > error, left, 0))
    from_second = b - from_first
    value = (from_first * first + from_second * second).sum(1)

    # Where the row runs out, the split is known only to within rounding, unless it falls exactly between columns.
    may_split = (left > -error) & (left < b + error) & (unit_flow[:, None] <= 2 * error)
    splits = (from_first > 0) & (from_second > 0) | may_split
    flow_error = jnp.where(splits, jnp.minimum(2 * error, b) * abs(first - second), 0)
    paid = (from_first > 0) & (first != 0) | (from_second > 0) & (second != 0)
    magnitude = from_first * abs(first) + from_second * abs(second)
    gap = (flow_error + rounding(magnitude) + paid * jnp.finfo(cost.dtype).tiny).sum(1)
    return Estimate(value, gap, is_within_tol(value, gap, tol) | ~paid.any(1), jnp.zeros_like(a))
