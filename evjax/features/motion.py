"""Dense motion features: HOG, HOF, MBH and dynamics, on the space-time cuboids where most moves."""

from collections import deque

import cv2
import numpy as np

from evjax.config.settings import Motion
from evjax.features.exposure import Exposure
from evjax.features.flow import FLOW_STEP, Flow, without_camera
from evjax.features.histograms import (
    MIRRORED_HOF,
    MIRRORED_HOG,
    MIRRORED_MBH,
    as_bytes,
    block_means,
    cell_means,
    crop_to_cells,
    hof,
    hog,
    mbh,
    mirror,
    root_normalised,
)
from evjax.io.video import View
from evjax.records import Descriptors

_CELL = 8  # Pixels; also the step between cuboids.
_BLOCK_SIDES = (1, 2)  # In cells. A cuboid is 2 x 2 blocks in each of its slabs.
_SLAB_FRAMES, _SLABS = 2, 3
_MOVING = 0.1  # Mean flow, in pixels a frame, under which a cuboid is left out.
_HOG, _HOF, _MBH, _SPEED, _JERK = slice(0, 8), slice(8, 17), slice(17, 33), 33, 34  # Planes of a cell.
_RIGHTWARDS = np.array([1, 1, 0, -1, -1, -1, 0, 1, 0], np.float32)  # By bin of HOF.


class MotionExtractor:
    def __init__(self, settings: Motion) -> None:
        self.view = View(settings.rate, settings.height)
        self._density = settings.density
        self._exposure, self._flow = Exposure(), Flow()
        self._previous_flow: np.ndarray | None = None
        self._frames = 0
        self._cells: list[np.ndarray] = []
        self._slabs: deque[list[np.ndarray]] = deque(maxlen=_SLABS)  # Each has a grid of blocks for each side.

    def push(self, frame: np.ndarray) -> Descriptors | None:
        self._frames += 1
        self._frame = self._exposure(crop_to_cells(frame, _CELL))
        if (flow := self._flow.push(self._frame)) is None:
            return None
        self._cells.append(self._cell_planes(flow))
        if len(self._cells) < _SLAB_FRAMES:
            return None
        self._close_slab()
        return self._describe() if len(self._slabs) == _SLABS else None

    def finish(self) -> Descriptors | None:
        """A clip shorter than a cuboid is stretched to fill one."""
        if len(self._slabs) == _SLABS:
            return None
        if self._frames == 1:
            self._cells.append(
                self._cell_planes(np.zeros((2, *self._frame[::FLOW_STEP, ::FLOW_STEP].shape), np.float32))
            )
        if self._cells:
            self._close_slab()
        self._slabs.extend([self._slabs[-1]] * (_SLABS - len(self._slabs)))
        return self._describe()

    def _cell_planes(self, flow: np.ndarray) -> np.ndarray:
        flow, cell = without_camera(flow), _CELL // FLOW_STEP
        change = flow - (flow if self._previous_flow is None else self._previous_flow)
        self._previous_flow = flow
        strengths = cell_means(np.array([cv2.magnitude(*flow), cv2.magnitude(*change)]), cell)
        return np.concatenate([hof(flow, cell), mbh(flow, cell), strengths])

    def _close_slab(self) -> None:
        # Appearance changes little within a slab, so its last frame stands for it.
        planes = np.concatenate([hog(self._frame, _CELL), sum(self._cells[1:], self._cells[0]) / len(self._cells)])
        cells = np.ascontiguousarray(planes.transpose(1, 2, 0))
        self._cells.clear()
        self._slabs.append([block_means(cells, side) for side in _BLOCK_SIDES])

    def _describe(self) -> Descriptors:
        chosen = [self._cuboids(np.stack(grids), side) for side, *grids in zip(_BLOCK_SIDES, *self._slabs, strict=True)]
        blocks, places = (np.concatenate(each) for each in zip(*chosen, strict=True))
        # Normalised histograms forget how strong and how abrupt the motion was; the dynamics keep it.
        strengths = np.concatenate([blocks[..., _SPEED], blocks[..., _JERK], blocks[..., _MBH].sum(-1)], axis=1)
        # Mirroring what goes left makes an action look the same whichever way it faces. The heading keeps the way.
        heading = np.einsum("nbp->np", blocks[..., _HOF])
        goes_left = heading @ _RIGHTWARDS < 0
        parts = {
            "hog": mirror(root_normalised(blocks[..., _HOG]), goes_left, MIRRORED_HOG),
            "hof": mirror(root_normalised(blocks[..., _HOF]), goes_left, MIRRORED_HOF),
            "mbh": mirror(root_normalised(blocks[..., _MBH]), goes_left, MIRRORED_MBH),
            "dynamics": mirror(as_bytes(40 * np.log(1 + 10 * strengths)), goes_left, np.zeros(1, int)),
            "heading": root_normalised(heading),
        }
        middle = max(self._frames - _SLABS * _SLAB_FRAMES / 2 - 0.5, self._frames / 2) / self.view.rate
        return Descriptors(np.insert(places, 0, middle, axis=1), parts)

    def _cuboids(self, grids: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The blocks [n, 12, planes] of the cuboids where most moves, and their centres [n, 2]."""
        _, rows, columns, planes = grids.shape
        speed = block_means(grids[..., _SPEED].mean(0), 2, step=side)
        fastest = np.argsort(-speed, axis=None)[: self._density]
        y, x = np.unravel_index(fastest[speed.flat[fastest] > _MOVING], speed.shape)
        offsets = np.arange(grids[..., 0].size).reshape(grids.shape[:3])[:, : side + 1 : side, : side + 1 : side]
        blocks = grids.reshape(-1, planes).take((y * columns + x)[:, None] + offsets.ravel(), axis=0)
        return blocks, np.stack(
            [(y + side) / (rows + side - 1), (x + side) / (columns + side - 1)], 1, dtype=np.float32
        )
