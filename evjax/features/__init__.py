"""Frames to local descriptors with space-time positions, and descriptors to encodings.

Extractors run in worker processes and do not import JAX. `evjax.features.encoders` does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from evjax.features.frames import FrameExtractor
from evjax.features.motion import MotionExtractor
from evjax.features.sift import SiftExtractor
from evjax.features.stip import StipExtractor
from evjax.features.trajectories import TrajectoryExtractor
from evjax.io.video import View
from evjax.records import Descriptors


class Extractor(Protocol):
    """Turns one clip's frames into descriptors, in time order, holding only a few frames at once."""

    view: View

    def push(self, frame: np.ndarray) -> Descriptors | None:
        """Takes the next frame."""

    def finish(self) -> Descriptors | None:
        """Ends the clip. By now the extractor has returned descriptors at least once, if only an empty set."""


class Feature(NamedTuple):
    extractor: Callable[[Any], Extractor]  # Takes the section of the settings that has the feature's name.
    version: int  # Part of the cache key: raise it with any change to the descriptors.
    cached_as: str = ""  # Shared by features whose descriptors are the same.


FEATURES = {
    "motion": Feature(MotionExtractor, version=2),
    "sift": Feature(SiftExtractor, version=1),
    "stip": Feature(StipExtractor, version=1),
    "trajectories": Feature(TrajectoryExtractor, version=2),
    "dinov2": Feature(FrameExtractor, version=1, cached_as="frames"),
    "siglip": Feature(FrameExtractor, version=1, cached_as="frames"),
}
