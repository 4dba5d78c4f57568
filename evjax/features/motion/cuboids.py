"""Dense motion features: HOG, HOF, MBH and dynamics, on the space-time cuboids where most moves."""

import itertools
from collections import deque
from typing import ClassVar

import numpy as np

from evjax.config.settings import Motion
from evjax.features.local import LocalFeature
from evjax.features.motion.exposure import Exposure
from evjax.features.motion.flow import FLOW_STEP, Flow, without_camera
from evjax.features.motion.histograms import (
    MIRRORED_HOF,
    MIRRORED_HOG,
    MIRRORED_MBH,
    as_bytes,
    block_means,
    cell_means,
    crop_to_cells,
    hof,
    hog,
    magnitude,
    mbh,
    mirror,
    root_normalised,
)
from evjax.io.video import View
from evjax.records import Descriptors

_CELL = 8  # Pixels; also the step between cuboids.
_BLOCK_SIDES = (1, 2)  # In cells. A cuboid is 2 x 2 blocks in each of its slabs.
_SLAB_FRAMES, _SLABS = 2, 3
_RUN = 48  # Frames that go through each step together, so that the step's code and data stay in the CPU's cache.
_MOVING = 0.1  # Mean flow, in pixels a frame, under which a cuboid is left out.
_HOG, _HOF, _MBH, _SPEED, _JERK = slice(0, 8), slice(8, 17), slice(17, 33), 33, 34  # Planes of a cell.
_HOG_TOTAL, _HOF_TOTAL, _MBH_TOTAL, _PLANES = 35, 36, 37, 38  # Three more hold the sum of each histogram.
_WITH_TOTALS = np.column_stack([np.eye(35), *(np.eye(35)[bins].sum(0) for bins in (_HOG, _HOF, _MBH))]).astype(
    np.float32
)
_ONE_BIN = np.zeros(1, int)
_RIGHTWARDS = np.array([1, 1, 0, -1, -1, -1, 0, 1, 0], np.float32)  # By bin of HOF.


def _joined(pieces: list[Descriptors]) -> Descriptors | None:
    return Descriptors.join(pieces) if pieces else None


class MotionFeature(LocalFeature):
    settings: Motion
    # Motion boundaries carry over best to new people and places. Heading matters only where direction defines an event.
    prior_weights: ClassVar = {"mbh": 1.6, "hof": 1.0, "dynamics": 0.8, "hog": 0.6, "heading": 0.1}
    version = 2

    def extractor(self) -> "MotionExtractor":
        return MotionExtractor(self.settings)


class MotionExtractor:
    def __init__(self, settings: Motion) -> None:
        self.view = View(settings.rate, settings.height)
        self._density = settings.density
        self._exposure, self._flow = Exposure(), Flow()
        self._previous_flow: np.ndarray | None = None
        self._frames = 0
        self._waiting: list[np.ndarray] = []
        self._cells: list[np.ndarray] = []
        self._slabs: deque[np.ndarray] = deque(maxlen=_SLABS)  # Each is [blocks, planes].

    def push(self, frame: np.ndarray) -> Descriptors | None:
        self._waiting.append(frame)
        return _joined(self._catch_up()) if len(self._waiting) == _RUN else None

    def finish(self) -> Descriptors | None:
        """A clip shorter than a cuboid is stretched to fill one."""
        described = self._catch_up()
        if len(self._slabs) == _SLABS:
            return _joined(described)
        if self._frames == 1:
            still = np.zeros((2, *self._frame[::FLOW_STEP, ::FLOW_STEP].shape), np.float32)
            self._cells.append(self._cell_planes(still))
        if self._cells:
            self._close_slab()
        self._slabs.extend([self._slabs[-1]] * (_SLABS - len(self._slabs)))
        return self._describe()

    def _catch_up(self) -> list[Descriptors]:
        frames = [self._exposure(crop_to_cells(frame, _CELL)) for frame in self._waiting]
        flows = list(map(self._flow.push, frames))
        planes = [None if flow is None else self._cell_planes(flow) for flow in flows]
        self._waiting, described = [], []
        for frame, cells in zip(frames, planes, strict=True):
            self._frame, self._frames = frame, self._frames + 1
            if cells is not None:
                self._cells.append(cells)
            if len(self._cells) == _SLAB_FRAMES:
                self._close_slab()
                if len(self._slabs) == _SLABS:
                    described.append(self._describe())
        return described

    def _cell_planes(self, flow: np.ndarray) -> np.ndarray:
        flow, cell = without_camera(flow), _CELL // FLOW_STEP
        change = flow - (flow if self._previous_flow is None else self._previous_flow)
        self._previous_flow = flow
        strengths = cell_means(np.array([magnitude(*flow), magnitude(*change)]), cell)
        return np.concatenate([hof(flow, cell), mbh(flow, cell), strengths])

    def _close_slab(self) -> None:
        # Appearance changes little within a slab, so its last frame stands for it.
        planes = np.concatenate([hog(self._frame, _CELL), sum(self._cells[1:], self._cells[0]) / len(self._cells)])
        self._cells.clear()
        if not self._slabs:
            self._grid = _Grid(*planes.shape[1:])
        cells = planes.transpose(1, 2, 0) @ _WITH_TOTALS
        self._slabs.append(np.concatenate([block_means(cells, side).reshape(-1, _PLANES) for side in _BLOCK_SIDES]))

    def _describe(self) -> Descriptors:
        chosen = self._grid.fastest(np.mean([slab[:, _SPEED] for slab in self._slabs], 0), self._density)
        corners = self._grid.corners[chosen]
        blocks = np.concatenate([slab.take(corners, axis=0) for slab in self._slabs], axis=1)  # [n, 12, planes]
        totals = np.ones(blocks.shape[1], np.float32) @ blocks
        # Normalised histograms forget how strong and how abrupt the motion was; the dynamics keep it.
        strengths = np.concatenate([blocks[..., _SPEED], blocks[..., _JERK], blocks[..., _MBH_TOTAL]], axis=1)
        # Mirroring what goes left makes an action look the same whichever way it faces. The heading keeps the way.
        heading = totals[:, _HOF]
        goes_left = heading @ _RIGHTWARDS < 0
        parts = {
            "hog": mirror(root_normalised(blocks[..., _HOG], totals[:, _HOG_TOTAL]), goes_left, MIRRORED_HOG),
            "hof": mirror(root_normalised(blocks[..., _HOF], totals[:, _HOF_TOTAL]), goes_left, MIRRORED_HOF),
            "mbh": mirror(root_normalised(blocks[..., _MBH], totals[:, _MBH_TOTAL]), goes_left, MIRRORED_MBH),
            "dynamics": mirror(as_bytes(40 * np.log(1 + 10 * strengths)), goes_left, _ONE_BIN),
            "heading": root_normalised(heading),
        }
        positions = self._grid.positions[chosen]
        positions[:, 0] = max(self._frames - _SLABS * _SLAB_FRAMES / 2 - 0.5, self._frames / 2) / self.view.rate
        return Descriptors(positions, parts)


class _Grid:
    """Every cuboid of a frame of cells. Blocks are numbered through each side in turn, row by row."""

    def __init__(self, rows: int, columns: int) -> None:
        corners, positions, first = [], [], 0
        for side in _BLOCK_SIDES:
            y, x = np.indices((rows - 2 * side + 1, columns - 2 * side + 1)).reshape(2, -1)
            width = columns - side + 1
            corners.append(first + (y * width + x)[:, None] + side * np.array([0, 1, width, width + 1]))
            positions.append(np.stack([0 * y, (y + side) / rows, (x + side) / columns], 1, dtype=np.float32))
            first += (rows - side + 1) * width
        self.corners, self.positions = np.concatenate(corners), np.concatenate(positions)
        self._sizes = list(itertools.pairwise(np.cumsum([0, *map(len, corners)])))

    def fastest(self, speeds: np.ndarray, count: int) -> np.ndarray:
        """From each block's speed, up to `count` moving cuboids of each size."""
        speeds = speeds[self.corners] @ np.full(4, 0.25, np.float32)
        chosen = np.concatenate([first + np.argsort(-speeds[first:last])[:count] for first, last in self._sizes])
        return chosen[speeds[chosen] > _MOVING]
