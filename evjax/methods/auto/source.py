"""What the source teaches, once the noise in its labels is allowed for."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from evjax.methods.auto import ridge
from evjax.methods.auto.naming import name_evidence, name_weight

_NOISES = (0.05, 0.3, 2.0, 50.0)  # The last all but ignores the labels.
_GROUP_NOISE = 1.0  # Shared by a group, whose videos are usually all right or all wrong.
_SHARPNESSES = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4)
_ERROR_RATES = (0.02, 0.1, 0.2, 0.3, 0.4)


class SourceFit(NamedTuple):
    noisy_kernel: np.ndarray  # [source, source]
    residuals: np.ndarray  # [source, classes]: the centred labels, less what the names explain.
    name_weight: float
    name_evidence: np.ndarray  # As from one video.
    held_out: np.ndarray  # [source, classes]: each video's scores from the other groups.


def with_noise(kernel: np.ndarray, groups: np.ndarray, noise: float) -> np.ndarray:
    """Adds a constant for the bias, and the noise of groups and of videos."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shared = (group[:, None] == group) * np.where(sizes[group] > 1, _GROUP_NOISE, _GROUP_NOISE / 3).astype(np.float32)
    return kernel + 1 + shared + noise * np.eye(len(kernel), dtype=np.float32)


def fit_source(
    kernel: np.ndarray, y: np.ndarray, names: np.ndarray, groups: np.ndarray, noises: tuple[float, ...] = _NOISES
) -> SourceFit:
    """Takes the noise with which the labels `y` [source, classes] are best predicted from other groups."""
    targets = y - y.mean(0)

    def trial(noise: float) -> SourceFit:
        noisy = with_noise(kernel, groups, noise)
        from_labels, from_names = np.split(ridge.held_out(noisy, np.hstack([targets, names]), groups), 2, axis=1)
        novel = names - from_names  # What the names know that the kernel does not.
        evidence = name_evidence(from_labels, novel, targets, videos=1)
        weight = name_weight(len(np.unique(groups)) * evidence) * bool(names.any())
        return SourceFit(noisy, targets - weight * names, weight, evidence, from_labels + weight * novel)

    return min(map(trial, noises), key=lambda source_fit: np.mean((source_fit.held_out - targets) ** 2))


def true_classes(y: np.ndarray, held_out: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The probability of each class, given a video's label and its scores from other groups.

    The scores' sharpness and the share of wrong labels are those under which the labels are likeliest. Videos of one
    group and label pool their scores.
    """
    _, pool = np.unique(np.column_stack([groups, y]), axis=0, return_inverse=True)
    pooled = np.zeros((pool.max() + 1, y.shape[1]))
    np.add.at(pooled, pool, held_out)
    scores = (held_out + 2 * (pooled / np.bincount(pool)[:, None])[pool]) / 3
    scores, prior = scores / ridge.score_std(scores), np.log(y.mean(0) + 1e-3)

    def joint(sharpness: float, rate: float) -> np.ndarray:
        return softmax(sharpness * scores + prior, -1) * np.where(y > 0, 1 - rate, rate / (y.shape[1] - 1))

    def belief(guess: tuple[float, float]) -> float:
        return np.log(joint(*guess).sum(1)).sum() + 2 * np.log(guess[1]) + 6 * np.log1p(-guess[1])

    found = joint(*max(itertools.product(_SHARPNESSES, _ERROR_RATES), key=belief))
    return found / found.sum(1, keepdims=True)
