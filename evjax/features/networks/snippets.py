"""Cuts a video into snippets, which are the stretches of four frames that a video network embeds."""

import numpy as np

from evjax.features.networks.keyframes import RATE

FRAMES = 4  # In a snippet. Eight cost twice as much, and score about the same.
# Seconds. Having few lengths lets different jobs share their embeddings. A longer snippet would often straddle an
# event's edge, and mix it with what comes before or after.
_LENGTHS = np.array([1.0, 2.0])
_LONGEST_WHOLE = 16.0  # Seconds in a clip that is still one snippet.
_SLIVER = 1e-3  # Seconds of overlap that are only rounding.


def covering_snippets(start: float, end: float, duration: float) -> tuple[np.ndarray, np.ndarray]:
    """The spans [n, 2] of the snippets that a window overlaps, and the share [n] of the window in each.

    A short clip, taken whole, is one snippet. Otherwise the snippets tile the video, at the length nearest the
    window's.

    >>> [each.tolist() for each in covering_snippets(1.5, 3.5, duration=60)]
    [[[0.0, 2.0], [2.0, 4.0]], [0.25, 0.75]]
    """
    if start <= 0 and duration - _SLIVER <= end and duration <= _LONGEST_WHOLE:
        return np.array([[0, duration]]), np.ones(1)
    length = _LENGTHS[np.abs(np.log(_LENGTHS / max(end - start, _SLIVER))).argmin()]
    first = (start + _SLIVER) // length
    starts = length * np.arange(first, max((end - _SLIVER) // length, first) + 1)
    overlaps = np.maximum(np.minimum(starts + length, end) - np.maximum(starts, start), _SLIVER)
    return np.column_stack([starts, np.minimum(starts + length, duration)]), overlaps / overlaps.sum()


def keyframes_of(snippets: np.ndarray, times: np.ndarray) -> np.ndarray:
    """[n, FRAMES]: the keyframe on show at the middle of each quarter of each snippet. `times` are the keyframes'."""
    moments = snippets[:, :1] + np.diff(snippets) * (np.arange(FRAMES) + 0.5) / FRAMES
    return np.maximum(np.searchsorted(times, moments + 0.5 / RATE) - 1, 0)
