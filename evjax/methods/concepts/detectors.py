"""Concept detectors: calibrated SVMs on the windows of annotated videos."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import expit, softmax

from evjax import ops
from evjax.config.settings import Settings
from evjax.methods.duan.results import svm_warnings
from evjax.methods.padding import pad
from evjax.methods.scoring import as_chances, class_scores
from evjax.ops.compiling import quickly_compiled
from evjax.ops.sharding import svms_over_devices
from evjax.records import Classifier, Mention

FOLDS = 5
_COVERED = 0.6  # The share of a window, or of a shorter mention, at which the window shows the concept.
_TOUCHED = 0.2  # Between the two it is used neither for nor against.
_COST = 10.0
# A window's odds are multiplied by this power of its video's recovered score, plus a little.
_TRUST, _FAINT = 3.0, 0.02
_FOR, _AGAINST = 0.5, 0.1  # Between these chances a window gets no guessed label.


class Windows(NamedTuple):
    """What is known of some windows."""

    y: np.ndarray  # [concepts, n] of +-1, or 0 for unsure.
    untimed: np.ndarray  # [concepts, n] bool: the video shows the concept, at some time.
    video: np.ndarray  # [n] int.
    fold: np.ndarray  # [n] int.


class Detectors(NamedTuple):
    classifier: Classifier  # Its outputs are log-odds.
    y: np.ndarray  # [concepts, n]: the labels that it learned from.
    sigmoid: tuple[float, float]  # The slope and offset that took the margins to log-odds.
    warnings: tuple[str, ...]


def window_labels(
    spans: np.ndarray, mentions: Sequence[Mention], concepts: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """`Windows.y` and `Windows.untimed` for one video, whose windows are [n, 2] in the mentions' time."""
    cover, untimed = np.zeros((len(concepts), len(spans))), np.zeros((len(concepts), len(spans)), bool)
    for mention in mentions:
        row, end = concepts.index(mention.concept), spans.max() if mention.end is None else mention.end
        if mention.is_timed:
            overlap = np.minimum(spans[:, 1], end) - np.maximum(spans[:, 0], mention.start)
            cover[row] += overlap.clip(0) / np.minimum(spans[:, 1] - spans[:, 0], max(end - mention.start, 1e-3))
        else:
            untimed[row] = True
    untimed &= ~cover.any(1, keepdims=True)
    return np.select([untimed | (cover >= _COVERED), cover > _TOUCHED], [1, 0], -1).astype(np.float32), untimed


def choose_windows(y: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Up to `most` windows, in order, taken in turn from each concept and from the windows that show none."""
    order = np.random.default_rng(seed).permutation(y.shape[1])
    shown = np.vstack([y > 0, (y <= 0).all(0)])[:, order]
    turn = np.where(shown, shown.cumsum(1), np.inf).min(0)
    return np.sort(order[np.argsort(turn, kind="stable")[:most]])


def _mixed_kernel(distances: np.ndarray, priors: np.ndarray, gamma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The padded kernel, and each channel's weight in it."""
    weights = (priors / priors.sum()).astype(np.float32)
    kernel = np.tensordot(weights, np.exp(-gamma[:, None, None] * distances**2), 1)
    return pad(kernel, 2), weights[:, None, None]


def _fit_svms(kernel: np.ndarray, y: np.ndarray, settings: Settings) -> ops.Svms:
    options = vars(settings.svm) | {"c": _COST}
    return jax.device_get(svms_over_devices(ops.fit_svm, {"y": 0}, 1, kernels=kernel[None], y=pad(y), **options))


def fit_detectors(distances: np.ndarray, priors: np.ndarray, windows: Windows, settings: Settings) -> Detectors:
    """The classifier has `(FOLDS + 1) * concepts` outputs: those that each fold was kept from, then the final ones.

    The channels are weighed by their `priors` alone: folds cannot learn which carry over to new people and places
    when the annotated videos share those.
    """
    concepts, n = windows.y.shape
    gamma = (0.5 / np.maximum(np.mean(distances**2, axis=(1, 2)), 1e-30)).astype(np.float32)
    kernel, weights = _mixed_kernel(distances, priors, gamma)
    held_out = np.arange(FOLDS + 1)[:, None, None] == windows.fold

    def fit(y: np.ndarray) -> tuple[ops.Svms, np.ndarray]:
        svms = _fit_svms(kernel, np.where(held_out, 0, y).reshape(-1, n), settings)
        return svms, (svms.decision[0, :, :n].reshape(-1, concepts, n) * held_out).sum(0)

    y = windows.y
    svms, unseen = fit(y)
    if windows.untimed.any():
        y = _likelier_half(windows, unseen)
        svms, unseen = fit(y)
    # A fold that holds all of a concept's windows says nothing of that concept's detector.
    taught = np.where(held_out, 0, y).max(-1)[windows.fold].T > 0
    # One sigmoid serves all concepts: a few videos each would make their scores differ in scale by chance.
    slope, offset, _ = jax.device_get(quickly_compiled(ops.fit_sigmoid)(pad(unseen.ravel()), pad((y * taught).ravel())))
    slope = max(float(slope), 0.1)
    layout = np.arange(len(gamma), dtype=np.int32), np.zeros(len(gamma), np.int32), gamma
    classifier = Classifier(*layout, slope * weights * svms.coef[:, :, :n], slope * svms.bias[0] + offset, "sigmoid")
    return Detectors(classifier, y, (slope, float(offset)), svm_warnings("concept detectors", svms.converged))


def final(detectors: Detectors) -> Classifier:
    """The detectors that saw every fold."""
    classifier, count = detectors.classifier, len(detectors.y)
    return replace(classifier, coef=classifier.coef[:, -count:], bias=classifier.bias[-count:])


def guess_labels(outputs: np.ndarray, recovered: np.ndarray, exclusive: bool) -> np.ndarray:
    """`Windows.y` for a video without annotation. Recovery tells which concepts it has, and the detectors when.

    Shapes: log-odds [windows, concepts], [concepts] -> [concepts, windows].
    """
    presence = recovered.clip(0) + _FAINT
    odds = _smoothed(outputs) + _TRUST * np.log(presence / presence.max())
    chances = (softmax(odds, -1) if exclusive else expit(odds)).T
    return np.select([chances > _FOR, chances < _AGAINST], [1, -1], 0).astype(np.float32)


def relearn(
    first: Detectors, distances: np.ndarray, priors: np.ndarray, guesses: np.ndarray, settings: Settings
) -> Detectors:
    """The mean of the first detectors and of new ones, which learn from guessed windows too. Those come last."""
    old, y = final(first), np.hstack([first.y, guesses])
    kernel, weights = _mixed_kernel(distances, priors, old.gamma)
    svms = _fit_svms(kernel, y, settings)
    slope, offset = first.sigmoid
    coef = slope * weights * svms.coef[:, :, : y.shape[1]]
    coef[:, :, : first.y.shape[1]] += old.coef
    mean = replace(old, coef=coef / 2, bias=(old.bias + slope * svms.bias[0] + offset) / 2)
    return Detectors(mean, y, first.sigmoid, first.warnings + svm_warnings("relearned detectors", svms.converged))


def _likelier_half(windows: Windows, scores: np.ndarray) -> np.ndarray:
    """Where a concept has no times, keeps as positives only the half of the video's windows that score higher."""
    y = windows.y.copy()
    for video in np.unique(windows.video):
        own = windows.video == video
        lower = scores[:, own] < np.median(scores[:, own], axis=1, keepdims=True)
        y[:, own] = np.where(windows.untimed[:, own] & lower, 0, y[:, own])
    return y


def _smoothed(outputs: np.ndarray) -> np.ndarray:
    """Each window is averaged with its neighbours, so that one stray window decides nothing."""
    edged = np.pad(outputs, ((1, 1), (0, 0)), mode="edge")
    return (edged[:-2] + edged[1:-1] + edged[2:]) / 3


def window_chances(outputs: np.ndarray, link: str, count: int) -> np.ndarray:
    """[windows, count]."""
    return as_chances(class_scores(_smoothed(outputs), link, count)[:, :-1], link).astype(np.float32)
