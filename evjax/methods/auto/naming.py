"""How much the events' names should count beside the kernel."""

import numpy as np
from scipy.special import softmax

from evjax.methods.auto import ridge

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
