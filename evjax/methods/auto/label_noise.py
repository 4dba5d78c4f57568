"""Finds wrong labels, by comparing each with what the videos of other groups predict."""

import itertools

import numpy as np
from scipy.special import softmax

from evjax.methods.auto import ridge
from evjax.methods.auto.kernel import ChannelKernels
from evjax.methods.auto.naming import name_evidence, name_weight, standard_names
from evjax.records import Problem

_SHARPNESSES = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4)
_ERROR_RATES = (0.02, 0.1, 0.2, 0.3, 0.4)
_AUDIT_ROUNDS, _AUDIT_NOISE, _AUDIT_GROUP_NOISE = 4, 0.3, 1.0


def class_targets(labels: np.ndarray) -> tuple[np.ndarray, bool]:
    """[labelled, classes] of 0 and 1, and whether they exclude each other. If so, `background` is a last class."""
    y = (labels.T > 0).astype(np.float32)
    exclusive = bool(y.sum(1).max() <= 1)
    return np.column_stack([y, 1 - y.sum(1)]) if exclusive else y, exclusive


def with_label_noise(kernel: np.ndarray, groups: np.ndarray, noise: float, group_noise: float) -> np.ndarray:
    """Adds a constant for the bias, the noise that a group shares, and that of each video."""
    noisy = kernel + 1 + np.float32(group_noise) * (groups[:, None] == groups)
    noisy.flat[:: len(noisy) + 1] += noise
    return noisy


def held_out_scores(
    noisy: np.ndarray, y: np.ndarray, names: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Centred scores from the other groups and the names; the names' weight; and one video's evidence for it."""
    targets = y - y.mean(0)
    from_labels, from_names = np.split(ridge.held_out(noisy, np.hstack([targets, names]), groups), 2, axis=1)
    novel = names - from_names  # What the names know that the kernel does not.
    evidence = name_evidence(from_labels, novel, targets, videos=1)
    weight = name_weight(len(np.unique(groups)) * evidence) * bool(names.any())
    return from_labels + weight * novel, weight, evidence


def true_classes(y: np.ndarray, held_out: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The probability of each class, given a video's label and its scores from other groups.

    The scores' sharpness and the share of wrong labels are those under which the labels are likeliest. Videos of one
    group and label pool their scores.
    """
    used, beliefs = y.any(0), np.zeros_like(y)
    if used.sum() < 2:
        return y
    y, held_out = y[:, used], held_out[:, used]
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
    beliefs[:, used] = found / found.sum(1, keepdims=True)
    return beliefs


def label_probabilities(y: np.ndarray, held_out: np.ndarray, groups: np.ndarray, exclusive: bool) -> np.ndarray:
    """As `true_classes`. Classes that do not exclude each other are judged one by one."""
    if exclusive:
        return true_classes(y, held_out, groups)
    pairs = (
        (np.column_stack([has, 1 - has]), np.column_stack([score, -score]))
        for has, score in zip(y.T, held_out.T, strict=True)
    )
    return np.column_stack([true_classes(*pair, groups)[:, 0] for pair in pairs])


def label_beliefs(problem: Problem) -> np.ndarray:
    """[labelled, events + 1]: how likely each event, and none, is for each row, in the light of all the others."""
    y, exclusive = class_targets(problem.labels)
    labelled = problem.of_rows(np.arange(len(y)))
    kernels, names = ChannelKernels(labelled), standard_names(labelled, y, exclusive)[0]
    noisy = with_label_noise(
        kernels.mix(kernels.prior_weights).kernel, problem.groups, _AUDIT_NOISE, _AUDIT_GROUP_NOISE
    )
    beliefs = y
    for _ in range(_AUDIT_ROUNDS):
        scores = held_out_scores(noisy, beliefs, names - names.mean(0), problem.groups)[0]
        beliefs = label_probabilities(y, scores, problem.groups, exclusive)
        beliefs[problem.is_target] = y[problem.is_target]
    return beliefs if exclusive else np.column_stack([beliefs, np.prod(1 - beliefs, axis=1)]).astype(np.float32)
