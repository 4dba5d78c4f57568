"""Adaptive multiple kernel learning (Duan, Xu, Tsang and Luo, 2012)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from evjax.ops.learning.amkl_objective import Amkl, Objective, choose
from evjax.ops.learning.svm import Svms, fit_bank_svms

_RIDGE = 1e-5  # Makes h h' invertible.
_STRIDES = 0.618 ** np.arange(10, dtype=np.float32)  # The shares of a step that the line search tries, in turn.


class Prelearned(NamedTuple):
    outputs: jax.Array  # [E, n, channels]
    svms: Svms  # One for each kernel of the bank and each event.


class _Search(NamedTuple):
    """Where each event's search stands."""

    best: Amkl
    goal: jax.Array  # [E, kernels]: the weights that the present step heads for.
    promising: jax.Array  # [E, strides] bool: the strides towards it that are still worth a trial.


def prelearn(
    distances: ArrayLike,
    gamma: jax.Array,
    y: ArrayLike,
    c: ArrayLike = 1.0,
    *,
    tol: float = 1e-3,
    max_steps: int = 1_000_000,
) -> Prelearned:
    """The prelearned classifiers: for each event and channel, the mean decision value of that channel's SVMs.

    Shapes and settings are as for `fit_bank_svms`.

    >>> prelearn(1 - jnp.eye(2)[None], jnp.full((1, 5), 1e9), jnp.array([[1, -1]])).outputs.round(2).tolist()
    [[[1.0], [-1.0]]]
    """
    svms = fit_bank_svms(distances, gamma, y, c, tol=tol, max_steps=max_steps)
    return Prelearned(_channel_means(svms.decision, len(gamma)), svms)


@partial(jax.jit, static_argnames="channels")
def _channel_means(decision: jax.Array, channels: int) -> jax.Array:
    return decision.reshape(channels, -1, *decision.shape[1:]).mean(1).transpose(1, 2, 0)


@partial(jax.jit, static_argnames="max_steps")
def fit_amkl(
    distances: jax.Array,
    gamma: jax.Array,
    y: jax.Array,
    mismatch: jax.Array,
    priors: jax.Array,
    c: ArrayLike = 1.0,
    *,
    prior_cost: float = 20.0,
    theta: float = 1e-5,
    tol: float = 1e-5,
    max_steps: int = 15,
    svm_tol: float = 1e-3,
    svm_max_steps: int = 1_000_000,
) -> Amkl:
    """Learns, for each event, weights d on the bank's kernels and an SVM that leans on prelearned classifiers.

    Lowers `G(d) = 1/2 (h.d)^2 + theta J(d)` over the simplex, where J is the SVM dual's optimum on the kernel
    `sum_k d_k K_k + F F' / prior_cost`. The classifier is `f(x) = sum_i v_i sum_k d_k K_k(x_i, x) + beta.F(x) + b`.

    The step is the published heuristic, which need not reach the minimum of G. From uniform weights, it heads for
    `(h h' + 1e-5 I)^-1 q`, with `q_k = 1/2 v' K_k v`, clipped at zero and rescaled, and backtracks until G falls.
    With no mismatch it heads for q itself. It has converged when a step lowers G by at most `tol`, or not at all.

    Args:
        distances: [channels, n, n].
        gamma: [channels, widths].
        y: [E, n] of +-1, or 0 to leave a video out.
        mismatch: h, [kernels].
        priors: F, [E, n, P]. P may be 0.
        c: A scalar, [n] or [E, n].
        svm_tol, svm_max_steps: Passed to `fit_svm`.

    >>> x = jnp.array([0.0, 1.0, 3.0, 4.0])
    >>> distances, gamma, y = abs(x[:, None] - x)[None], jnp.ones((1, 1)), jnp.array([[1, 1, -1, -1]])
    >>> fit = fit_amkl(distances, gamma, y, jnp.zeros(4), prelearn(distances, gamma, y).outputs)
    >>> fit.kernel_weights.shape, fit.prior_weights.shape, fit.converged.tolist()
    ((1, 4), (1, 1), [True])
    """
    objective = Objective(distances, gamma, y, mismatch, priors, c, prior_cost, theta, svm_tol, svm_max_steps)

    def run_trial(search: _Search) -> _Search:
        """Tries each event's longest promising stride."""
        best, goal, promising = search
        active, stride = promising.any(-1), promising.argmax(-1)
        weights = best.kernel_weights + jnp.asarray(_STRIDES)[stride, None] * (goal - best.kernel_weights)
        found = objective.step_to(weights, best, active)
        fall = best.value - found.value
        goes_on = active & (fall > tol)
        q = lax.cond(goes_on.any(), lambda: objective.gains(found), lambda: jnp.zeros_like(weights))
        next_goal, hopeful = jax.vmap(partial(_plan_step, mismatch.astype(jnp.float32), theta))(weights, q)
        found = found._replace(converged=(fall <= tol) | goes_on & ~hopeful.any(-1))
        advanced = _Search(found, next_goal, hopeful & (goes_on & (found.steps < max_steps))[:, None])

        untried = promising & (jnp.arange(len(_STRIDES))[None] > stride[:, None])
        retreated = _Search(best._replace(converged=~untried.any(-1)), goal, untried)
        return choose(active, choose(fall <= 0, retreated, advanced), search)

    start = objective.start(max_steps)
    search = _Search(start, start.kernel_weights, jnp.ones((len(y), len(_STRIDES)), bool))
    return lax.while_loop(lambda search: search.promising.any(), run_trial, search).best


def _plan_step(h: jax.Array, theta: float, weights: jax.Array, q: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One event's published goal, and the strides towards it that might lower G."""
    goal = jnp.maximum(q - h * (q * h).sum() / (_RIDGE + (h * h).sum()), 0)  # The rank-one inverse, up to scale.
    goal = jnp.where(goal.sum() > 0, goal / goal.sum(), weights)
    # J is a maximum over v, so holding v fixed bounds G's change from below, and rules out strides with no SVM.
    gap, gap_change = (h * weights).sum(), _STRIDES * (h * (goal - weights)).sum()
    least_change = gap * gap_change + gap_change**2 / 2 - theta * _STRIDES * (q * (goal - weights)).sum()
    return goal, least_change < 0
