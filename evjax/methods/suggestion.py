"""Which videos to label next."""

import numpy as np

from evjax import ops
from evjax.methods.padding import pad
from evjax.methods.scoring import as_chances
from evjax.records import Classifier

_NOISE = 0.1


def doubts(scores: np.ndarray, link: str) -> np.ndarray:
    """For each video, the probability that its predicted labels are wrong. `scores` is [videos, events]."""
    chances = as_chances(scores, link)
    if link == "softmax":
        return 1 - np.maximum(chances.max(1), 1 - chances.sum(1))
    return 1 - np.maximum(chances, 1 - chances).prod(1)


def most_informative(distances: np.ndarray, doubt: np.ndarray, classifier: Classifier, count: int) -> list[int]:
    """Takes in turn the video whose label would explain most of the doubt about all of them.

    That favours a doubtful video with doubtful neighbours, and passes over near copies of one already taken.
    `distances` [channels, n, n] is among the candidates.
    """
    n, weights = len(doubt), abs(classifier.coef).sum((1, 2))
    kernel = np.zeros((n, n))
    for channel, family, gamma, weight in zip(
        classifier.channel, classifier.family, classifier.gamma, weights / weights.sum(), strict=True
    ):
        kernel += weight * np.asarray(ops.kernel_values(pad(distances[channel], 2), family, gamma))[:n, :n]
    kernel += kernel.mean() - kernel.mean(0) - kernel.mean(1, keepdims=True)
    covariance = kernel / max(kernel.diagonal().mean(), 1e-12)
    taken: list[int] = []
    for _ in range(min(count, n)):
        gain = doubt * (covariance**2 @ doubt) / (covariance.diagonal().clip(0) + _NOISE)
        gain[taken] = -1
        taken.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best]) / (max(covariance[best, best], 0) + _NOISE)
    return taken
