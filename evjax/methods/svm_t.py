"""SVM_T, the baseline that does not adapt: the mean of one SVM for each kernel, on the labelled target videos."""

import jax
import numpy as np

from evjax.config.settings import Settings
from evjax.methods.padding import training_set
from evjax.methods.results import bank_classifier, svm_warnings
from evjax.ops.kernels import kernel_widths
from evjax.ops.svm import fit_bank_svms
from evjax.records import Fit, Problem


def fit(problem: Problem, settings: Settings) -> Fit:
    videos = np.flatnonzero(problem.is_target)
    distances, y, mask = training_set(problem, videos)
    gamma = kernel_widths(distances, mask)
    svm = settings.svm
    svms = jax.device_get(fit_bank_svms(distances, gamma, y, svm.c, tol=svm.tol, max_steps=svm.max_steps))
    classifier = bank_classifier(problem, videos, gamma, svms.coef / len(svms.coef), svms.bias.mean(0))
    return Fit(classifier, svm_warnings("SVMs", svms.converged), {})
