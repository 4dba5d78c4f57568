"""OTT's log-domain Sinkhorn solver, cooled until the gap closes."""

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.transport.problems import Estimate, Problems, certify, feasible_potentials

_STEPS = 40
_FALL = 2.0


def cool(problems: Problems, start: jax.Array, tol: jax.Array, *, stages: range) -> Estimate:
    """Runs the given stages, each at half the temperature of the last. A problem keeps its first answer within `tol`."""
    cost, a, b = problems
    u, v = feasible_potentials(problems, jnp.zeros_like(a))
    # OTT sees costs of order one, and a temperature of ours: its own fails on constant costs.
    reduced = jnp.where((a > 0)[:, None] & (b > 0)[None], cost - u[:, None] - v[None], 0)
    spread = (a[:, None] * reduced * b[None]).sum((0, 1))
    spread = jnp.where(spread > 0, spread, 1)

    def stage(state: tuple[jax.Array, jax.Array, Estimate]) -> tuple[jax.Array, jax.Array, Estimate]:
        number, f, best = state
        solve = jax.vmap(_sinkhorn, in_axes=(-1, -1, None), out_axes=-1)
        f, plan = solve(Problems(reduced / spread, a, b), f, _FALL ** -number.astype(cost.dtype))
        estimate = certify(problems, plan, u + spread * f, tol)
        keep = best.converged | (best.gap < estimate.gap)
        return number + 1, f, jax.tree.map(lambda old, new: jnp.where(keep, old, new), best, estimate)

    first = certify(problems, jnp.zeros_like(cost), start, tol)
    state = jnp.array(stages.start), (first.u - u) / spread, first
    return lax.while_loop(lambda state: (state[0] < stages.stop) & ~state[2].converged.all(), stage, state)[2]


def _sinkhorn(problem: Problems, f: jax.Array, temperature: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One problem's row potentials and plan, after a fixed number of steps from the potentials `f`."""
    from ott.geometry.geometry import Geometry
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.acceleration import Momentum
    from ott.solvers.linear.sinkhorn import Sinkhorn

    cost, a, b = problem
    offset = temperature * jnp.log(a)  # OTT's potentials include the weights.
    solver = Sinkhorn(
        min_iterations=_STEPS, max_iterations=_STEPS, inner_iterations=_STEPS, momentum=Momentum(value=1.0)
    )
    geometry = Geometry(cost_matrix=cost, epsilon=temperature)
    result = solver(LinearProblem(geometry, a, b), init=(f + offset, temperature * jnp.log(b)))
    return jnp.where(a > 0, result.f - offset, 0), result.matrix
