"""Adaptive multiple kernel learning (Duan, Xu, Tsang and Luo, 2012)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from evjax.ops.kernels import bank_size, check_bank, mix_kernels, quadratic_forms
from evjax.ops.svm import Svms, fit_bank_svms, fit_svm

_RIDGE = 1e-5  # Makes h h' invertible.
_STRIDES = tuple(0.618**k for k in range(10))  # The shares of a step that the line search tries, in turn.


class Prelearned(NamedTuple):
    outputs: jax.Array  # [E, n, channels]
    svms: Svms  # One for each kernel of the bank and each event.


class Amkl(NamedTuple):
    kernel_weights: jax.Array  # [E, kernels]: d.
    prior_weights: jax.Array  # [E, P]: beta.
    coef: jax.Array  # [E, n]: alpha * y.
    bias: jax.Array  # [E]
    objective: jax.Array  # [E, max_steps + 1]: G at the start and after each step. The last value fills the rest.
    steps: jax.Array  # [E]
    converged: jax.Array  # [E]: the kernel weights settled within `max_steps`.
    svm_converged: jax.Array  # [E]: so did the SVM on the final weights.


class _Search(NamedTuple):
    """Where each event's search stands."""

    best: Amkl
    goal: jax.Array  # [E, kernels]: the weights that the present step heads for.
    promising: jax.Array  # [E, strides] bool: the strides towards it that are still worth a trial.


@jax.jit
def prelearn(
    distances: jax.Array,
    gamma: jax.Array,
    y: jax.Array,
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
    return Prelearned(svms.decision.reshape(len(gamma), -1, *y.shape).mean(1).transpose(1, 2, 0), svms)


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
    check_bank(distances, gamma)
    kernels = bank_size(gamma)
    if y.ndim != 2 or priors.shape[:-1] != y.shape or mismatch.shape != (kernels,):
        raise ValueError(
            f"y must be [E, n], priors [E, n, P] and mismatch [{kernels}], "
            f"not {y.shape}, {priors.shape} and {mismatch.shape}"
        )
    events = len(y)
    distances, gamma, mismatch, priors = (x.astype(jnp.float32) for x in (distances, gamma, mismatch, priors))
    costs = jnp.broadcast_to(c, y.shape)[:, None]
    strides = jnp.array(_STRIDES, jnp.float32)

    def total(weights: jax.Array, svm_objective: jax.Array) -> jax.Array:
        return jnp.matmul(weights, mismatch, precision="highest") ** 2 / 2 + theta * svm_objective

    def run_trial(search: _Search) -> _Search:
        best, goal, promising = search
        stride = promising.argmax(-1)
        weights = best.kernel_weights + strides[stride, None] * (goal - best.kernel_weights)
        kernel = (
            mix_kernels(distances, gamma, weights) + jnp.matmul(priors, priors.mT, precision="highest") / prior_cost
        )
        limits = {"tol": svm_tol, "max_steps": svm_max_steps}
        svm = fit_svm(kernel, y[:, None] * promising.any(-1)[:, None, None], costs, start=best.coef[:, None], **limits)
        svm = jax.tree.map(lambda field: field[:, 0], svm)

        value, steps = total(weights, svm.objective), best.steps + 1
        fall = best.objective[:, -1] - value
        settled = fall <= tol
        found = Amkl(
            kernel_weights=jnp.where(jnp.isnan(value)[:, None], jnp.nan, weights),
            prior_weights=jnp.einsum("enp,en->ep", priors, svm.coef, precision="highest") / prior_cost,
            coef=svm.coef,
            bias=svm.bias,
            objective=jnp.where(jnp.arange(max_steps + 1)[None] >= steps[:, None], value[:, None], best.objective),
            steps=steps,
            converged=settled,
            svm_converged=svm.converged,
        )

        q = quadratic_forms(distances, gamma, svm.coef) / 2
        next_goal = _published_goal(mismatch, q, weights)
        # J is a maximum over v, so the present v bounds it from below. That rules out most strides with no SVM.
        moves = strides[None, :, None] * (next_goal - weights)[:, None]
        bounds = total(weights[:, None] + moves, svm.objective[:, None] - (moves * q[:, None]).sum(-1))
        hopeful = bounds < value[:, None]
        found = found._replace(converged=(settled | ~hopeful.any(-1)) & jnp.isfinite(value))
        advanced = _Search(found, next_goal, hopeful & (~settled & (steps < max_steps))[:, None])

        untried = promising & (jnp.arange(len(strides))[None] > stride[:, None])
        retreated = _Search(best._replace(converged=~untried.any(-1)), goal, untried)
        return _choose(promising.any(-1), _choose(fall <= 0, retreated, advanced), search)

    # The uniform weights are the first trial, which cannot fail.
    uniform = jnp.full((events, kernels), 1 / kernels, jnp.float32)
    unsolved = Amkl(
        kernel_weights=uniform,
        prior_weights=jnp.zeros((events, priors.shape[2]), jnp.float32),
        coef=jnp.zeros(y.shape, jnp.float32),
        bias=jnp.zeros(events, jnp.float32),
        objective=jnp.full((events, max_steps + 1), jnp.inf, jnp.float32),
        steps=jnp.full(events, -1, jnp.int32),
        converged=jnp.zeros(events, bool),
        svm_converged=jnp.zeros(events, bool),
    )
    start = _Search(unsolved, uniform, jnp.ones((events, len(strides)), bool))
    return lax.while_loop(lambda search: search.promising.any(), run_trial, start).best


def _published_goal(mismatch: jax.Array, q: jax.Array, weights: jax.Array) -> jax.Array:
    """`(h h' + ridge I)^-1 q` by the rank-one inverse, brought onto the simplex; `weights` if none of it is positive."""
    h = mismatch[None]
    goal = jnp.maximum(q - h * (q * h).sum(-1, keepdims=True) / (_RIDGE + (h * h).sum()), 0)
    mass = goal.sum(-1, keepdims=True)
    return jnp.where(mass > 0, goal / mass, weights)


def _choose(condition: jax.Array, if_true: _Search, if_false: _Search) -> _Search:
    """Picks one of two states for each event."""
    return jax.tree.map(partial(jax.vmap(jnp.where), condition), if_true, if_false)
