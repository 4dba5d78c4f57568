"""Applies a fitted classifier."""

import math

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


def _with_heavy_tail(outputs: np.ndarray, link: str, events: int, tail: float) -> np.ndarray:
    """Logits under which an event's log-odds L, where positive, become `tail asinh(L / tail)`.

    Videos that mislead a classifier do so by any margin, so a very high output is only a little surer than a high one.
    """
    odds = logits = outputs.astype(float)
    if np.isinf(tail):
        return logits
    if link == "softmax":
        is_top = np.arange(logits.shape[1]) == logits.argmax(1)[:, None]
        odds = logits - special.logsumexp(np.where(is_top, -np.inf, logits), axis=1, keepdims=True)
    odds = odds.clip(0) * (np.arange(logits.shape[1]) < events)
    return logits - odds + tail * np.arcsinh(odds / tail)


def class_scores(outputs: np.ndarray, link: str, events: int, tail: float = math.inf) -> np.ndarray:
    """[videos, events + 1]: the events' scores, and last that of `background`.

    They are probabilities, in float64 so that sure videos do not tie at 1, or else margins.
    """
    if link == "margin":
        return np.column_stack([outputs, -outputs.max(1)])
    logits = _with_heavy_tail(outputs, link, events, tail)
    if link == "softmax":
        chances = special.softmax(logits, -1)
        return np.column_stack([chances[:, :events], chances[:, events:].sum(1)])
    chances = special.expit(logits)[:, :events]
    return np.column_stack([chances, np.prod(1 - chances, axis=1)])


def as_chances(scores: np.ndarray, link: str) -> np.ndarray:
    """Event scores between 0 and 1. For margins this is only a squashing, not a calibration."""
    return special.expit(2 * scores) if link == "margin" else scores


def likeliest(scores: np.ndarray, link: str, knows_background: bool) -> np.ndarray:
    """Each video's event, or one past the last for `background`, if the model knows of that."""
    none = {"margin": 0, "sigmoid": 0.5, "softmax": 1 - scores.sum(1)}[link]
    return np.where(
        (knows_background or link == "softmax") & (scores.max(1) <= none), scores.shape[1], scores.argmax(1)
    )
