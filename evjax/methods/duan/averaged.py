"""The baselines that fit one SVM for each kernel of the bank, and average them."""

from typing import Any

import jax
import numpy as np

from evjax.config.settings import Settings
from evjax.methods.duan.results import bank_classifier, svm_warnings
from evjax.methods.padding import TrainingSet, pad, training_set
from evjax.ops.compiling import quickly_compiled
from evjax.ops.learning.kernels import bank_size, kernel_widths
from evjax.ops.learning.svm import Svms, fit_bank_svms
from evjax.ops.sharding import svms_over_devices
from evjax.records import Fit, Problem


def svm_t(problem: Problem, settings: Settings) -> Fit:
    """SVM_T: the labelled target videos alone."""
    videos = np.flatnonzero(problem.is_target)
    target = training_set(problem, videos)
    gamma = quickly_compiled(kernel_widths)(target.distances, target.mask)
    return _average(problem, gamma, bank_svms(target, gamma, settings), videos)


def svm_at(problem: Problem, settings: Settings) -> Fit:
    """SVM_AT: both domains, pooled."""
    pooled = training_set(problem)
    gamma = quickly_compiled(kernel_widths)(pooled.distances, pooled.mask)
    return _average(problem, gamma, bank_svms(pooled, gamma, settings))


def fr(problem: Problem, settings: Settings) -> Fit:
    """Feature replication: both domains, with the kernel doubled for two videos of one domain."""
    pooled = training_set(problem)
    gamma = quickly_compiled(kernel_widths)(pooled.distances, pooled.mask)
    domain = pad(np.where(problem.is_target, 1, -1).astype(np.float32))
    svms = bank_svms(pooled, gamma, settings, domain=domain)
    # The videos to be scored are the target's, so their kernel with a labelled target video is doubled too.
    return _average(problem, gamma, svms._replace(coef=svms.coef * (1 + (domain > 0))))


def asvm(problem: Problem, settings: Settings) -> Fit:
    """Adaptive SVM: each kernel's source classifier, plus a correction learned on the labelled target videos."""
    pooled, videos = training_set(problem), np.flatnonzero(problem.is_target)
    gamma = quickly_compiled(kernel_widths)(pooled.distances, pooled.mask)
    source = bank_svms(pooled._replace(y=pooled.y * pad(~problem.is_target)), gamma, settings)
    offset = pad(np.asarray(source.decision)[..., videos])
    correction = bank_svms(training_set(problem, videos), gamma, settings, offset=offset)
    coef: Any = np.array(source.coef)
    coef[..., videos] += correction.coef[..., : len(videos)]
    bias, converged = source.bias + correction.bias, source.converged & correction.converged
    return _average(problem, gamma, source._replace(coef=coef, bias=bias, converged=converged))


def bank_svms(videos: TrainingSet, gamma: jax.Array, settings: Settings, **options: np.ndarray) -> Svms:
    """`fit_bank_svms` as the settings ask, with its result on the host."""
    # Zeros stand in for the options that a method does not use, so that all share one compilation.
    unused = {"offset": np.zeros((bank_size(gamma), *videos.y.shape), np.float32), "domain": 0 * videos.y[0]}
    problems = {"distances": videos.distances, "gamma": gamma, "y": videos.y} | unused | options
    return jax.device_get(svms_over_devices(fit_bank_svms, {"y": 0, "offset": 1}, 1, **problems, **vars(settings.svm)))


def _average(problem: Problem, gamma: jax.Array, svms: Svms, videos: np.ndarray | None = None) -> Fit:
    classifier = bank_classifier(problem, gamma, svms.coef / len(svms.coef), svms.bias.mean(0), videos)
    return Fit(classifier, svm_warnings("SVMs", svms.converged))
