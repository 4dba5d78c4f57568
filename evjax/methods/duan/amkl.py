"""The methods that learn weights on the kernels: A-MKL, and the baselines that each leave out a part of it."""

from dataclasses import replace

import jax
import numpy as np

from evjax.config.settings import Settings
from evjax.methods.duan.results import bank_classifier, svm_warnings
from evjax.methods.padding import TrainingSet, pad, training_set
from evjax.ops.compiling import jit_lightly, quickly_compiled
from evjax.ops.learning.amkl import Prelearned, fit_amkl, prelearn
from evjax.ops.learning.amkl_exact import fit_amkl_exact
from evjax.ops.learning.amkl_objective import Amkl
from evjax.ops.learning.kernels import bank_size, domain_mismatch, kernel_widths
from evjax.ops.learning.svm import Svms
from evjax.ops.sharding import svms_over_devices
from evjax.records import Fit, FitDetails, Problem

# Each solver, and its steps to one of `amkl.max_steps`: an exact step is one SVM, a published one a whole line search.
_SOLVERS = {"published": (fit_amkl, 1), "exact": (fit_amkl_exact, 20)}
_MOST_MIXED = 2**28  # Entries of mixed kernels on a device. Each event has its own, so many events take turns.


def amkl(problem: Problem, settings: Settings) -> Fit:
    """A-MKL: kernel weights that bring the domains together, on top of classifiers prelearned on both."""
    pooled, svm = training_set(problem), settings.svm
    gamma = quickly_compiled(kernel_widths)(pooled.distances, pooled.mask)
    mismatch = _mismatch(problem, gamma)
    outputs, prelearned = jax.device_get(
        svms_over_devices(
            prelearn,
            {"y": 0},
            Prelearned._make((0, 1)),
            distances=pooled.distances,
            gamma=gamma,
            y=pooled.y,
            **vars(svm),
        )
    )
    lenders = _lenders(len(pooled.y), settings)
    priors = outputs[lenders].swapaxes(1, 2).reshape(*pooled.y.shape, -1)
    learned = _learn(pooled, gamma, mismatch, priors, settings)
    fit = _as_fit(problem, gamma, learned, *_prior_terms(learned.prior_weights, lenders, prelearned))
    return Fit(
        fit.classifier,
        (*svm_warnings("prelearned SVMs", prelearned.converged), *fit.warnings),
        replace(fit.details, prior_weights=np.asarray(learned.prior_weights)),
    )


def dtsvm(problem: Problem, settings: Settings) -> Fit:
    """Domain transfer SVM: A-MKL with no prelearned classifiers."""
    pooled = training_set(problem)
    gamma = quickly_compiled(kernel_widths)(pooled.distances, pooled.mask)
    return _as_fit(problem, gamma, _learn(pooled, gamma, _mismatch(problem, gamma), None, settings))


def mkl(problem: Problem, settings: Settings) -> Fit:
    """Multiple kernel learning: the weights that minimise the SVM objective J on both domains, pooled."""
    pooled = training_set(problem)
    gamma = quickly_compiled(kernel_widths)(pooled.distances, pooled.mask)
    # With no mismatch theta is only a scale, and the published step heads for nearly uniform weights.
    settings = replace(settings, amkl=replace(settings.amkl, solver="exact", theta=1.0))
    return _as_fit(problem, gamma, _learn(pooled, gamma, np.zeros(bank_size(gamma), np.float32), None, settings))


def _mismatch(problem: Problem, gamma: jax.Array) -> jax.Array:
    """The one place where unlabelled videos count."""
    is_source = np.zeros(problem.distances.shape[1], bool)
    is_source[: len(problem.is_target)] = ~problem.is_target
    distances = pad(problem.distances.astype(np.float32, copy=False), 2)
    return jit_lightly(domain_mismatch)(distances, gamma, pad(is_source), pad(~is_source))


def _lenders(events: int, settings: Settings) -> np.ndarray:
    """For each event, the events on whose prelearned classifiers it leans: [events, 1] or [events, events]."""
    own, every = np.indices((events, events))
    return every if settings.amkl.priors == "all_events" else own[:, :1]


def _learn(
    pooled: TrainingSet,
    gamma: jax.Array,
    mismatch: jax.Array | np.ndarray,
    priors: np.ndarray | None,
    settings: Settings,
) -> Amkl:
    if priors is None:
        # Zeros in A-MKL's shape, so that one compilation serves every method.
        columns = _lenders(len(pooled.y), settings).shape[1] * len(gamma)
        priors = np.zeros((*pooled.y.shape, columns), np.float32)
    solve, steps = _SOLVERS[settings.amkl.solver]
    shared = {
        "distances": pooled.distances,
        "gamma": gamma,
        "mismatch": mismatch,
        "c": settings.svm.c,
        "prior_cost": settings.amkl.prior_cost,
        "theta": settings.amkl.theta,
        "max_steps": steps * settings.amkl.max_steps,
        "svm_tol": settings.svm.tol,
        "svm_max_steps": settings.svm.max_steps,
    }
    events, at_once = len(pooled.y), jax.local_device_count() * max(_MOST_MIXED // pooled.distances[0].size, 1)
    parts = [
        jax.device_get(svms_over_devices(solve, {"y": 0, "priors": 0}, y=pooled.y[some], priors=priors[some], **shared))
        for some in np.array_split(np.arange(events), -(-events // at_once))
    ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _prior_terms(beta: jax.Array, lenders: np.ndarray, prelearned: Svms) -> tuple[np.ndarray, np.ndarray]:
    """The coef and bias of `beta.F(x)`: each prior is a mean of SVMs, so it too is linear in the kernels."""
    weights = np.reshape(beta, (*lenders.shape, -1))  # [events, lenders, channels]
    per_channel = len(prelearned.coef) // weights.shape[-1]
    shares = np.zeros((len(prelearned.coef), len(lenders), len(lenders)), np.float32)  # [kernels, events, events]
    np.put_along_axis(shares, lenders[None], weights.transpose(2, 0, 1).repeat(per_channel, 0) / per_channel, axis=2)
    return shares @ np.asarray(prelearned.coef), np.einsum("kel,kl->e", shares, prelearned.bias)


def _as_fit(
    problem: Problem,
    gamma: jax.Array,
    learned: Amkl,
    prior_coef: np.ndarray | int = 0,
    prior_bias: np.ndarray | int = 0,
) -> Fit:
    coef = learned.kernel_weights.T[:, :, None] * learned.coef + prior_coef
    warnings = svm_warnings("mixed-kernel SVMs", learned.svm_converged)
    if unsettled := np.sum(~learned.converged):
        warnings += (
            f"The kernel weights had not settled for {unsettled} of {len(learned.bias)} events; raise amkl.max_steps",
        )
    details = FitDetails(**{name: getattr(learned, name) for name in ("kernel_weights", "objective", "steps")})
    return Fit(bank_classifier(problem, gamma, coef, learned.bias + prior_bias), warnings, details)
