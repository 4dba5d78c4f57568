"""How much the events' names should count beside the kernel."""

import numpy as np
from scipy.special import softmax

from evjax.methods.auto import ridge
from evjax.records import Problem

_WEIGHTS = np.array([0, *np.geomspace(0.005, 0.5, 15)])
_SCEPTICISM = 5.0  # The log-odds, beforehand, of no weight against any one other.


def name_evidence(held_out: np.ndarray, novel: np.ndarray, targets: np.ndarray, videos: float) -> np.ndarray:
    """The log-likelihood of each weight w, if the labels are a noisy multiple of `held_out + w novel`.

    The multiple is free because a kernel's scores are faint even where they rank well; least squares alone would make
    up for that with the names, noise and all. The evidence counts as that of so many `videos`.
    """
    fits = np.array([max(ridge.correlation(held_out + weight * novel, targets), 0) for weight in _WEIGHTS])
    return -videos * max(targets.shape[1] - 1, 1) / 2 * np.log(1.001 - fits**2)


def name_weight(evidence: np.ndarray) -> float:
    """The median weight, which a thin chance of a large one does not move."""
    return float(_WEIGHTS[np.searchsorted(softmax(evidence + _SCEPTICISM * (_WEIGHTS == 0)).cumsum(), 0.5)])


def standard_names(problem: Problem, y: np.ndarray, exclusive: bool) -> tuple[np.ndarray, np.ndarray]:
    """The names' scores [videos, classes] at unit spread, and the matrix [events, classes] that made them."""
    events, videos, classes = len(problem.labels), problem.distances.shape[1], y.shape[1]
    if problem.name_scores is None:
        return np.zeros((videos, classes), np.float32), np.zeros((events, classes), np.float32)
    used = (np.arange(classes) < events) | y.any(0)
    # Among exclusive classes, only differences count.
    mixing = (np.eye(events, classes) - (exclusive and used.sum() > 1) / used.sum()) * used
    mixing /= ridge.score_std(problem.name_scores @ mixing)
    return (problem.name_scores @ mixing).astype(np.float32), mixing
