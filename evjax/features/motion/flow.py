"""Optical flow, and the camera's part in it."""

import cv2
import numpy as np

FLOW_STEP = 2  # Pixels between flow vectors. Finer flow takes three times as long, and gains under a point of MAP.


def dense_inverse_search() -> cv2.DISOpticalFlow:
    """The optical flow of Kroeger et al. (2016), at the full size of the pictures that it is given."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    search.setGradientDescentIterations(8)
    return search


class Flow:
    """The optical flow from each frame to the next."""

    def __init__(self) -> None:
        self._search = dense_inverse_search()
        self._previous: np.ndarray | None = None

    def push(self, frame: np.ndarray) -> np.ndarray | None:
        """The flow that leads to this grey frame, or None for the first: [2, H / 2, W / 2], in pixels of x and y."""
        small = cv2.resize(frame, None, fx=1 / FLOW_STEP, fy=1 / FLOW_STEP, interpolation=cv2.INTER_AREA)
        previous, self._previous = self._previous, small
        if previous is None:
            return None
        flow = self._search.calc(previous, small, None)  # type: ignore[call-overload]
        return np.multiply(flow.transpose(2, 0, 1), FLOW_STEP, order="C")


def without_camera(flow: np.ndarray) -> np.ndarray:
    """Takes out the median flow, which is the camera's pan while the background fills most of the frame."""
    samples = flow[:, 1::3, 1::3].reshape(2, -1)
    middle = samples.shape[1] // 2
    return flow - np.partition(samples, middle)[:, middle, None, None]
