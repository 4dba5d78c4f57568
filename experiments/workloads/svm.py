"""One SVM for each kernel and event, beside LIBSVM."""

from collections.abc import Iterator

import jax
import numpy as np
from sklearn.svm import SVC

from evjax.ops.svm import Svms, fit_svm
from experiments.references import amkl as reference
from experiments.references.problems import two_domains
from experiments.timing import Case


def _case(kernel_count: int, events: int, n: int, c: float) -> Case:
    problem = two_domains(source=n - 3 * events, target=3 * events, unlabelled=0, events=events, channels=1)
    kernels = reference.bank(problem.distances, n)[:: 20 // kernel_count].copy()
    ours = jax.device_put((kernels.astype(np.float32), problem.labels))

    def peer() -> list[list[SVC]]:
        return [[SVC(kernel="precomputed", C=c).fit(kernel, y) for y in problem.labels] for kernel in kernels]

    def error(svms: Svms, expected: list[list[SVC]]) -> float:
        """Of the decision values, which both sides settle to about 1e-3."""
        theirs = [[svc.decision_function(kernel) for svc in row] for kernel, row in zip(kernels, expected, strict=True)]
        return np.abs(np.asarray(svms.coef) @ kernels + np.asarray(svms.bias)[..., None] - theirs).max()

    size = f"{kernel_count} kernels x {events} events, n = {n:,}, C = {c:g}"
    return Case(size, "LIBSVM in scikit-learn", lambda: fit_svm(*ours, c), peer, error, tolerance=2e-2)


def cases() -> Iterator[Case]:
    yield _case(20, 7, 1000, 1.0)
    yield _case(20, 7, 1000, 10.0)
    yield _case(20, 7, 1000, 100.0)
    yield _case(20, 6, 30, 1.0)
    yield _case(20, 3, 301, 1.0)
    yield _case(4, 5, 3000, 1.0)
