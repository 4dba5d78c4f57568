"""Sequential minimal optimisation of many SVM duals at once.

In terms of `v = alpha * y`, each problem is to maximise `t.v - 1/2 v' K v` with `sum(v) = 0` and
`lower <= v <= upper`. Its gradient is the residual `t - K v`. Moving weight to a variable with a high residual from
one with a low residual improves it, and it is solved when the bounds allow no such move.

The work goes in rounds. Each takes a batch of unfinished problems through a fixed number of steps, so a solved
problem soon gives up its place and does not wait for the slowest.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from evjax.ops.gather import take, take_unchecked
from evjax.ops.tiling import on_cpu

_LEAST_CURVATURE = 1e-12  # Along a flat or concave direction, a step runs to the nearest bound.
_ROUND_STEPS = 32
# A slow problem zigzags, and steps that overshoot the best point along their pair then need fewer turns.
# That begins after so many steps, and doubles once there has been a step for each variable.
_EXACT_STEPS, _OVERSHOOT = 128, 0.15
CPU_BATCH = 8  # Few enough problems for their variables to stay in cache. An accelerator takes them all.


class Duals(NamedTuple):
    """The variables of a batch of problems; each field is [problems, n], or [n] for one problem."""

    coef: jax.Array
    residual: jax.Array
    lower: jax.Array
    upper: jax.Array

    def up_residuals(self) -> jax.Array:
        """The residuals of the variables that can rise (LIBSVM's I_up), and -inf for the others."""
        return jnp.where(self.coef < self.upper, self.residual, -jnp.inf)

    def low_residuals(self) -> jax.Array:
        """The residuals of the variables that can fall (LIBSVM's I_low), and inf for the others."""
        return jnp.where(self.coef > self.lower, self.residual, jnp.inf)

    def violation(self) -> jax.Array:
        """How far each problem is from optimal, by LIBSVM's measure."""
        return jnp.maximum(self.up_residuals().max(-1) - self.low_residuals().min(-1), 0)


def solve(
    kernels: jax.Array, which: jax.Array, duals: Duals, tol: jax.Array, max_steps: jax.Array
) -> tuple[Duals, jax.Array]:
    """Improves problem p, whose kernel is `kernels[which[p]]`, until it is solved, stuck or out of its `max_steps[p]`.

    Returns the new variables, and the steps that each problem took.
    """
    batch = min(len(which), CPU_BATCH) if on_cpu() else len(which)
    take_steps = jax.vmap(partial(_take_steps, kernels, tol))
    diagonals = jnp.diagonal(kernels, axis1=1, axis2=2)[which]

    def run_round(state: tuple[Duals, jax.Array, jax.Array]) -> tuple[Duals, jax.Array, jax.Array]:
        duals, steps, unfinished = state
        _, chosen = lax.top_k(unfinished.astype(jnp.float32), batch)
        allowed = jnp.where(unfinished, max_steps - steps, 0)
        reach = 1 + _OVERSHOOT * (steps >= _EXACT_STEPS) * (1 + (steps >= kernels.shape[1]))
        inputs = jax.tree.map(lambda field: take_unchecked(field, chosen), (which, diagonals, duals, allowed, reach))
        after, taken = take_steps(*inputs)
        duals = duals._replace(
            coef=duals.coef.at[chosen].set(after.coef), residual=duals.residual.at[chosen].set(after.residual)
        )
        return duals, steps.at[chosen].add(taken), unfinished.at[chosen].set((taken > 0) & (after.violation() > tol))

    start = duals, jnp.zeros(len(which), jnp.int32), jnp.isfinite(duals.residual).all(-1) & (max_steps > 0)
    duals, steps, _ = lax.while_loop(lambda state: state[2].any(), run_round, start)
    return duals, steps


def _take_steps(
    kernels: jax.Array,
    tol: jax.Array,
    which: jax.Array,
    diagonal: jax.Array,
    duals: Duals,
    allowed: jax.Array,
    reach: jax.Array,
) -> tuple[Duals, jax.Array]:
    """One round of one problem, whose kernel is `kernels[which]`.

    Each step moves weight to variable i from variable j, chosen as LIBSVM does (Fan, Chen and Lin, 2005).
    """
    # Measured from here, the leading residuals are small, and `_near_argmax` tells them apart.
    highest = duals.up_residuals().max()

    def step(_: jax.Array, state: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        coef, residual, taken = state
        i = _near_argmax(residual - highest, coef < duals.upper)
        row = _row(kernels, which, i)
        slopes = take_unchecked(residual, i) - residual
        gains = slopes**2 / _positive_curvature(take_unchecked(diagonal, i) + diagonal - 2 * row)
        j = _near_argmax(gains, (coef > duals.lower) & (slopes > tol))

        ij = jnp.stack([i, j])
        pair = jax.tree.map(lambda field: take_unchecked(field, ij), duals._replace(coef=coef, residual=residual))
        curvature = _positive_curvature(take_unchecked(diagonal, ij).sum() - 2 * take_unchecked(row, j))
        slope = pair.residual[0] - pair.residual[1]
        moved, length = _move(pair, jnp.where((slope > tol) & (taken < allowed), reach * slope / curvature, 0))
        coef = coef.at[ij].set(moved, mode="promise_in_bounds", wrap_negative_indices=False)
        return coef, residual - length * (row - _row(kernels, which, j)), taken + (length > 0)

    coef, residual, taken = lax.fori_loop(0, _ROUND_STEPS, step, (duals.coef, duals.residual, jnp.int32(0)))
    return duals._replace(coef=coef, residual=residual), taken


def _move(pair: Duals, wanted: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Raises the first variable and lowers the second by `wanted`, or exactly to a bound: their values, and how far."""
    direction = np.array([1, -1], np.float32)
    bound = jnp.where(direction > 0, pair.upper, pair.lower)
    room = abs(bound - pair.coef)
    length = jnp.minimum(wanted, jnp.minimum(room[0], room[1]))
    return jnp.where(length >= room, bound, pair.coef + direction * length), length


def _positive_curvature(curvature: jax.Array) -> jax.Array:
    return jnp.where(curvature > _LEAST_CURVATURE, curvature, _LEAST_CURVATURE)


def _row(kernels: jax.Array, which: jax.Array, index: jax.Array) -> jax.Array:
    return take(lax.collapse(kernels, 0, 2), which * kernels.shape[1] + index)


def _near_argmax(values: jax.Array, eligible: jax.Array) -> jax.Array:
    """The index of the largest eligible value, to a relative precision of about n / 2^23. Values must be finite.

    The index rides in the value's lowest bits, so that one plain maximum finds it, several times faster than argmax.
    """
    n = len(values)
    low_bits = 2 ** (n - 1).bit_length() - 1
    # With an index in it, an infinity would become NaN, and a zero a subnormal that the hardware may flush.
    values = jnp.where(eligible, values + 1e-30, -1e30)
    # XLA would compute a rising count in 64-bit lanes; a falling one it reads from a table.
    countdown = np.arange(n - 1, -1, -1, dtype=np.int32)
    best = (values.view(jnp.int32) & ~low_bits | countdown).view(jnp.float32).max()
    return n - 1 - (best.view(jnp.int32) & low_bits)
