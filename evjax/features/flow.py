"""Optical flow, and the camera's part in it."""

import cv2
import numpy as np


class Flow:
    """Dense inverse search (Kroeger et al. 2016) from each frame to the next."""

    def __init__(self) -> None:
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(1)
        self._previous: np.ndarray | None = None

    def push(self, frame: np.ndarray) -> np.ndarray | None:
        """The flow [H, W, 2] in pixels (x, y) that leads to this grey frame, or None for the first."""
        previous, self._previous = self._previous, frame
        return None if previous is None else self._search.calc(previous, frame, None)  # type: ignore[call-overload]


def without_camera(flow: np.ndarray) -> np.ndarray:
    """Takes out the median flow, which is the camera's pan while the background fills most of the frame."""
    samples = flow[1::3, 1::3].reshape(-1, 2)
    middle = len(samples) // 2
    return cv2.subtract(flow, (*np.partition(samples, middle, axis=0)[middle].tolist(), 0, 0))  # type: ignore[call-overload]
