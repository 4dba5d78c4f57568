"""Applies a fitted classifier."""

import numpy as np

from evjax.methods.padding import pad
from evjax.ops.kernels import kernel_scores
from evjax.records import Classifier

_BATCH = 64  # Every batch has one shape, so it compiles once, and a video's score cannot depend on its company.


def decision_values(classifier: Classifier, distances: np.ndarray) -> np.ndarray:
    """Scores [m, events], from the distances [channels, m, videos] of m videos to the problem's videos.

    Columns beyond the videos that the classifier uses are ignored.
    """
    _, events, videos = classifier.coef.shape
    if distances.ndim != 3 or len(distances) <= classifier.channel.max() or distances.shape[2] < videos:
        raise ValueError(f"distances must be [{classifier.channel.max() + 1}, m, {videos}], not {distances.shape}")
    arrays = classifier.channel, classifier.family, classifier.gamma, pad(classifier.coef), classifier.bias
    scores = np.empty((distances.shape[1], events), np.float32)
    for first in range(0, len(scores), _BATCH):
        batch = distances[:, first : first + _BATCH, :videos].astype(np.float32)
        scores[first : first + _BATCH] = np.asarray(kernel_scores(pad(batch, 2), *arrays))[: batch.shape[1]]
    return scores
