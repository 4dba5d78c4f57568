"""Colour and texture, for events in which little moves. It needs no download."""

import cv2
import numpy as np

from evjax.config.settings import Appearance
from evjax.features.local import LocalFeature
from evjax.features.motion.histograms import MIRRORED_HOG, hog, root_normalised
from evjax.io.video import View
from evjax.records import Descriptors

_SIDE, _CELL, _BANDS = 64, 16, 3  # Pixels of the squashed frame and of a cell, and bands of colour from top to bottom.
_HSV_BINS, _HSV_RANGES = [8, 3, 3], [0, 180, 0, 256, 0, 256]
_BLANK = 2.0  # The standard deviation, in grey levels, under which a frame shows nothing.


class AppearanceFeature(LocalFeature):
    settings: Appearance

    def extractor(self) -> "AppearanceExtractor":
        return AppearanceExtractor(self.settings)


class AppearanceExtractor:
    def __init__(self, settings: Appearance) -> None:
        self.view = View(settings.rate, _SIDE, color=True)
        self._frames = 0

    def push(self, frame: np.ndarray) -> Descriptors:
        """One descriptor for the whole frame, or none if it is blank."""
        position = np.array([[self._frames / self.view.rate, 0.5, 0.5]], np.float32)
        self._frames += 1
        frame = cv2.resize(frame, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        grey, bands = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.cvtColor(frame, cv2.COLOR_RGB2HSV)
        colours = [
            cv2.calcHist([band], [0, 1, 2], None, _HSV_BINS, _HSV_RANGES) for band in np.array_split(bands, _BANDS)
        ]
        edges = hog(grey, _CELL)
        edges += edges[MIRRORED_HOG, :, ::-1]  # A scene and its mirror image are alike.
        parts = {"colour": root_normalised(np.array([colours])), "texture": root_normalised(edges[None])}
        return Descriptors(position, parts)[: int(grey.std() >= _BLANK)]

    def finish(self) -> None:
        """Nothing is held back."""
