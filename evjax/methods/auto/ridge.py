"""The ridge ops on padded sizes, with their results on the host."""

import numpy as np

from evjax import ops
from evjax.methods.padding import pad
from evjax.ops.compiling import quickly_compiled


def padded(kernel: np.ndarray) -> np.ndarray:
    """Pads a kernel with rows that are independent of the rest."""
    larger = pad(kernel.astype(np.float32, copy=False), 2)
    spare = np.arange(len(kernel), len(larger))
    larger[spare, spare] = 1
    return larger


def _columns(targets: np.ndarray) -> np.ndarray:
    return pad(targets.astype(np.float32, copy=False), 2)


def solve(kernel: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.asarray(quickly_compiled(ops.fit_ridge)(padded(kernel), _columns(targets)))[
        : len(targets), : targets.shape[1]
    ]


def held_out(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    outputs = quickly_compiled(ops.held_out_ridge)(padded(kernel), _columns(targets), pad(groups.astype(np.int32) + 1))
    return np.asarray(outputs)[: len(targets), : targets.shape[1]]


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """0 when either side is constant or empty."""
    if not a.size or not (scale := a.std() * b.std()) > 1e-12:
        return 0.0
    return float(np.mean((a - a.mean()) * (b - b.mean())) / scale)


def skill(held_out: np.ndarray, targets: np.ndarray) -> float:
    """Their correlation, less twice what chance gives, and at least 0."""
    return max(correlation(held_out, targets) - 2 / np.sqrt(len(targets) * max(targets.shape[1] - 1, 1)), 0)


def score_std(scores: np.ndarray) -> float:
    """The standard deviation of [videos, classes] scores about each class's mean."""
    return float(np.sqrt(scores.var(0).mean())) + 1e-9
