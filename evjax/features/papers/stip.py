"""HOG and HOF around space-time interest points (Laptev et al. 2008)."""

from collections import deque

import numpy as np

from evjax.config.settings import Stip
from evjax.features.local import LocalFeature
from evjax.features.motion.flow import FLOW_STEP, Flow
from evjax.features.motion.histograms import BINS, crop_to_cells, hof, hog, root_normalised
from evjax.features.papers.harris3d import TAUS, Harris3D, Points
from evjax.io.video import View
from evjax.records import Descriptors

MOST_POINTS = 48  # In one step from a frame to the next.
_TILE = 4  # Pixels. Cells are made of whole tiles.
_SPACE_EDGES = np.array([-9, -3, 3, 9])  # Of the 3 x 3 x 2 cells, in sigmas from the point.
_TIME_EDGES = np.array([-9, 0, 9])  # In taus.
_LOOKAHEAD = round(_TIME_EDGES[-1] * float(TAUS.max()))  # Steps.
_CELLS, _PLANES = 3 * 3 * 2, 2 * BINS + 1


class StipFeature(LocalFeature):
    settings: Stip
    version = 1

    def extractor(self) -> "StipExtractor":
        return StipExtractor(self.settings)


class StipExtractor:
    def __init__(self, settings: Stip) -> None:
        self.view = View(settings.rate, settings.height)
        self._flow = Flow()
        self._detector = Harris3D(MOST_POINTS)
        self._histograms = _IntegralVideo(span=2 * _LOOKAHEAD)
        self._waiting: deque[Points] = deque()  # By step, until the frames that their cells cover have come.
        self._step = 0  # The last one that was described.

    def push(self, frame: np.ndarray) -> Descriptors | None:
        frame = crop_to_cells(frame, _TILE)
        if (flow := self._flow.push(frame)) is not None:
            self._histograms.push(np.concatenate([hog(frame, _TILE), hof(flow, _TILE // FLOW_STEP)]))
        if (points := self._detector.push(frame)) is not None:
            self._waiting.append(points)
        return self._describe_next() if self._histograms.steps > self._step + _LOOKAHEAD else None

    def finish(self) -> Descriptors:
        self._waiting.extend(self._detector.finish())
        nothing = Descriptors(np.empty((0, 3), np.float32), {"hoghof": np.empty((0, _CELLS * _PLANES), np.uint8)})
        return Descriptors.join([nothing, *(self._describe_next() for _ in range(len(self._waiting)))])

    def _describe_next(self) -> Descriptors:
        points = self._waiting.popleft()
        self._step += 1
        reach = points.sigma[:, None] * _SPACE_EDGES / _TILE
        rows, columns = self._histograms.shape
        cells = self._histograms.cell_means(
            self._step + points.tau[:, None] * _TIME_EDGES,
            points.y[:, None] * rows + reach,
            points.x[:, None] * columns + reach,
        )
        hoghof = np.hstack([root_normalised(cells[..., :BINS]), root_normalised(cells[..., BINS:])])
        time = np.full_like(points.y, (self._step + 0.5) / self.view.rate)
        return Descriptors(np.stack([time, points.y, points.x], 1, dtype=np.float32), {"hoghof": hoghof})


class _IntegralVideo:
    """Running sums over time, rows and columns, which give the mean of any box within the last `span` steps."""

    def __init__(self, span: int) -> None:
        self.steps = 0
        self._slots = span + 1

    def push(self, planes: np.ndarray) -> None:
        """Takes one step's [planes, rows, columns]."""
        if not self.steps:
            count, rows, columns = planes.shape
            self.shape = rows, columns
            self._sums = np.zeros((self._slots, rows + 1, columns + 1, count))  # float64 stays sharp for days of video.
        earlier = self._sums[self.steps % self._slots, 1:, 1:]
        self.steps += 1
        self._sums[self.steps % self._slots, 1:, 1:] = earlier + planes.transpose(1, 2, 0).cumsum(0, float).cumsum(1)

    def cell_means(self, *edges: np.ndarray) -> np.ndarray:
        """Edges [n, cells + 1] in t, y and x -> [n, t, y, x, planes]. A cell counts only its part within the video."""
        t, y, x = (
            np.rint(each).clip(0, end).astype(int) for each, end in zip(edges, (self.steps, *self.shape), strict=True)
        )
        t, y, x = t[:, :, None, None], y[:, None, :, None], x[:, None, None, :]
        sums = np.diff(np.diff(np.diff(self._sums[t % self._slots, y, x], axis=1), axis=2), axis=3)
        sizes = np.diff(t, axis=1) * np.diff(y, axis=2) * np.diff(x, axis=3)
        return np.maximum(sums, 0) / np.maximum(sizes, 1)[..., None]  # Rounding can leave an empty bin below zero.
