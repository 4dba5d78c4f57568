"""Brightens dark footage, in which flow would otherwise drown in rounding and noise."""

import cv2
import numpy as np

_WHITE = 200.0  # Where the brightest hundredth of a dark picture is brought to.
_LEAST_GAIN, _MOST_GAIN = 2.0, 12.0
_LATCHED_GAIN = 1.5
_MEMORY = 0.98  # A frame's share of the last frame's level. The gain falls at once, but rises slowly.


class Exposure:
    """With `latches`, brightening that has begun goes on in somewhat more light, and so cannot flicker on and off."""

    def __init__(self, latches: bool = False) -> None:
        self._level, self._least_gain, self._latches = 0.0, _LEAST_GAIN, latches

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        samples = frame[::4, ::4].ravel()
        rank = len(samples) * 99 // 100
        self._level = max(float(np.partition(samples, rank)[rank]), _MEMORY * self._level, _WHITE / _MOST_GAIN)
        gain = _WHITE / self._level
        is_bright = gain < self._least_gain
        self._least_gain = _LATCHED_GAIN if self._latches and not is_bright else _LEAST_GAIN
        if is_bright:
            return frame
        # The gain raises the noise too, so the picture is smoothed in step with it.
        return cv2.convertScaleAbs(cv2.GaussianBlur(frame * np.float32(gain), (0, 0), min(gain / 5, 1)))
