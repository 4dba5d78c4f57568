"""OTT's log-domain Sinkhorn solver, with epsilon scaling until the duality gap is within the tolerance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.gather import where_each
from evjax.ops.transport.problems import Estimate, Problems, certify, feasible_potentials, mean_cost

_STEPS = 20  # In each stage.
_ROUNDING = 32  # Units in the last place of the mean reduced cost. A smaller epsilon cannot narrow a gap below this.


class Schedule(NamedTuple):
    stages: int
    first: float  # Epsilon falls geometrically from `first` to `last`, which are shares of the mean reduced cost.
    last: float


ROUNDS = Schedule(4, 0.2, 0.01), Schedule(20, 0.03, 1e-3), Schedule(500, 0.02, 1e-4)


def solve(problems: Problems, start: jax.Array, tol: jax.Array, schedule: Schedule) -> Estimate:
    """Follows the schedule from the row potentials `start`. A problem keeps its first answer within `tol`."""
    cost, a, b = problems
    stages, first, last = schedule
    u, v = feasible_potentials(problems, jnp.zeros_like(a))
    # OTT sees costs of order one, and our epsilon: its default fails on constant costs.
    reduced = jnp.where((a > 0)[:, :, None] & (b > 0)[:, None], cost - u[:, :, None] - v[:, None], 0)
    mean_reduced = mean_cost(Problems(reduced, a, b))[:, None]
    noise = _ROUNDING * jnp.finfo(cost.dtype).eps * mean_reduced[:, 0]
    unit = jnp.where(mean_reduced > 0, mean_reduced, 1)
    scaled = Problems(reduced / unit[:, None], a, b)

    def is_finished(estimate: Estimate) -> jax.Array:
        return estimate.converged | (estimate.gap <= noise)

    def stage(state: tuple[jax.Array, jax.Array, Estimate]) -> tuple[jax.Array, jax.Array, Estimate]:
        number, f, best = state
        f, plan = jax.vmap(_sinkhorn, (0, 0, None))(scaled, f, first * (last / first) ** (number / (stages - 1)))
        estimate = certify(problems, plan, u + mean_reduced * f, tol)
        keep = is_finished(best) | (best.gap < estimate.gap)
        return number + 1, f, where_each(keep, best, estimate)

    unknown = jnp.full(len(cost), jnp.inf, cost.dtype)
    f = jnp.where(a > 0, feasible_potentials(problems, start)[0] - u, 0) / unit
    state = jnp.array(0), f, Estimate(unknown, unknown, jnp.zeros(len(cost), bool), u)
    return lax.while_loop(lambda state: (state[0] < stages) & ~is_finished(state[2]).all(), stage, state)[2]


def _sinkhorn(problem: Problems, f: jax.Array, epsilon: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One problem's row potentials and plan, after a fixed number of steps from the potentials `f`."""
    import ott  # As a whole: two threads that import its parts at once can deadlock on its circular imports.

    cost, a, b = problem
    offset = epsilon * jnp.log(a)  # OTT's potentials include the weights.
    solver = ott.solvers.linear.sinkhorn.Sinkhorn(min_iterations=_STEPS, max_iterations=_STEPS, inner_iterations=_STEPS)
    geometry = ott.geometry.geometry.Geometry(cost_matrix=cost, epsilon=epsilon)  # type: ignore[arg-type]
    with jax.numpy_rank_promotion("allow"):  # OTT relies on it.
        linear = ott.problems.linear.linear_problem.LinearProblem(geometry, a, b)
        result = solver(linear, init=(f + offset, epsilon * jnp.log(b)))
    return jnp.where(a > 0, result.f - offset, 0), result.matrix
