"""Takes a change of light out of a pair of frames, so that a fade or a jump in exposure is not mistaken for motion."""

import cv2
import numpy as np

_LEAST_SHIFT = 0.7  # Grey levels by which the mean or the contrast must move before a change of light is tried.
_MOST_LEFT = 0.8  # The share of the difference that may remain if the light was its cause.


def in_equal_light(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Two grey pictures with their histograms matched, or None if that removes little of their difference."""
    moments = zip(cv2.meanStdDev(first), cv2.meanStdDev(second), strict=True)
    if max(abs(before.item() - after.item()) for before, after in moments) < _LEAST_SHIFT:
        return None
    counts = [cv2.calcHist([image], [0], None, [256], [0, 256]).ravel() for image in (first, second)]
    # Tones that are crushed to black or white cannot be told apart again, so the richer picture is the one to change.
    if counts[0] @ counts[0] < counts[1] @ counts[1]:
        pair = cv2.LUT(first, _tone_curve(counts[0], counts[1])), second
    else:
        pair = first, cv2.LUT(second, _tone_curve(counts[1], counts[0]))
    return pair if cv2.norm(*pair, cv2.NORM_L1) < _MOST_LEFT * cv2.norm(first, second, cv2.NORM_L1) else None


def _tone_curve(counts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The table of grey levels that turns one histogram into another."""
    return np.searchsorted(wanted.cumsum(), counts.cumsum() - counts / 2).clip(0, 255).astype(np.uint8)
