"""Adaptive multiple kernel learning (Duan, Xu, Tsang and Luo, 2012)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from evjax.ops.gather import where_each
from evjax.ops.learning.amkl_objective import Amkl, Objective
from evjax.ops.learning.svm import Svms, fit_bank_svms

_RIDGE = 1e-5  # Makes h h' invertible.
_STEP_SIZES = 0.618 ** np.arange(10, dtype=np.float32)  # The shares of a step that the line search tries, in turn.


class Prelearned(NamedTuple):
    outputs: jax.Array  # [E, n, channels]
    svms: Svms  # One for each kernel of the bank and each event.

    def scores(self, distances: jax.Array, gamma: jax.Array | None = None) -> jax.Array:
        """`outputs` for m new videos, [E, m, channels]. The bank is as for `Amkl.scores`."""
        return _channel_means(self.svms.scores(distances, gamma), self.outputs.shape[-1])


class _SolverState(NamedTuple):
    """The state of each event's backtracking line search."""

    best: Amkl
    goal: jax.Array  # [E, kernels]: the weights that the present step heads for.
    candidates: jax.Array  # [E, step sizes] bool: the step sizes towards it that may still lower G.


def prelearn(
    distances: ArrayLike,
    gamma: jax.Array | None,
    y: ArrayLike,
    c: ArrayLike = 1.0,
    *,
    channels: int | None = None,
    tol: float = 1e-3,
    max_steps: int = 1_000_000,
) -> Prelearned:
    """The prelearned classifiers: for each event and channel, the mean decision value of that channel's SVMs.

    Shapes and settings are as for `fit_bank_svms`. `channels` splits the bank into that many equal runs of kernels. By
    default they are the channels of the distances, and precomputed kernels are one channel.

    >>> prelearn(1 - jnp.eye(2)[None], jnp.full((1, 5), 1e9), jnp.array([[1, -1]])).outputs.round(2).tolist()
    [[[1.0], [-1.0]]]
    """
    svms = fit_bank_svms(distances, gamma, y, c, tol=tol, max_steps=max_steps)
    if channels is None:
        channels = 1 if gamma is None else len(gamma)
    if channels < 1 or len(svms.coef) % channels:
        raise ValueError(f"channels must divide the bank's {len(svms.coef)} kernels, and {channels} does not")
    return Prelearned(_channel_means(svms.decision, channels), svms)


@partial(jax.jit, static_argnames="channels")
def _channel_means(decision: jax.Array, channels: int) -> jax.Array:
    return decision.reshape(channels, -1, *decision.shape[1:]).mean(1).transpose(1, 2, 0)


@partial(jax.jit, static_argnames="max_steps")
def fit_amkl(
    distances: jax.Array,
    gamma: jax.Array | None,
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
    """Learns, for each event, weights d on the bank's kernels and an SVM that adapts prelearned classifiers.

    Lowers `G(d) = 1/2 (h.d)^2 + theta J(d)` over the simplex, where J is the SVM dual's optimum on the kernel
    `sum_k d_k K_k + F F' / prior_cost`. The classifier is `f(x) = sum_i v_i sum_k d_k K_k(x_i, x) + beta.F(x) + b`.

    The step is the published heuristic, which need not reach the minimum of G. From uniform weights, it heads for
    `(h h' + 1e-5 I)^-1 q`, with `q_k = 1/2 v' K_k v`, clipped at zero and rescaled, and backtracks until G falls.
    With no mismatch it heads for q itself. It has converged when a step lowers G by at most `tol`, or not at all.

    Args:
        distances: [channels, n, n], from which kernels are made a tile at a time. Or, with `gamma=None`, any
            precomputed symmetric kernels, [kernels, n, n].
        gamma: [channels, widths], or None.
        y: [E, n] of +-1, or 0 to leave a video out.
        mismatch: h, [kernels], as from `domain_mismatch`.
        priors: F, [E, n, P], as from `prelearn`. P may be 0.
        c: A scalar, [n] or [E, n].
        svm_tol, svm_max_steps: Passed to `fit_svm`.

    Returns:
        The fit. `Amkl.scores` applies it to new videos.

    >>> x = jnp.array([0.0, 1.0, 3.0, 4.0])
    >>> distances, gamma, y = abs(x[:, None] - x)[None], jnp.ones((1, 1)), jnp.array([[1, 1, -1, -1]])
    >>> fit = fit_amkl(distances, gamma, y, jnp.zeros(4), prelearn(distances, gamma, y).outputs)
    >>> fit.kernel_weights.shape, fit.prior_weights.shape, fit.converged.tolist()
    ((1, 4), (1, 1), [True])
    """
    objective = Objective(distances, gamma, y, mismatch, priors, c, prior_cost, theta, svm_tol, svm_max_steps)

    def run_trial(search: _SolverState) -> _SolverState:
        """Tries each event's largest remaining step size."""
        best, goal, candidates = search
        active, index = candidates.any(-1), candidates.argmax(-1)
        weights = best.kernel_weights + jnp.asarray(_STEP_SIZES)[index, None] * (goal - best.kernel_weights)
        found = objective.step_to(weights, best, active)
        decrease = best.value - found.value
        continues = active & (decrease > tol)
        q = lax.cond(continues.any(), lambda: objective.half_norms(found), lambda: jnp.zeros_like(weights))
        direction = jax.vmap(partial(_search_direction, mismatch.astype(jnp.float32), theta))
        next_goal, next_candidates = direction(weights, q)
        found = found._replace(converged=(decrease <= tol) | continues & ~next_candidates.any(-1))
        advanced = _SolverState(found, next_goal, next_candidates & (continues & (found.steps < max_steps))[:, None])

        untried = candidates & (jnp.arange(len(_STEP_SIZES))[None] > index[:, None])
        backtracked = _SolverState(best._replace(converged=~untried.any(-1)), goal, untried)
        return where_each(active, where_each(decrease <= 0, backtracked, advanced), search)

    start = objective.start(max_steps)
    search = _SolverState(start, start.kernel_weights, jnp.ones((len(y), len(_STEP_SIZES)), bool))
    return lax.while_loop(lambda search: search.candidates.any(), run_trial, search).best


def _search_direction(h: jax.Array, theta: float, weights: jax.Array, q: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The weights that one event's published step heads for, and the step sizes that might lower G."""
    goal = jnp.maximum(q - h * (q * h).sum() / (_RIDGE + (h * h).sum()), 0)  # The rank-one inverse, up to scale.
    goal = jnp.where(goal.sum() > 0, goal / goal.sum(), weights)
    # J is a maximum over v, so holding v fixed bounds G's change from below, and rules out step sizes with no SVM.
    gap, gap_change = (h * weights).sum(), _STEP_SIZES * (h * (goal - weights)).sum()
    least_change = gap * gap_change + gap_change**2 / 2 - theta * _STEP_SIZES * (q * (goal - weights)).sum()
    return goal, least_change < 0
