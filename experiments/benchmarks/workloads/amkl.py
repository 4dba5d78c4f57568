"""A-MKL from distances to a classifier, beside the same algorithm in NumPy around LIBSVM."""

from collections.abc import Iterator

import numpy as np

from evjax import config, methods
from evjax.records import Fit, Problem
from experiments.benchmarks.timing import Case, data_folder
from experiments.datasets.surf_problem import amazon_to_webcam
from experiments.references import amkl as reference
from experiments.references.problems import two_domains


def _generated(source: int, unlabelled: int, events: int, channels: int) -> Case:
    return _case(two_domains(source, 3 * events, unlabelled, events, channels), "kernels")


def _case(problem: Problem, kind: str) -> Case:
    is_source = np.arange(problem.distances.shape[1]) < np.sum(~problem.is_target)
    settings = config.to_settings({"method": "amkl", "svm.c": 1.0})  # As in the reference.

    def error(fit: Fit, expected: list[reference.Amkl]) -> float:
        scores = methods.decision_values(fit.classifier, problem.distances)
        return np.abs(scores.T - [event.scores for event in expected]).max()

    return Case(
        f"{20 * len(problem.distances)} {kind} x {len(problem.labels)} events, n = {len(problem.is_target):,}",
        "NumPy around LIBSVM",
        lambda: methods.fit(problem, settings),
        lambda: reference.amkl(problem.distances, problem.labels, is_source),
        error,
        tolerance=2e-2,
    )


def cases() -> Iterator[Case]:
    yield _generated(source=906, unlabelled=177, events=6, channels=4)
    yield _generated(source=60, unlabelled=42, events=6, channels=4)
    yield _generated(source=301, unlabelled=0, events=11, channels=1)
    yield _generated(source=2000, unlabelled=100, events=2, channels=1)
    if folder := data_folder():
        yield _case(amazon_to_webcam(folder, unlabelled=200), "real kernels")
