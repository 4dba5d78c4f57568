"""Turns what the solvers return into a classifier, and into warnings for the user."""

import numpy as np
from jax.typing import ArrayLike

from evjax.ops.learning.kernels import bank_layout
from evjax.records import Classifier, Problem


def bank_classifier(
    problem: Problem, gamma: ArrayLike, coef: ArrayLike, bias: ArrayLike, videos: np.ndarray | None = None
) -> Classifier:
    """The classifier whose padded `coef` [kernels, events, n] was learned on these labelled videos, or on all."""
    videos = np.arange(len(problem.is_target)) if videos is None else videos
    learned = np.asarray(coef)
    placed = np.zeros((len(learned), *problem.labels.shape), np.float32)
    placed[:, :, videos] = learned[:, :, : len(videos)]
    return Classifier(*bank_layout(gamma), coef=placed, bias=np.asarray(bias, np.float32))


def svm_warnings(name: str, converged: ArrayLike) -> tuple[str, ...]:
    """One line if any of the SVMs did not converge."""
    solved = np.asarray(converged)
    if solved.all():
        return ()
    return (
        f"{np.sum(~solved)} of {solved.size} {name} did not converge; raise svm.max_steps or svm.tol, or lower svm.c",
    )
