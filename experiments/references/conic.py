"""Our problems stated to a conic solver. The kernels must be positive semi-definite."""

import cvxpy as cp
import numpy as np

from experiments.references.amkl import Svm


def _half_square(kernel: np.ndarray, v: cp.Variable) -> cp.Expression:
    """`1/2 v' K v`."""
    values, vectors = np.linalg.eigh(kernel)
    return cp.sum_squares((vectors * np.sqrt(np.maximum(values, 0))).T @ v) / 2


def corrected_svm(kernel: np.ndarray, y: np.ndarray, offset: np.ndarray, c: float = 1.0) -> Svm:
    """The primal SVM for `f = offset + K coef + bias`."""
    coef, bias = cp.Variable(len(y)), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(y, offset + kernel @ coef + bias))
    optimum = cp.Problem(cp.Minimize(_half_square(kernel, coef) + c * cp.sum(hinge))).solve(cp.CLARABEL)
    return Svm(np.asarray(coef.value), np.asarray(bias.value).item(), optimum)


def amkl_minimum(kernels: np.ndarray, y: np.ndarray, h: np.ndarray, priors: np.ndarray, theta: float) -> float:
    """The least G over the simplex, at C = 1 and lambda = 20.

    Writing `1/2 (h.d)^2` as the maximum of `t h.d - t^2 / 2` leaves G linear in d, so its minimum is at some kernel.
    """
    v, t, least = cp.Variable(len(y)), cp.Variable(), cp.Variable()
    alpha, scaled = cp.multiply(y, v), h / np.sqrt(theta)
    constraints = [cp.sum(v) == 0, alpha >= 0, alpha <= 1]
    constraints += [least <= t * h_k - _half_square(kernel, v) for h_k, kernel in zip(scaled, kernels, strict=True)]
    dual = cp.sum(alpha) - _half_square(priors @ priors.T / 20, v) - t**2 / 2 + least
    return theta * cp.Problem(cp.Maximize(dual), constraints).solve(cp.CLARABEL)
