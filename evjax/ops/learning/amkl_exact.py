"""The true minimum of A-MKL's objective, by spectral projected gradient (Birgin, Martinez and Raydan, 2000)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from evjax.ops.gather import where_each
from evjax.ops.learning.amkl_objective import Amkl, Objective

_MEMORY = 10  # A trial is taken if it is no worse than the worst of this many earlier ones.
_LONGEST_STEP = 1e3  # In widths of the simplex. Beyond it, rounding would swamp the weights.


class _SolverState(NamedTuple):
    """The state of each event's non-monotone line search."""

    best: Amkl  # G may rise on the way, so this need not be at `weights`.
    lower_bound: jax.Array  # [E]: the highest lower bound yet on the minimum.
    weights: jax.Array  # [E, kernels]
    gradient: jax.Array  # [E, kernels]
    trial: jax.Array  # [E, kernels]: the weights to try next.
    recent: jax.Array  # [E, memory]: G at the last trials taken, newest first.


@partial(jax.jit, static_argnames="max_steps")
def fit_amkl_exact(
    distances: jax.Array,
    gamma: jax.Array | None,
    y: jax.Array,
    mismatch: jax.Array,
    priors: jax.Array,
    c: ArrayLike = 1.0,
    *,
    prior_cost: float = 20.0,
    theta: float = 1e-5,
    tol: float = 1e-3,
    max_steps: int = 300,
    svm_tol: float = 1e-3,
    svm_max_steps: int = 1_000_000,
) -> Amkl:
    """Minimises `G(d) = 1/2 (h.d)^2 + theta J(d)` over the simplex. Arguments and shapes are as for `fit_amkl`.

    With `g = h (h.d) - theta q`, any d and any feasible SVM solution there prove that the minimum is at least
    `G(d) - (g.d - min g)`. It has converged when the lowest G found is within a share `tol` of the highest such bound.
    A step is one trial of the weights, and `objective` holds the lowest G so far. The SVMs are solved to a tenth of
    `tol`, if `svm_tol` is looser. With indefinite kernels, J is only the value that the SVM solver finds.

    >>> x = jnp.array([0.0, 1.0, 3.0, 4.0])
    >>> distances, gamma, y = abs(x[:, None] - x)[None], jnp.ones((1, 1)), jnp.array([[1, 1, -1, -1]])
    >>> fit = fit_amkl_exact(distances, gamma, y, jnp.array([0.4, 0.3, 0.1, 0.2]), jnp.zeros((1, 4, 0)))
    >>> fit.kernel_weights.round(3).tolist(), fit.converged.tolist()
    ([[0.0, 0.0, 1.0, 0.0]], [True])
    """
    objective = Objective(
        distances, gamma, y, mismatch, priors, c, prior_cost, theta, jnp.minimum(svm_tol, tol / 10), svm_max_steps
    )

    def unfinished(search: _SolverState) -> jax.Array:
        return ~search.best.converged & (search.best.steps < max_steps) & ~jnp.isnan(search.best.value)

    def run_trial(search: _SolverState) -> _SolverState:
        active = unfinished(search)
        found = objective.step_to(search.trial, search.best, active)
        gradient = objective.gradient(found)
        # The simplex is blind to a constant, and without it the projection loses less to rounding.
        gradient -= gradient.min(-1, keepdims=True)
        lower_bound = jnp.maximum(search.lower_bound, found.value - (gradient * search.trial).sum(-1))
        best = where_each(found.value > search.best.value, search.best._replace(steps=found.steps), found)
        best = best._replace(converged=best.value - lower_bound <= tol * abs(best.value))
        return where_each(
            active,
            jax.vmap(_next_trial)(search._replace(best=best, lower_bound=lower_bound), found.value, gradient),
            search,
        )

    start = objective.start(max_steps)
    uniform, lowest = start.kernel_weights, jnp.full((len(y), _MEMORY), -jnp.inf, jnp.float32)
    search = _SolverState(start, lowest[:, 0], uniform, jnp.zeros_like(uniform), uniform, lowest)
    return lax.while_loop(lambda search: unfinished(search).any(), run_trial, search).best


def _next_trial(search: _SolverState, value: jax.Array, gradient: jax.Array) -> _SolverState:
    """Accepts or rejects one event's trial, given G and its gradient there, and picks the next."""
    from optax.projections import projection_simplex

    move = search.trial - search.weights
    slope, curvature = (search.gradient * move).sum(), ((gradient - search.gradient) * move).sum()
    longest = _LONGEST_STEP / jnp.maximum(gradient.max(), 1e-30)
    rate = jnp.where(curvature > 0, jnp.minimum((move**2).sum() / curvature, longest), longest)
    onward = projection_simplex(search.trial - rate * gradient)
    recent = jnp.append(value, search.recent[:-1])
    taken = search._replace(weights=search.trial, gradient=gradient, trial=onward / onward.sum(), recent=recent)
    # Back to where the slope along the move would be zero, were G quadratic.
    refused = search._replace(trial=search.weights + jnp.clip(-slope / jnp.maximum(curvature, 1e-30), 0.1, 0.5) * move)
    take = (search.best.steps == 0) | (value <= search.recent.max() + 1e-4 * slope)
    return jax.tree.map(partial(jnp.where, take), taken, refused)
