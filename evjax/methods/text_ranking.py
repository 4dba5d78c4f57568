"""Ranks the moments of a set of videos by how well they fit a text, with feedback from the best hits."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

_HITS, _WINDOWS_FOR_A_HIT = 8, 10  # The most hits that give feedback. A small set has fewer, as most would be wrong.
_FEEDBACK = 1.0  # The weight of the likeness to those hits, beside the text's own score.
_PLATEAU = 0.75  # A moment takes in neighbours that rise above the median by this share of its peak's rise.
_TOUCHING = 1e-3  # Seconds.


class Windows(NamedTuple):
    """The windows of all the videos. Those of one clip are together, in time order."""

    files: np.ndarray  # [windows] int: the same for clips that are spans of one file.
    clips: np.ndarray  # [windows] int
    spans: np.ndarray  # [windows, 2], in seconds from the start of the file.
    embeddings: np.ndarray  # [windows, d]


class RankedMoment(NamedTuple):
    peak: int  # Its best window.
    start: float
    end: float
    score: float


def rank_by_text(windows: Windows, text_weights: np.ndarray, count: int) -> list[RankedMoment]:
    """The `count` best moments, best first. A score is in standard deviations above the mean of all the windows.

    A text finds a few right moments more surely than it orders the rest, and those moments know what the event looks
    like in this footage. So a window's score adds its likeness to the best hits (Rocchio's pseudo-relevance feedback).
    """
    embeddings = windows.embeddings
    scores = _standardized(embeddings @ text_weights)
    if hits := best_moments(windows, scores, min(_HITS, len(scores) // _WINDOWS_FOR_A_HIT)):
        direction = embeddings[[hit.peak for hit in hits]].mean(0) - embeddings.mean(0)
        scores = _standardized(scores + _FEEDBACK * _standardized(embeddings @ direction))
    return best_moments(windows, scores, count)


def _standardized(scores: np.ndarray) -> np.ndarray:
    """Scores that differ only by rounding become zeros."""
    spread = scores.std()
    return (scores - scores.mean()) / spread if spread > 1e-5 * np.abs(scores).max() else np.zeros_like(scores)


def best_moments(windows: Windows, scores: np.ndarray, count: int) -> list[RankedMoment]:
    """Up to `count` moments that do not overlap. Each grows from a peak, so that a long scene is one result.

    >>> spans, zeros = np.array([[0.0, 4], [4, 8], [8, 12], [12, 16], [16, 20]]), np.zeros(5, int)
    >>> best_moments(Windows(zeros, zeros, spans, np.empty((5, 0))), np.array([0, 2, 1.9, -1, 0.1]), 2)
    [RankedMoment(peak=1, start=4.0, end=12.0, score=2.0), RankedMoment(peak=4, start=16.0, end=20.0, score=0.1)]
    """
    files, clips, spans, _ = windows
    moments, median = list[RankedMoment](), np.median(scores)
    by_file: dict[int, list[RankedMoment]] = defaultdict(list)

    def is_free(row: int) -> bool:
        start, end = spans[row]
        return all(end <= each.start + _TOUCHING or start >= each.end - _TOUCHING for each in by_file[files[row]])

    def edge(peak: int, step: int) -> int:
        """The last window of a peak's plateau in one direction."""
        row, least = peak, min(median + _PLATEAU * (scores[peak] - median), scores[peak])
        while 0 <= (beside := row + step) < len(scores) and clips[beside] == clips[peak]:
            has_gap = spans[max(row, beside), 0] > spans[min(row, beside), 1] + _TOUCHING
            if has_gap or scores[beside] < least or not is_free(beside):
                break
            row = beside
        return row

    for peak in np.argsort(-scores, kind="stable").tolist():
        if len(moments) >= count:
            break
        if is_free(peak):
            start, end = float(spans[edge(peak, -1), 0]), float(spans[edge(peak, 1), 1])
            moments.append(RankedMoment(peak, start, end, float(scores[peak])))
            by_file[files[peak]].append(moments[-1])
    return moments
