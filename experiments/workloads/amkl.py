"""A-MKL from distances to a classifier, beside the same algorithm in NumPy around LIBSVM."""

from collections.abc import Iterator

import numpy as np

from evjax import methods
from evjax.config.settings import Settings, Svm
from evjax.records import Fit
from experiments.references import amkl as reference
from experiments.references.problems import two_domains
from experiments.timing import Case


def _case(source: int, unlabelled: int, events: int, channels: int) -> Case:
    problem = two_domains(source, 3 * events, unlabelled, events, channels)
    is_source = np.arange(problem.distances.shape[1]) < source
    settings = Settings(method="amkl", svm=Svm(c=1.0))  # As in the reference.

    def error(fit: Fit, expected: list[reference.Amkl]) -> float:
        scores = methods.decision_values(fit.classifier, problem.distances)
        return np.abs(scores.T - [event.scores for event in expected]).max()

    return Case(
        f"{20 * channels} kernels x {events} events, n = {len(problem.is_target):,}",
        "NumPy around LIBSVM",
        lambda: methods.fit(problem, settings),
        lambda: reference.amkl(problem.distances, problem.labels, is_source),
        error,
        tolerance=2e-2,
    )


def cases() -> Iterator[Case]:
    yield _case(source=906, unlabelled=177, events=6, channels=4)
    yield _case(source=60, unlabelled=42, events=6, channels=4)
    yield _case(source=301, unlabelled=0, events=11, channels=1)
    yield _case(source=2000, unlabelled=100, events=2, channels=1)
