"""Applies a fitted classifier."""

import numpy as np
from scipy import special

from evjax.methods.padding import pad
from evjax.ops.learning.kernels import kernel_scores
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


def event_scores(outputs: np.ndarray, link: str, events: int) -> np.ndarray:
    """[videos, events]: probabilities or, for margins, the outputs. In float64, so that sure videos do not tie at 1."""
    if link == "margin":
        return outputs
    return (special.softmax(outputs.astype(float), -1) if link == "softmax" else special.expit(outputs.astype(float)))[
        :, :events
    ]


def as_chances(scores: np.ndarray, link: str) -> np.ndarray:
    """Event scores between 0 and 1. For margins this is only a squashing, not a calibration."""
    return special.expit(2 * scores) if link == "margin" else scores


def class_scores(outputs: np.ndarray, link: str, events: int) -> np.ndarray:
    """[videos, events + 1]: the events' scores, and last that of `background`, on the same scale."""
    scores = event_scores(outputs, link, events)
    if link == "softmax":
        none = special.softmax(outputs.astype(float), -1)[:, events:].sum(1)
    else:
        none = -scores.max(1) if link == "margin" else np.prod(1 - scores, axis=1)
    return np.column_stack([scores, none])


def likeliest(scores: np.ndarray, link: str, knows_background: bool) -> np.ndarray:
    """Each video's event, or one past the last for `background`, if the model knows of that."""
    none = {"margin": 0, "sigmoid": 0.5, "softmax": 1 - scores.sum(1)}[link]
    return np.where(
        (knows_background or link == "softmax") & (scores.max(1) <= none), scores.shape[1], scores.argmax(1)
    )
