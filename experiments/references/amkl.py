"""A-MKL in float64 NumPy around LIBSVM, one event and one kernel at a time."""

from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC


class Svm(NamedTuple):
    coef: np.ndarray  # [n]
    bias: float
    objective: float


class Amkl(NamedTuple):
    kernel_weights: np.ndarray  # [kernels]
    prior_weights: np.ndarray  # [priors]
    objective: list[float]
    scores: np.ndarray  # [videos], labelled or not.


def libsvm(kernel: np.ndarray, y: np.ndarray, c: float = 1.0, tol: float = 1e-3) -> Svm:
    svc = SVC(kernel="precomputed", C=c, tol=tol).fit(kernel, y)
    coef = np.zeros(len(y))
    coef[svc.support_] = svc.dual_coef_[0]
    return Svm(coef, svc.intercept_[0], coef @ y - coef @ kernel @ coef / 2)


def bank(distances: np.ndarray, labelled: int) -> np.ndarray:
    """[channels * 20, videos, videos], with widths from the first `labelled` videos."""
    kernels = []
    for channel in distances.astype(np.float64):
        for exponent in range(-3, 2):
            scaled = channel * np.sqrt(2.0**exponent / np.mean(channel[:labelled, :labelled] ** 2))
            kernels += [np.exp(-(scaled**2)), np.exp(-scaled), 1 / (scaled**2 + 1), 1 / (scaled + 1)]
    return np.array(kernels)


def mismatch(kernels: np.ndarray, is_source: np.ndarray) -> np.ndarray:
    if not is_source.any():
        return np.zeros(len(kernels))
    shares = np.where(is_source, 1 / is_source.sum(), -1 / (~is_source).sum())
    return kernels @ shares @ shares


def amkl(
    distances: np.ndarray, labels: np.ndarray, is_source: np.ndarray, theta: float = 1e-5, priors: str = "own_event"
) -> list[Amkl]:
    """One fit for each row of `labels`, which cover the first videos. `is_source` covers them all.

    `priors` is `own_event`, `all_events`, or `none` for DTSVM.
    """
    n = labels.shape[1]
    kernels = bank(distances, n)
    h = mismatch(kernels, is_source)
    training, everyone = np.ascontiguousarray(kernels[:, :n, :n]), kernels[:, :, :n]
    outputs = [bank_decisions(training, everyone, y).reshape(-1, 20, len(is_source)).mean(1).T for y in labels]
    chosen = {
        "own_event": outputs,
        "all_events": [np.hstack(outputs)] * len(labels),
        "none": [output[:, :0] for output in outputs],
    }[priors]
    return [_one_event(training, everyone, y, h, f, theta) for y, f in zip(labels, chosen, strict=True)]


def bank_decisions(training: np.ndarray, everyone: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[kernels, videos]: an SVM on each of `training` [kernels, n, n], applied to `everyone` [kernels, videos, n]."""
    svms = [libsvm(kernel, y) for kernel in training]
    return np.array([kernel @ svm.coef + svm.bias for kernel, svm in zip(everyone, svms, strict=True)])


def _one_event(
    training: np.ndarray, everyone: np.ndarray, y: np.ndarray, h: np.ndarray, priors: np.ndarray, theta: float
) -> Amkl:
    prior_cost, n = 20.0, len(y)
    prior_kernel = priors[:n] @ priors[:n].T / prior_cost

    def evaluate(d: np.ndarray) -> tuple[float, Svm]:
        svm = libsvm(np.tensordot(d, training, 1) + prior_kernel, y)
        return (h @ d) ** 2 / 2 + theta * svm.objective, svm

    d = np.full(len(h), 1 / len(h))
    value, svm = evaluate(d)
    history = [value]
    for _ in range(15):
        q = (training.reshape(-1, n) @ svm.coef).reshape(-1, n) @ svm.coef / 2
        goal = np.maximum(theta * np.linalg.solve(np.outer(h, h) + 1e-5 * np.eye(len(h)), q), 0)
        for stride in 0.618 ** np.arange(10):
            trial = d + stride * (goal / goal.sum() - d)
            value, trial_svm = evaluate(trial)
            if value < history[-1]:
                break
        else:
            break
        d, svm = trial, trial_svm
        history.append(value)
        if history[-2] - value <= 1e-5:
            break
    beta = priors[:n].T @ svm.coef / prior_cost
    return Amkl(d, beta, history, d @ (everyone @ svm.coef) + priors @ beta + svm.bias)
