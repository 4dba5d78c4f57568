"""Precision-recall curves, and how far their mean area could move on other videos of the same kind."""

import numpy as np

_DRAWS = 200
_POINTS = 100  # Most that a curve keeps.


def _precisions(scores: np.ndarray, shown: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For weights [videos, draws]: the precision at each video that shows the event, best first, and its weight."""
    order = np.argsort(-scores, kind="stable")
    ranked, hits = -scores[order], np.flatnonzero(shown[order])
    last = np.searchsorted(ranked, ranked[hits], side="right") - 1  # Tied videos are retrieved together.
    own = weights[order[hits]]
    return own.cumsum(0)[np.searchsorted(hits, last, side="right") - 1] / weights[order].cumsum(0)[last], own


def precision_recall(scores: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """[points, 2] of recall and precision.

    >>> precision_recall(np.array([4, 3, 2, 1]), np.array([True, False, False, True])).tolist()
    [[0.5, 1.0], [1.0, 0.5]]
    """
    precision = _precisions(scores, shown, np.ones((len(scores), 1)))[0][:, 0]
    kept = np.unique(np.linspace(0, len(precision) - 1, _POINTS).round().astype(int))
    return np.column_stack([(kept + 1) / len(precision), precision[kept]])


def map_interval(scores: np.ndarray, shown: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The middle 95% of the MAP under Rubin's Bayesian bootstrap of whole groups, in which no event can drop out.

    Shapes: [videos, events], [events, videos] bool, [videos] int.
    """
    groups = groups if groups.any() else np.arange(len(groups))
    weights = np.random.default_rng(0).standard_exponential((groups.max() + 1, 1 + _DRAWS), np.float32)[groups]
    weights[:, 0] = 1  # The set as it is.
    curves = (_precisions(column, own, weights) for column, own in zip(scores.T, shown, strict=True) if own.any())
    maps = np.mean([np.average(precision, 0, own) for precision, own in curves], 0)
    # A video counts towards its own precision, so uneven weights raise the MAP. Centring the draws undoes that.
    low, high = (np.quantile(maps[1:], [0.025, 0.975]) + maps[0] - np.median(maps[1:])).clip(0, 1)
    return float(low), float(high)
