"""One SVM for each kernel and event, beside LIBSVM."""

from collections.abc import Iterator

import jax
import numpy as np
from sklearn.svm import SVC

from evjax.ops import Svms, fit_svm
from evjax.records import Problem
from experiments.benchmarks.timing import Case, data_folder
from experiments.datasets.surf_problem import amazon_to_webcam
from experiments.references import amkl as reference
from experiments.references.problems import two_domains


def _generated(kernel_count: int, events: int, n: int, c: float) -> Case:
    problem = two_domains(source=n - 3 * events, target=3 * events, unlabelled=0, events=events, channels=1)
    return _case(problem, kernel_count, c, "kernels")


def _case(problem: Problem, kernel_count: int, c: float, kind: str) -> Case:
    events, n = problem.labels.shape
    kernels = reference.bank(problem.distances, n)[:: 20 // kernel_count].copy()
    on_device, labels = jax.device_put((kernels.astype(np.float32), problem.labels))

    def peer() -> list[list[SVC]]:
        return [[SVC(kernel="precomputed", C=c).fit(kernel, y) for y in problem.labels] for kernel in kernels]

    def error(svms: Svms, expected: list[list[SVC]]) -> float:
        """Of the decision values, which both sides settle to about 1e-3."""
        theirs = [[svc.decision_function(kernel) for svc in row] for kernel, row in zip(kernels, expected, strict=True)]
        return np.abs(np.asarray(svms.coef) @ kernels + np.asarray(svms.bias)[..., None] - theirs).max()

    size = f"{kernel_count} {kind} x {events} events, n = {n:,}, C = {c:g}"
    return Case(size, "LIBSVM in scikit-learn", lambda: fit_svm(on_device, labels, c), peer, error, tolerance=2e-2)


def cases() -> Iterator[Case]:
    yield _generated(20, 7, 1000, 1.0)
    yield _generated(20, 7, 1000, 10.0)
    yield _generated(20, 7, 1000, 100.0)
    yield _generated(20, 6, 30, 1.0)
    yield _generated(20, 3, 301, 1.0)
    yield _generated(4, 5, 3000, 1.0)
    if folder := data_folder():
        yield _case(amazon_to_webcam(folder, unlabelled=0), 20, 1.0, "real kernels")
