"""A-MKL: kernel weights that bring the domains together, on top of classifiers prelearned on both."""

import jax
import numpy as np

from evjax.config.settings import Settings
from evjax.methods.padding import pad, training_set
from evjax.methods.results import bank_classifier, svm_warnings
from evjax.ops.amkl import Amkl, fit_amkl, prelearn
from evjax.ops.kernels import domain_mismatch, kernel_widths
from evjax.ops.svm import Svms
from evjax.records import Fit, Problem


def fit(problem: Problem, settings: Settings) -> Fit:
    svm, amkl = settings.svm, settings.amkl
    videos = np.arange(len(problem.is_target))
    distances, y, mask = training_set(problem, videos)
    gamma = kernel_widths(distances, mask)
    priors = prelearn(distances, gamma, y, svm.c, tol=svm.tol, max_steps=svm.max_steps)
    learned = fit_amkl(
        distances,
        gamma,
        y,
        _mismatch(problem, gamma),
        priors.outputs,
        svm.c,
        prior_cost=amkl.prior_cost,
        theta=amkl.theta,
        max_steps=amkl.max_steps,
        svm_tol=svm.tol,
        svm_max_steps=svm.max_steps,
    )
    learned, prelearned = jax.device_get((learned, priors.svms))
    warnings = (
        *svm_warnings("prelearned SVMs", prelearned.converged),
        *svm_warnings("A-MKL SVMs", learned.svm_converged),
        *_weight_warnings(learned),
    )
    details = {name: getattr(learned, name) for name in ("kernel_weights", "prior_weights", "objective")}
    return Fit(bank_classifier(problem, videos, gamma, *_collapse(learned, prelearned)), warnings, details)


def _mismatch(problem: Problem, gamma: jax.Array) -> jax.Array:
    """The one place where unlabelled videos count."""
    is_source = np.zeros(problem.distances.shape[1], bool)
    is_source[: len(problem.is_target)] = ~problem.is_target
    distances = pad(problem.distances.astype(np.float32, copy=False), 2)
    return domain_mismatch(distances, gamma, pad(is_source), pad(~is_source))


def _collapse(learned: Amkl, prelearned: Svms) -> tuple[np.ndarray, np.ndarray]:
    """One coef and bias for the whole classifier: each prior is a mean of SVMs, so it too is linear in the kernels."""
    per_channel = len(prelearned.coef) // learned.prior_weights.shape[1]
    shares = np.repeat(learned.prior_weights.T, per_channel, axis=0) / per_channel  # [kernels, events]
    coef = learned.kernel_weights.T[:, :, None] * learned.coef + shares[:, :, None] * prelearned.coef
    return np.asarray(coef), np.asarray(learned.bias + (shares * prelearned.bias).sum(0))


def _weight_warnings(learned: Amkl) -> tuple[str, ...]:
    unsettled = np.sum(~learned.converged)
    if not unsettled:
        return ()
    return (
        f"A-MKL's kernel weights had not settled for {unsettled} of {len(learned.bias)} events; raise amkl.max_steps",
    )
