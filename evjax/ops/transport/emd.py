"""The earth mover's distance, for many problems at once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from evjax.ops import tiling
from evjax.ops.cores import over_cores
from evjax.ops.gather import take
from evjax.ops.transport import closed_form, simplex, sinkhorn, with_ott
from evjax.ops.transport.assignment import Solver, check_solver
from evjax.ops.transport.problems import Estimate, Problems, Weights, mean_cost

_Solve = Callable[[Problems, jax.Array, Weights], Estimate]  # The array holds row potentials to start at.

_CACHED_COSTS = 2**15  # XLA would split each pass over more among the cores, which costs more than it saves.
_COSTS_FOR_A_CORE = 2**17  # Fewer are solved in about the time that it takes to start a thread.
_MOST_COSTS_FOR_SIMPLEX_ALONE = 64
_MOST_POINTS_WITHOUT_OTT = 512


class Transport(NamedTuple):
    cost: jax.Array  # [...]
    gap: jax.Array  # [...]. The optimum is no further than this from `cost`, with rounding allowed for.
    converged: jax.Array  # [...]. Whether `cost` is proved to be within a relative `tol` of the optimum.


class TransportPlan(NamedTuple):
    cost: jax.Array  # [...]: the cost of `plan`.
    gap: jax.Array  # [...], as in `Transport`.
    converged: jax.Array  # [...]
    plan: jax.Array  # [..., H, I], summing to one.


def emd(
    cost: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    tol: float = 1e-3,
    solver: Solver = "batched",
) -> Transport:
    """The least cost of moving the weights `a` onto the weights `b`.

    `min sum_hi P[h, i] cost[h, i]` over `P >= 0` with row sums `a / sum(a)` and column sums `b / sum(b)`

    `emd_plan` also returns P. It has no reverse-mode derivative; `soft_pyramid_distance` has.

    Args:
        cost: `[..., H, I]`, of any sign.
        a: `[..., H]`, uniform by default. A point of weight zero is padding, and its costs are never read.
        b: `[..., I]`, likewise. The leading axes of both broadcast to those of `cost`.
        tol: The relative error allowed. In float32, `converged` vouches for no less than 3e-5.
        solver: `"batched"` has closed forms for one or two points. Otherwise it runs a few Sinkhorn steps on every
            problem (OTT's, above 512 points in all), and the simplex method on those whose gap is still too wide.
            `"ott"` runs OTT's Sinkhorn solver for as long as it helps, which is far slower, and then the simplex
            method likewise.

    Returns:
        Arrays of shape `[...]`. The cost is NaN, and has not converged, where a cost or a weight is not finite, a
        weight is negative, or a side's total weight is zero or overflows. A finite cost that has not converged is known
        only to within its gap. That happens where costs of both signs cancel, where costs are near underflow, and where
        rounding a weight could move the optimum by more than `tol`. No relative error can be proved at an optimum of
        zero, so a cost of exactly zero has also converged if it is the optimum for weights within rounding of these.

    >>> float(emd(jnp.array([[0.0, 1.0, 4.0], [4.0, 3.0, 0.0]]), b=jnp.array([1.0, 2.0, 1.0])).cost)
    1.0
    """
    check_solver(solver)
    batch, shape = np.shape(cost)[:-2], np.shape(cost)
    cores = min(math.prod(batch), math.prod(shape) // _COSTS_FOR_A_CORE)
    return over_cores(functools.partial(_emd, solver=solver), batch, cores, cost, a, b, tol)


@functools.partial(jax.jit, static_argnames="solver")
def _emd(
    is_wanted: jax.Array, cost: ArrayLike, a: ArrayLike | None, b: ArrayLike | None, tol: float, solver: Solver
) -> Transport:
    def solve(problems: Problems, estimate: Estimate, tol: jax.Array) -> Estimate:
        return _solve(problems, estimate._replace(converged=estimate.converged | ~is_wanted.ravel()), tol, solver)

    estimate = _solve_batch(solve, cost, a, b, tol, with_plan=False)
    return Transport(estimate.cost, estimate.gap, estimate.converged)


@jax.jit
def emd_plan(
    cost: ArrayLike, a: ArrayLike | None = None, b: ArrayLike | None = None, *, tol: float = 1e-3
) -> TransportPlan:
    """`argmin sum_hi P[h, i] cost[h, i]` over `P >= 0` with row sums `a / sum(a)` and column sums `b / sum(b)`.

    Arguments, `gap` and `converged` are as for `emd`, which is faster where the cost is enough. The plan comes from the
    simplex method, so it has at most `H + I - 1` entries that are not zero. It is zero in the padding, and NaN where
    the cost is. Of the plans within `tol` of the optimum, it may be any.

    >>> emd_plan(jnp.array([[0.0, 1.0, 4.0], [4.0, 3.0, 0.0]]), b=jnp.array([1.0, 2.0, 1.0])).plan.tolist()
    [[0.25, 0.25, 0.0], [0.0, 0.25, 0.25]]
    """
    estimate = _solve_batch(_solve_for_plan, cost, a, b, tol, with_plan=True)
    return TransportPlan(estimate.cost, estimate.gap, estimate.converged, cast(jax.Array, estimate.plan))


def _solve_batch(
    solve: Callable[[Problems, Estimate, jax.Array], Estimate],
    cost: ArrayLike,
    a: ArrayLike | None,
    b: ArrayLike | None,
    tol: float,
    with_plan: bool,
) -> Estimate:
    """Checks the shapes, hands `solve` a flat batch with H <= I, and gives its answers the caller's axes."""
    cost = jnp.asarray(cost)
    if cost.ndim < 2 or 0 in cost.shape[-2:]:
        raise ValueError(f"Expected costs of shape [..., H, I] with H, I >= 1, got {cost.shape}.")
    *batch, height, width = cost.shape
    cost = cost.astype(jnp.result_type(cost, jnp.float32))
    a, b = (_as_weights(w, (*batch, size), cost.dtype).reshape(-1, size) for w, size in [(a, height), (b, width)])
    cost = cost.reshape(-1, height, width)
    if height > width:
        cost, a, b = cost.mT, b, a

    zeros, plan = jnp.zeros(len(cost), cost.dtype), jnp.zeros_like(cost) if with_plan else None
    estimate = Estimate(zeros, zeros, jnp.zeros(len(cost), bool), jnp.zeros_like(a), plan)
    if len(cost):
        estimate = solve(Problems(cost, a, b), estimate, jnp.asarray(tol, cost.dtype))
    plan = estimate.plan.mT if estimate.plan is not None and height > width else estimate.plan
    estimate = estimate._replace(converged=estimate.converged & ~jnp.isnan(estimate.cost), plan=plan)
    return jax.tree.map(lambda array: array.reshape((*batch, *array.shape[1:])), estimate)


def _as_weights(weights: ArrayLike | None, shape: tuple[int, ...], dtype: jnp.dtype) -> jax.Array:
    weights = jnp.ones(shape[-1], dtype) if weights is None else jnp.asarray(weights, dtype)
    if weights.shape[-1:] != shape[-1:] or jnp.broadcast_shapes(weights.shape, shape) != shape:
        raise ValueError(f"Expected weights of shape {shape}, got {weights.shape}.")
    return jnp.broadcast_to(weights, shape)


def _block_size(costs: int) -> int:
    """How many problems to solve at once, given the number of entries in one cost matrix."""
    return min(max(_CACHED_COSTS // costs, 1), 512) if tiling.on_cpu() else max(2**26 // costs, 1)


def _solve(problems: Problems, estimate: Estimate, tol: jax.Array, solver: Solver) -> Estimate:
    """Runs the solvers from cheapest to exact, each on the problems that have not yet converged. For H <= I."""
    _, height, width = problems.cost.shape
    exactly = functools.partial(simplex.solve, tol=tol)

    def in_rounds(solve: Callable[..., Estimate], rounds: Sequence[NamedTuple]) -> Estimate:
        """Runs the rounds and then the simplex method in one loop, so that what surrounds them is compiled once."""
        schedules = jax.tree.map(lambda *values: jnp.array(values), *rounds)

        def run(number: jax.Array, estimate: Estimate) -> Estimate:
            def scheduled(block: Problems, start: jax.Array, _: Weights) -> Estimate:
                return solve(block, start, tol, jax.tree.map(lambda values: values[number], schedules))

            either = functools.partial(lax.cond, number < len(rounds), scheduled, exactly)
            return _solve_pending(either, problems, estimate)

        return lax.fori_loop(0, len(rounds) + 1, run, estimate)

    if solver == "ott":
        return in_rounds(with_ott.solve, with_ott.ROUNDS)
    if height > 1 and height + width > _MOST_POINTS_WITHOUT_OTT:
        return in_rounds(with_ott.solve, with_ott.ROUNDS[:1])
    if height <= 2:
        return _solve_pending(lambda block, _, given: closed_form.solve(block, given, tol), problems, estimate)
    if height * width > _MOST_COSTS_FOR_SIMPLEX_ALONE:
        return in_rounds(sinkhorn.solve, sinkhorn.ROUNDS)
    return _solve_pending(exactly, problems, estimate)


def _solve_for_plan(problems: Problems, estimate: Estimate, tol: jax.Array) -> Estimate:
    """The simplex method on every problem. On large ones, Sinkhorn's potentials save it most of its pivots."""

    def solve(block: Problems, start: jax.Array, given: Weights) -> Estimate:
        if block.cost[0].size > _MOST_COSTS_FOR_SIMPLEX_ALONE:
            start = jnp.nan_to_num(sinkhorn.solve(block, start, tol, sinkhorn.ROUNDS[0]).u, posinf=0, neginf=0)
        return simplex.solve(block, start, given, tol, with_plan=True)

    return _solve_pending(solve, problems, estimate)


def _solve_pending(solve: _Solve, problems: Problems, estimate: Estimate) -> Estimate:
    """Gathers the problems that have not converged into blocks, and solves those."""
    count = len(problems.cost)
    lanes = min(_block_size(problems.cost[0].size), count)
    # This is `flatnonzero`, which takes twice as long to compile.
    places, queue = jnp.cumsum(~estimate.converged), jnp.full(count + -count % lanes, count)
    queue = queue.at[jnp.where(estimate.converged, len(queue), places - 1)].set(jnp.arange(count), mode="drop")

    def solve_block(block: jax.Array, estimate: Estimate) -> Estimate:
        chosen = lax.dynamic_slice_in_dim(queue, block * lanes, lanes)
        source = jnp.where(chosen < count, chosen, chosen[0])  # Spare lanes repeat a problem, and are then dropped.
        inputs = jax.vmap(lambda index: jax.tree.map(lambda array: take(array, index), (problems, estimate.u)))(source)
        better = _solve_valid(solve, *inputs)
        return jax.tree.map(lambda array, part: array.at[chosen].set(part, mode="drop"), estimate, better)

    return lax.fori_loop(0, -(-places[-1] // lanes), solve_block, estimate)


def _normalised(weights: jax.Array) -> jax.Array:
    """NaN for a negative weight, and for a total so large that dividing by it would give zeros."""
    total = weights.sum(1, keepdims=True)
    return jnp.where((weights < 0) | (total > jnp.finfo(total.dtype).max / 8), jnp.nan, weights) / total


def _solve_valid(solve: _Solve, raw: Problems, start: jax.Array) -> Estimate:
    """Normalises the weights and clears the padding. Invalid problems give NaN, and are marked as finished."""
    a, b = _normalised(raw.a), _normalised(raw.b)
    problems = Problems(jnp.where((a > 0)[:, :, None] & (b > 0)[:, None], raw.cost, 0), a, b)
    valid = jnp.isfinite(mean_cost(problems))
    estimate = solve(problems, jnp.where(jnp.isfinite(start), start, 0), Weights(raw.a, raw.b))
    cost, gap = jnp.where(valid, estimate.cost, jnp.nan), jnp.where(valid, estimate.gap, jnp.nan)
    return estimate._replace(cost=cost, gap=gap, converged=estimate.converged | ~valid)
