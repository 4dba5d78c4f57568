"""Sequential minimal optimisation of many SVM duals at once.

In terms of `v = alpha * y`, each problem is to maximise `t.v - 1/2 v' K v` with `sum(v) = 0` and
`lower <= v <= upper`. Its gradient is the residual `t - K v`. Moving weight to a variable with a high residual from
one with a low residual improves it, and it is solved when the bounds allow no such move.

The work goes in rounds. A round takes a few unfinished problems, so that none waits for a slower one, picks a small
working set of each one's worst variables, takes cheap steps inside that set, and only then updates all n residuals.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

_LEAST_CURVATURE = 1e-12  # Along a flat or concave direction, a step runs to the nearest bound.


class Duals(NamedTuple):
    """The variables of a batch of problems; each field is [problems, n]."""

    coef: jax.Array
    residual: jax.Array
    lower: jax.Array
    upper: jax.Array

    def rising(self) -> jax.Array:
        """The residuals of the variables that can rise, and -inf for the others."""
        return jnp.where(self.coef < self.upper, self.residual, -jnp.inf)

    def falling(self) -> jax.Array:
        """The residuals of the variables that can fall, and inf for the others."""
        return jnp.where(self.coef > self.lower, self.residual, jnp.inf)

    def violation(self) -> jax.Array:
        """How far each problem is from optimal, by LIBSVM's measure."""
        return jnp.maximum(self.rising().max(-1) - self.falling().min(-1), 0)


class _Tiling(NamedTuple):
    problems: int  # In one round.
    variables: int  # In a working set.
    steps: int  # In one round.


def _tiling(problems: int, n: int) -> _Tiling:
    if jax.default_backend() == "cpu":
        return _Tiling(min(problems, 16), min(n, 32), 16)
    return _Tiling(min(problems, 1024), min(n, 1024), 64)


def solve(
    kernels: jax.Array, which: jax.Array, duals: Duals, tol: jax.Array, max_steps: jax.Array
) -> tuple[Duals, jax.Array]:
    """Improves problem p, whose kernel is `kernels[which[p]]`, until it is solved, stuck or out of steps.

    Returns the new variables, and the steps that each problem took.
    """
    tiling = _tiling(*duals.coef.shape)

    def play_round(state: tuple[Duals, jax.Array, jax.Array]) -> tuple[Duals, jax.Array, jax.Array]:
        duals, steps, unfinished = state
        _, chosen = lax.top_k(unfinished.astype(jnp.float32), tiling.problems)
        allowed = jnp.where(unfinished, max_steps - steps, 0)[chosen]
        before = jax.tree.map(lambda field: field[chosen], duals)
        after, taken = _improve(kernels, which[chosen], before, tol, allowed, tiling)
        duals = duals._replace(
            coef=duals.coef.at[chosen].set(after.coef), residual=duals.residual.at[chosen].set(after.residual)
        )
        return duals, steps.at[chosen].add(taken), unfinished.at[chosen].set(taken > 0)

    start = duals, jnp.zeros(len(which), jnp.int32), jnp.isfinite(duals.residual).all(-1)
    duals, steps, _ = lax.while_loop(lambda state: state[2].any(), play_round, start)
    return duals, steps


def _improve(
    kernels: jax.Array, which: jax.Array, duals: Duals, tol: jax.Array, allowed: jax.Array, tiling: _Tiling
) -> tuple[Duals, jax.Array]:
    """One round."""
    members = _working_set(duals, tiling.variables)
    small = jax.tree.map(lambda field: jnp.take_along_axis(field, members, 1), duals)
    block = kernels[which[:, None, None], members[:, :, None], members[:, None, :]]
    coef, taken = _take_steps(block, small, tol, allowed, tiling.steps)
    change = jnp.einsum("pq,pqn->pn", coef - small.coef, kernels[which[:, None], members], precision="highest")
    coef = duals.coef.at[jnp.arange(len(which))[:, None], members].set(coef)
    return duals._replace(coef=coef, residual=duals.residual - change), taken


def _working_set(duals: Duals, size: int) -> jax.Array:
    _, rising = lax.top_k(duals.rising(), size // 2)
    taken = jnp.zeros(duals.coef.shape, bool).at[jnp.arange(len(rising))[:, None], rising].set(True)
    _, falling = lax.top_k(jnp.where(taken, -jnp.inf, jnp.maximum(-duals.falling(), -1e38)), size - size // 2)
    return jnp.concatenate([rising, falling], 1)


def _take_steps(
    block: jax.Array, duals: Duals, tol: jax.Array, allowed: jax.Array, count: int
) -> tuple[jax.Array, jax.Array]:
    """Pairwise steps with the second-order choice of Fan, Chen and Lin (2005), as in LIBSVM."""
    diagonal = jnp.diagonal(block, axis1=1, axis2=2)
    problem, variable = jnp.arange(len(block)), jnp.arange(block.shape[1])

    def step(_: jax.Array, state: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        coef, residual, taken = state
        now = duals._replace(coef=coef, residual=residual)
        i = now.rising().argmax(-1)
        slope = now.rising()[problem, i][:, None] - now.falling()
        curvature = jnp.maximum(diagonal[problem, i][:, None] + diagonal - 2 * block[problem, i], _LEAST_CURVATURE)
        j = jnp.where(slope > tol, slope**2 / curvature, -1).argmax(-1)
        moves = (slope[problem, j] > tol) & (taken < allowed)
        room = jnp.minimum((now.upper - coef)[problem, i], (coef - now.lower)[problem, j])
        length = jnp.where(moves, jnp.minimum(slope[problem, j] / curvature[problem, j], room), 0)[:, None]
        raised = jnp.where(length >= now.upper - coef, now.upper, coef + length)
        lowered = jnp.where(length >= coef - now.lower, now.lower, coef - length)
        coef = jnp.where(variable == i[:, None], raised, jnp.where(variable == j[:, None], lowered, coef))
        return coef, residual - length * (block[problem, i] - block[problem, j]), taken + moves

    coef, _, taken = lax.fori_loop(0, count, step, (duals.coef, duals.residual, jnp.zeros_like(allowed)))
    return coef, taken
