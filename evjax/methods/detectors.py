"""Concept detectors: calibrated SVMs on the windows of annotated videos."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from evjax import ops
from evjax.config.settings import Settings
from evjax.methods.padding import pad
from evjax.methods.results import svm_warnings
from evjax.methods.scoring import as_chances, event_scores
from evjax.records import Classifier, Mention

FOLDS = 5
_COVERED = 0.6  # The share of a window, or of a shorter mention, at which the window shows the concept.
_TOUCHED = 0.2  # Between the two it is used neither for nor against.
_COST = 10.0
# Motion boundaries carry over best to new people and places. Folds cannot learn that when annotated videos share those.
_BOUNDARY_WEIGHT = 3.0


class Windows(NamedTuple):
    """What is known of some windows."""

    y: np.ndarray  # [concepts, n] of +-1, or 0 for unsure.
    untimed: np.ndarray  # [concepts, n] bool: the video shows the concept, at some time.
    video: np.ndarray  # [n] int.
    fold: np.ndarray  # [n] int.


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


def fit_detectors(
    distances: np.ndarray, channels: Sequence[str], windows: Windows, settings: Settings
) -> tuple[Classifier, tuple[str, ...]]:
    """Detectors whose outputs are log-odds, and warnings.

    The classifier has `(FOLDS + 1) * concepts` outputs: those that each fold was kept from, and then the final ones.
    """
    concepts, n = windows.y.shape
    weights = np.array([_BOUNDARY_WEIGHT if ".mbh/" in channel else 1 for channel in channels], np.float32)
    weights /= weights.sum()
    gamma = 0.5 / np.maximum(np.mean(distances**2, axis=(1, 2)), 1e-30)
    kernel = pad(np.tensordot(weights, np.exp(-gamma[:, None, None] * distances**2), 1), 2)
    held_out = np.arange(FOLDS + 1)[:, None, None] == windows.fold

    def fit(y: np.ndarray) -> tuple[ops.Svms, np.ndarray]:
        labels, svm = np.where(held_out, 0, y).reshape(-1, n), settings.svm
        svms = jax.device_get(ops.fit_svm(kernel[None], pad(labels), _COST, tol=svm.tol, max_steps=svm.max_steps))
        return svms, (svms.decision[0, :, :n].reshape(-1, concepts, n) * held_out).sum(0)

    y = windows.y
    svms, unseen = fit(y)
    if windows.untimed.any():
        y = _likelier_half(windows, unseen)
        svms, unseen = fit(y)
    # A fold that holds all of a concept's windows says nothing of that concept's detector.
    taught = np.where(held_out, 0, y).max(-1)[windows.fold].T > 0
    # One sigmoid serves all concepts: a few videos each would make their scores differ in scale by chance.
    slope, offset, _ = jax.device_get(ops.fit_sigmoid(pad(unseen.ravel()), pad((y * taught).ravel())))
    slope = max(float(slope), 0.1)
    coef = slope * weights[:, None, None] * svms.coef[:, :, :n]
    layout = np.arange(len(gamma), dtype=np.int32), np.zeros(len(gamma), np.int32), gamma.astype(np.float32)
    classifier = Classifier(*layout, coef, slope * svms.bias[0] + offset, "sigmoid")
    return classifier, svm_warnings("concept detectors", svms.converged)


def _likelier_half(windows: Windows, scores: np.ndarray) -> np.ndarray:
    """Where a concept has no times, keeps as positives only the half of the video's windows that score higher."""
    y = windows.y.copy()
    for video in np.unique(windows.video):
        own = windows.video == video
        lower = scores[:, own] < np.median(scores[:, own], axis=1, keepdims=True)
        y[:, own] = np.where(windows.untimed[:, own] & lower, 0, y[:, own])
    return y


def window_chances(outputs: np.ndarray, link: str, count: int) -> np.ndarray:
    """[windows, count]. Each window is averaged with its neighbours, so that one stray window decides nothing."""
    edged = np.pad(outputs, ((1, 1), (0, 0)), mode="edge")
    return as_chances(event_scores((edged[:-2] + edged[1:-1] + edged[2:]) / 3, link, count), link).astype(np.float32)
