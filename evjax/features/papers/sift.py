"""SIFT (Lowe 2004) on each sampled frame."""

import cv2
import numpy as np

from evjax.config.settings import Sift
from evjax.features.local import LocalFeature
from evjax.io.video import View
from evjax.records import Descriptors

MOST_KEYPOINTS = 500  # In one frame.
_DIM = 128


class SiftFeature(LocalFeature):
    settings: Sift
    version = 1

    def extractor(self) -> "SiftExtractor":
        return SiftExtractor(self.settings)


class SiftExtractor:
    def __init__(self, settings: Sift) -> None:
        self.view = View(settings.rate, settings.height)
        self._sift = cv2.SIFT.create(MOST_KEYPOINTS)
        self._frames = 0

    def push(self, frame: np.ndarray) -> Descriptors:
        """The frame's keypoints, strongest first."""
        time = self._frames / self.view.rate
        self._frames += 1
        keypoints, rows = self._sift.detectAndCompute(frame, None)
        if not keypoints:
            return Descriptors(np.empty((0, 3), np.float32), {"sift": np.empty((0, _DIM), np.uint8)})
        x, y, angle, response = np.array([(*point.pt, point.angle, point.response) for point in keypoints]).T
        # OpenCV promises no order, and passes its limit when responses tie.
        kept = np.lexsort((angle, x, y, -response))[:MOST_KEYPOINTS]
        height, width = frame.shape
        positions = np.stack([np.full_like(y, time), y / height, x / width], 1, dtype=np.float32)
        return Descriptors(positions, {"sift": rows.astype(np.uint8)})[kept]

    def finish(self) -> None:
        """Nothing is held back."""
