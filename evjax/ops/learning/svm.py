"""Support vector machines on precomputed kernels, many at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from evjax.ops.cores import over_cores
from evjax.ops.learning import smo
from evjax.ops.learning.kernels import KERNEL_FAMILIES, bank_products, bank_size, check_bank, kernel_bank
from evjax.ops.tiling import on_cpu

_MOST_BANK_ENTRIES = 2**29  # 2 GB. An accelerator, which wants few large steps, takes a bank of this size whole.
_VARIABLES_FOR_A_CORE = 2**12  # Fewer are solved in about the time that it takes to start a thread.


class Svms(NamedTuple):
    coef: jax.Array  # [K, E, n]: alpha * y.
    bias: jax.Array  # [K, E]
    decision: jax.Array  # [K, E, n]: `K coef + bias + offset` at every video, even those left out.
    objective: jax.Array  # [K, E]: the dual's value.
    violation: jax.Array  # [K, E]: the largest violation of the optimality conditions.
    steps: jax.Array  # [K, E]
    converged: jax.Array  # [K, E]

    def scores(self, distances: jax.Array, gamma: jax.Array | None = None) -> jax.Array:
        """`K coef + bias` for m new videos, [K, E, m], without any offset or domain of the fit.

        The bank is as for `fit_bank_svms`, between the new videos and the training videos: [channels or K, m, n].
        """
        return bank_products(distances, gamma, self.coef) + self.bias[..., None]


def fit_svm(
    kernels: jax.Array,
    y: jax.Array,
    c: ArrayLike = 1.0,
    *,
    offset: jax.Array | None = None,
    start: jax.Array | None = None,
    tol: ArrayLike = 1e-3,
    max_steps: int = 1_000_000,
) -> Svms:
    """Fits one SVM for each kernel and each row of labels.

    Maximises `sum(alpha (1 - y offset)) - 1/2 v' K v`, where `v = alpha y`, with `sum(v) = 0` and `0 <= alpha <= c`.
    On an indefinite kernel the answer is a stationary point, which need not be the best one. With a single class the
    classifier is that class's constant. A problem with a NaN in its input gets NaN, and has not converged.

    Args:
        kernels: [K, n, n], symmetric.
        y: [E, n] of +-1, or [K, E, n] to give each kernel its own. A 0 leaves that video out of that problem.
        c: The cost of a margin violation: a scalar, [n], [E, n] or [K, E, n].
        offset: [E, n] or [K, E, n], the outputs of a fixed classifier to which this one is added.
        start: [E, n] or [K, E, n], the `coef` of a similar problem. It need not be feasible.
        tol: The violation that counts as solved, as in LIBSVM.
        max_steps: The most pairs of variables to update in one problem.

    >>> x = jnp.array([-1.0, 1.0, 3.0])
    >>> svms = fit_svm(jnp.outer(x, x)[None], jnp.array([[-1, 1, 1]]))
    >>> svms.coef.tolist(), svms.decision.tolist(), svms.converged.tolist()
    ([[[-0.5, 0.5, 0.0]]], [[[-1.0, 1.0, 3.0]]], [[True]])
    """
    if kernels.ndim != 3 or y.ndim not in (2, 3) or kernels.shape[1:] != (y.shape[-1],) * 2 or 0 in y.shape:
        raise ValueError(f"kernels must be [K, n, n] and y [E, n], not {kernels.shape} and {y.shape}")
    count, events, n = len(kernels), *y.shape[-2:]
    cores = min(count * events // smo.CPU_BATCH, count * events * n // _VARIABLES_FOR_A_CORE)
    return over_cores(_fit_svm, (count, events), cores, kernels, y, c, offset, start, tol, max_steps)


@jax.jit
def _fit_svm(
    is_wanted: jax.Array,
    kernels: jax.Array,
    y: jax.Array,
    c: ArrayLike,
    offset: jax.Array | None,
    start: jax.Array | None,
    tol: float,
    max_steps: int,
) -> Svms:
    shape = count, events, n = len(kernels), *y.shape[-2:]
    kernels = kernels.astype(jnp.float32)

    def per_problem(value: ArrayLike | None) -> jax.Array:
        return jnp.broadcast_to(jnp.asarray(0 if value is None else value, jnp.float32), shape).reshape(-1, n)

    y, c = per_problem(y), per_problem(c)
    target = y - per_problem(offset)
    lower, upper = jnp.where(y < 0, -c, 0), jnp.where(y > 0, c, 0)
    if start is None:
        # Zero, or NaN for a kernel that holds one.
        coef, fitted = jnp.zeros_like(y), per_problem(0 * kernels.sum(2)[:, None])
    else:
        coef = _feasible(per_problem(start), lower, upper)
        fitted = per_problem(jnp.matmul(coef.reshape(shape), kernels, precision="highest"))
    duals = smo.Duals(coef, jnp.where(c >= 0, target - fitted, jnp.nan), lower, upper)
    allowed = jnp.where(is_wanted.ravel(), jnp.int32(max_steps), 0)
    duals, steps = smo.solve(kernels, jnp.arange(count).repeat(events), duals, jnp.float32(tol), allowed)

    valid = jnp.isfinite(duals.residual).all(-1)
    coef = jnp.where(valid[:, None], duals.coef, jnp.nan)
    bias = jnp.where(valid, _bias(duals), jnp.nan)
    # No violation can be vouched for below the rounding of `K coef`, which matters when c is huge.
    scale = abs(jnp.diagonal(kernels, axis1=1, axis2=2)).max(-1).repeat(events)
    violation = jnp.maximum(duals.violation(), jnp.finfo(jnp.float32).eps * scale * jnp.linalg.norm(coef, axis=-1))
    objective = (coef * (target + duals.residual)).sum(-1) / 2
    svms = Svms(coef, bias, y - duals.residual + bias[:, None], objective, violation, steps, violation <= tol)
    return jax.tree.map(lambda field: field.reshape(count, events, *field.shape[1:]), svms)


def _feasible(coef: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    """Clips to the bounds, then scales down the heavier class until the sum is zero."""
    coef = jnp.clip(coef, lower, upper)
    positive, negative = (jnp.maximum(side, 0).sum(-1, keepdims=True) for side in (coef, -coef))
    own, other = jnp.where(coef > 0, positive, negative), jnp.where(coef > 0, negative, positive)
    # An excess that is only rounding is left, as removing it would lift every variable off its bound.
    return jnp.where(own > other * (1 + 2e-6), coef * other / own, coef)


def _bias(duals: smo.Duals) -> jax.Array:
    """The mean residual of the free variables or, with none, the middle of the range that is optimal."""
    free = (duals.coef > duals.lower) & (duals.coef < duals.upper)
    ends = jnp.stack([duals.up_residuals().max(-1), duals.low_residuals().min(-1)], -1)

    def mean(values: jax.Array, mask: jax.Array) -> jax.Array:
        return jnp.where(mask, values, 0).sum(-1) / jnp.maximum(mask.sum(-1), 1)

    return jnp.where(free.any(-1), mean(duals.residual, free), mean(ends, jnp.isfinite(ends)))


def fit_bank_svms(
    distances: ArrayLike,
    gamma: jax.Array | None,
    y: ArrayLike,
    c: ArrayLike = 1.0,
    *,
    offset: ArrayLike | None = None,
    domain: ArrayLike | None = None,
    tol: float = 1e-3,
    max_steps: int = 1_000_000,
) -> Svms:
    """`fit_svm(kernel_bank(distances, gamma), y, c)`, holding only a part of the bank at a time.

    Args:
        distances: [channels, n, n] or, with `gamma=None`, precomputed kernels [kernels, n, n].
        gamma: [channels, widths], or None.
        y, c, tol, max_steps: As for `fit_svm`, and the same for every kernel.
        offset: [kernels, E, n], as for `fit_svm`.
        domain: [n] of +-1. Doubles every kernel for two videos of one sign, which is feature replication.

    >>> fit_bank_svms(1 - jnp.eye(2)[None], jnp.ones((1, 5)), jnp.array([[1, -1]])).coef.shape
    (20, 1, 2)
    """
    # Zeros stand in for what is not given, so that every use shares one compilation.
    shape = np.shape(distances)[0] if gamma is None else bank_size(gamma), *np.shape(y)
    offset = np.zeros(shape, np.float32) if offset is None else offset
    domain = np.zeros(shape[-1], np.float32) if domain is None else domain
    if np.shape(offset) != shape or np.shape(domain) != shape[-1:]:
        raise ValueError(
            f"offset must be {shape} and domain {shape[-1:]}, not {np.shape(offset)} and {np.shape(domain)}"
        )
    return _fit_bank_svms(distances, gamma, y, c, offset, domain, tol, max_steps)


@jax.jit
def _fit_bank_svms(
    distances: jax.Array,
    gamma: jax.Array | None,
    y: jax.Array,
    c: ArrayLike,
    offset: jax.Array,
    domain: jax.Array,
    tol: float,
    max_steps: int,
) -> Svms:
    check_bank(distances, gamma)
    if distances.shape[1:] != domain.shape * 2:
        raise ValueError(f"distances must be [channels, n, n] for y [E, n], not {distances.shape} for {y.shape}")

    def solve(distances: jax.Array, gamma: jax.Array | None, offset: jax.Array, start: jax.Array | None) -> Svms:
        bank = distances if gamma is None else kernel_bank(distances, gamma)
        kernels = bank * jnp.where(domain[:, None] * domain[None] > 0, 2, 1)[None]
        return fit_svm(kernels, y, c, offset=offset, start=start, tol=tol, max_steps=max_steps)

    if gamma is None or (not on_cpu() and bank_size(gamma) * distances[0].size <= _MOST_BANK_ENTRIES):
        return solve(distances, gamma, offset, None)

    def fit_width(start: jax.Array, width: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, Svms]:
        channel, gamma, offset = width
        # The last width's solution is a start that saves about half the steps.
        svms = solve(distances[channel][None], gamma[None, None], offset, start)
        return jnp.nan_to_num(svms.coef), svms

    zeros = jnp.zeros((len(KERNEL_FAMILIES), *y.shape), jnp.float32)
    widths = jnp.arange(len(gamma)).repeat(gamma.shape[1]), gamma.ravel(), offset.reshape(-1, *zeros.shape)
    _, svms = lax.scan(fit_width, zeros, widths)
    return jax.tree.map(lambda field: lax.collapse(field, 0, 2), svms)
