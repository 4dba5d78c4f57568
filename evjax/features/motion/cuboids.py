"""Dense motion features: HOG, HOF, MBH and dynamics, on the space-time cuboids where most moves."""

import functools
import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import cv2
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
    crop_to_cells,
    mirror,
    root_normalised,
)
from evjax.features.motion.slabs import PlainSlabs, SmoothSlabs
from evjax.features.motion.steady_flow import Moment, SteadyFlow
from evjax.io.video import View
from evjax.records import Descriptors

_CELL = 8  # Pixels; also the step between cuboids.
_BLOCK_SIDES = (1, 2)  # In cells. A cuboid is 2 x 2 blocks in each of its slabs.
_SLAB_FRAMES, _SLABS = 2, 3
_NARROWEST = 64  # Pixels; optical flow needs this many.
# Frames go through each step in runs, so that its code stays in the CPU's cache: at most so many, of so many pixels.
_RUN, _RUN_PIXELS = 200, 4e6
_MOVING = 0.1  # Mean flow, in pixels a frame, under which a cuboid is left out.
_FEWEST = 3  # Cuboids overlap, so anything that moves is in several. Fewer at one moment are a speck of noise.
_HOG, _HOF, _MBH, _SPEED, _JERK = slice(0, 8), slice(8, 17), slice(17, 33), 33, 34  # Planes of a cell.
_HOG_TOTAL, _HOF_TOTAL, _MBH_TOTAL, _PLANES = 35, 36, 37, 38  # Three more hold the sum of each histogram.
_WITH_TOTALS = np.column_stack([np.eye(35), *(np.eye(35)[bins].sum(0) for bins in (_HOG, _HOF, _MBH))]).astype(
    np.float32
)
_DIMS = {"hog": 96, "hof": 108, "mbh": 192, "dynamics": 36, "heading": 9}
_ONE_BIN = np.zeros(1, int)
_RIGHTWARDS = np.array([1, 1, 0, -1, -1, -1, 0, 1, 0], np.float32)  # By bin of HOF.


def _joined(pieces: list[Descriptors]) -> Descriptors | None:
    return Descriptors.join(pieces) if pieces else None


class MotionFeature(LocalFeature):
    settings: Motion
    # Motion boundaries carry over best to new people and places. Heading matters only where direction defines an event.
    prior_weights: ClassVar = {"mbh": 1.6, "hof": 1.0, "dynamics": 0.8, "hog": 0.6, "heading": 0.04}
    version = 3

    def extractor(self) -> "MotionExtractor":
        return MotionExtractor(self.settings)


class MotionExtractor:
    """Describes the motion in one clip.

    Attributes:
        shown_at: When the picture of the next frame came on screen, in seconds. A caller who knows sets it before each
            `push`. Otherwise, each frame is taken to be from the moment at which it was sampled.
    """

    def __init__(self, settings: Motion) -> None:
        self.view = View(settings.rate, settings.height)
        self.shown_at: float | None = None
        self._density, self._is_robust = settings.density, settings.robust
        self._exposure = Exposure(latches=settings.robust)
        self._flow = SteadyFlow(settings.rate) if settings.robust else _PlainFlow()
        self._planes = SmoothSlabs(_CELL) if settings.robust else PlainSlabs(_CELL)
        self._pushed = self._frames = 0
        self._waiting: list[tuple[np.ndarray, float]] = []
        self._flows: list[np.ndarray] = []
        self._slabs: deque[_Slab] = deque(maxlen=_SLABS)

    def push(self, frame: np.ndarray) -> Descriptors | None:
        self._waiting.append((frame, self._pushed / self.view.rate if self.shown_at is None else self.shown_at))
        self._pushed += 1
        is_full = len(self._waiting) >= min(_RUN, _RUN_PIXELS / frame.size)
        return _joined(self._add(self._catch_up())) if is_full else None

    def finish(self) -> Descriptors | None:
        """A clip shorter than a cuboid is stretched to fill one."""
        described = self._add([*self._catch_up(), *self._flow.finish()])
        if len(self._slabs) == _SLABS:
            return _joined(described)
        if self._frames == 1:
            self._flows.append(self._no_flow)
        if self._flows:
            self._close_slab()
        self._slabs.extend([self._slabs[-1]] * (_SLABS - len(self._slabs)))
        return self._describe()

    def _catch_up(self) -> list[Moment]:
        """Finds the flow of the frames that are waiting."""
        frames = [(self._exposure(crop_to_cells(self._scaled(frame), _CELL)), time) for frame, time in self._waiting]
        self._waiting = []
        if not self._frames:
            self._begin(frames[0][0])
        return [moment for frame, time in frames for moment in self._flow.push(frame, time)]

    def _scaled(self, frame: np.ndarray) -> np.ndarray:
        """Shrinks a portrait frame to the height of a landscape one, so that people are the same size in both."""
        height, width = frame.shape
        scale = max(width / height, _NARROWEST / width)
        if not self._is_robust or scale >= 1:
            return frame
        return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    def _begin(self, frame: np.ndarray) -> None:
        self._frame, self._frames = frame, 1
        self._grid = _Grid(frame.shape[0] // _CELL, frame.shape[1] // _CELL)
        self._no_flow = np.zeros((2, *frame[::FLOW_STEP, ::FLOW_STEP].shape), np.float32)

    def _add(self, moments: list[Moment]) -> list[Descriptors]:
        described = []
        for frame, flow in moments:
            self._frame, self._frames = frame, self._frames + 1
            self._flows.append(self._no_flow if flow is None else flow)
            if len(self._flows) == _SLAB_FRAMES:
                self._close_slab()
                if len(self._slabs) == _SLABS:
                    described.append(self._describe())
        return described

    def _close_slab(self) -> None:
        is_still = all(flow is self._no_flow for flow in self._flows)
        if is_still and len(self._slabs) == _SLABS and all(slab.is_still for slab in self._slabs):
            motion = self._slabs[-1].motion  # Earlier motion has died away, so the planes stay as they are.
        else:
            motion = self._planes.motion(self._flows)
        # Appearance changes little within a slab, so its last frame stands for it.
        self._slabs.append(_Slab(functools.partial(self._planes.appearance, self._frame), motion, is_still))
        self._flows = []

    def _describe(self) -> Descriptors:
        if all(slab.is_still for slab in self._slabs):
            return Descriptors(
                np.empty((0, 3), np.float32), {name: np.empty((0, dim), np.uint8) for name, dim in _DIMS.items()}
            )
        slabs = [slab.blocks for slab in self._slabs]
        chosen = self._grid.fastest(np.mean([slab[:, _SPEED] for slab in slabs], 0), self._density)
        if self._is_robust and len(chosen) < min(_FEWEST, self._density):
            chosen = chosen[:0]
        corners = self._grid.corners[chosen]
        blocks = np.concatenate([slab.take(corners, axis=0) for slab in slabs], axis=1)  # [n, 12, planes]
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


class _PlainFlow:
    """The flow from each frame to the next, whatever made them differ."""

    def __init__(self) -> None:
        self._flow = Flow()

    def push(self, frame: np.ndarray, shown_at: float) -> list[Moment]:
        return [] if (flow := self._flow.push(frame)) is None else [(frame, without_camera(flow))]

    def finish(self) -> list[Moment]:
        return []


@dataclass
class _Slab:
    """A few frames, of which a cuboid spans several."""

    appearance: Callable[[], np.ndarray]
    motion: np.ndarray
    is_still: bool

    @functools.cached_property
    def blocks(self) -> np.ndarray:
        """[blocks, planes]. They are never computed for the slabs of a still scene."""
        cells = np.concatenate([self.appearance(), self.motion]).transpose(1, 2, 0) @ _WITH_TOTALS
        return np.concatenate([block_means(cells, side).reshape(-1, _PLANES) for side in _BLOCK_SIDES])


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
