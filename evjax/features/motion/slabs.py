"""Two ways to turn the few frames of a slab into planes of cells: HOG, then HOF, MBH, speed and jerk."""

from collections.abc import Sequence

import cv2
import numpy as np

from evjax.features.motion.flow import FLOW_STEP
from evjax.features.motion.histograms import cell_means, flow_planes, hof, hog, magnitude, mbh


class PlainSlabs:
    """Averages the histograms of each frame's flow. Models saved without `motion.robust` depend on its every bit."""

    def __init__(self, cell: int) -> None:
        self._cell = cell
        self._previous: np.ndarray | None = None

    def appearance(self, frame: np.ndarray) -> np.ndarray:
        return hog(frame, self._cell)

    def motion(self, flows: Sequence[np.ndarray]) -> np.ndarray:
        planes = [self._planes(flow) for flow in flows]
        return sum(planes[1:], planes[0]) / len(planes)

    def _planes(self, flow: np.ndarray) -> np.ndarray:
        cell, change = self._cell // FLOW_STEP, flow - (flow if self._previous is None else self._previous)
        self._previous = flow
        strengths = cell_means(np.array([magnitude(*flow), magnitude(*change)]), cell)
        return np.concatenate([hof(flow, cell), mbh(flow, cell), strengths])


class SmoothSlabs:
    """Takes histograms of the mean flow and of a smoothed frame, so they hold no detail that poor footage lacks.

    The mean includes the last flow of the slab before. At the default rate it then spans a quarter of a second, which
    is about one step of a surveillance camera.
    """

    def __init__(self, cell: int) -> None:
        self._cell = cell
        self._last_flow: np.ndarray | None = None
        self._last_mean: np.ndarray | None = None

    def appearance(self, frame: np.ndarray) -> np.ndarray:
        return hog(cv2.GaussianBlur(frame.astype(np.float32), (5, 5), 1), self._cell)

    def motion(self, flows: Sequence[np.ndarray]) -> np.ndarray:
        mean = sum(flows, flows[0] if self._last_flow is None else self._last_flow) / (len(flows) + 1)
        previous = mean if self._last_mean is None else self._last_mean
        self._last_flow, self._last_mean = flows[-1], mean
        return flow_planes(mean, previous, self._cell // FLOW_STEP)
