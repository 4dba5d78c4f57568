"""HOG and MBH along dense trajectories (Wang, Klaser, Schmid and Liu, 2011)."""

from dataclasses import dataclass, field
from typing import ClassVar

import cv2
import numpy as np

from evjax.config.settings import Trajectories
from evjax.features.local import LocalFeature
from evjax.features.motion.flow import FLOW_STEP, Flow, without_camera
from evjax.features.motion.histograms import (
    BINS,
    MIRRORED_HOG,
    MIRRORED_MBH,
    block_means,
    crop_to_cells,
    hog,
    magnitude,
    mbh,
    mirror,
    root_normalised,
)
from evjax.io.video import View
from evjax.records import Descriptors

_CELL = 4  # Pixels; also the step between the points that are followed.
_BLOCK_SIDES = np.array([2, 4])  # In cells. A point is described by the 2 x 2 blocks around it.
_SLAB_FRAMES, _SLABS = 3, 3  # New points start with each slab.
_TEXTURE = 0.001  # The share of the frame's best corner strength under which a point cannot be followed.
_LEAST_TRAVEL = 1.0  # Pixels along a whole trajectory, apart from the camera's.
_LONGEST_JUMP = 0.7  # One step's share of the travel, past which the track was lost.
_CORNERS = np.array([[-1, -1], [0, -1], [-1, 0], [0, 0]])


@dataclass
class _Tracks:
    """Points that started together."""

    points: np.ndarray  # [n, 2]: x and y in pixels.
    scale: np.ndarray  # [n]: an index into the block sides.
    first_frame: int
    path: list[np.ndarray] = field(default_factory=list)
    steps: list[np.ndarray] = field(default_factory=list)  # For each frame, [2, n], apart from the camera's.
    blocks: list[np.ndarray] = field(default_factory=list)  # For each frame, [n, 4, planes].


class TrajectoryFeature(LocalFeature):
    settings: Trajectories
    prior_weights: ClassVar = {"mbh": 3.0}  # Motion boundaries carry over best to new people and places.
    version = 2

    def extractor(self) -> "TrajectoryExtractor":
        return TrajectoryExtractor(self.settings)


class TrajectoryExtractor:
    def __init__(self, settings: Trajectories) -> None:
        self.view = View(settings.rate, settings.height)
        self._density = settings.density
        self._flow = Flow()
        self._frames = 0
        self._tracks: list[_Tracks] = []
        self._has_described = False

    def push(self, frame: np.ndarray) -> Descriptors | None:
        frame = crop_to_cells(frame, _CELL)
        self._frames += 1
        if (flow := self._flow.push(frame)) is not None:
            self._follow(flow)
        self._frame = frame
        if self._tracks and len(self._tracks[0].path) == _SLABS * _SLAB_FRAMES:
            return self._describe(self._tracks.pop(0))
        return None

    def finish(self) -> Descriptors | None:
        """A clip shorter than a trajectory gives shorter ones."""
        if self._has_described:
            return None
        if self._tracks:
            return self._describe(self._tracks[0])
        return _descriptors(
            np.empty((0, 3)), np.empty((0, _SLABS, len(_CORNERS), 3 * BINS), np.float32), np.empty(0, bool)
        )

    def _follow(self, flow: np.ndarray) -> None:
        """Describes the last frame at every point, and moves the points on by the median-filtered flow."""
        smooth = np.array([cv2.medianBlur(component, 3) for component in flow])
        own = without_camera(smooth)
        if (self._frames - 2) % _SLAB_FRAMES == 0:
            self._tracks.append(self._seed(magnitude(*own)))
        planes = np.concatenate([hog(self._frame, _CELL), mbh(flow, _CELL // FLOW_STEP)])
        cells = np.ascontiguousarray(planes.transpose(1, 2, 0))
        small = block_means(cells, 2)
        grids = np.concatenate([grid.reshape(-1, len(planes)) for grid in (small, block_means(small, 2, step=2))])
        places = np.array(cells.shape[1::-1]) - _BLOCK_SIDES[:, None] + 1  # [scales, 2]: columns and rows of blocks.
        for tracks in self._tracks:
            x, y = (tracks.points // FLOW_STEP).astype(int).clip(0, np.array(own.shape[:0:-1]) - 1).T
            extent = places[tracks.scale, None]
            corners = (
                np.rint(tracks.points / _CELL).astype(int)[:, None] + _CORNERS * _BLOCK_SIDES[tracks.scale, None, None]
            )
            column, row = corners.clip(0, extent - 1).transpose(2, 0, 1)
            tracks.blocks.append(
                grids.take(tracks.scale[:, None] * places[0].prod() + row * extent[..., 0] + column, 0)
            )
            tracks.path.append(tracks.points)
            tracks.steps.append(own[:, y, x])
            tracks.points = tracks.points + smooth[:, y, x].T

    def _seed(self, speed: np.ndarray) -> _Tracks:
        """The textured points of a grid around which most moves. The two scales alternate, as on a chessboard."""
        step = _CELL // FLOW_STEP
        texture = cv2.cornerMinEigenVal(np.ascontiguousarray(self._frame[::FLOW_STEP, ::FLOW_STEP]), 3)[
            1::step, 1::step
        ]
        nearby = np.where(texture > _TEXTURE * texture.max(), cv2.blur(speed, (5, 5))[1::step, 1::step], 0)
        fastest = np.argsort(-nearby, axis=None)[: self._density]
        row, column = np.unravel_index(fastest[nearby.flat[fastest] > 0], nearby.shape)
        return _Tracks((np.stack([column, row], 1) + 0.5) * _CELL, (row + column) % 2, self._frames - 2)

    def _describe(self, tracks: _Tracks) -> Descriptors:
        self._has_described = True
        frames, speeds, size = len(tracks.path), np.linalg.norm(tracks.steps, axis=1), np.array(self._frame.shape[::-1])
        travel = speeds.sum(0)
        kept = (travel > _LEAST_TRAVEL * frames / (_SLABS * _SLAB_FRAMES)) & (
            (tracks.points >= 0) & (tracks.points < size)
        ).all(1)
        kept &= (speeds.max(0) <= _LONGEST_JUMP * travel) | (frames < _SLAB_FRAMES)
        members = (np.arange(_SLABS * _SLAB_FRAMES) * frames // (_SLABS * _SLAB_FRAMES)).reshape(_SLABS, -1)
        slabs = np.stack([sum(tracks.blocks[frame] for frame in slab) for slab in members], 1)
        centres = (np.mean(tracks.path, axis=0) / size).clip(0, 1)[kept, ::-1]
        return _descriptors(
            np.insert(centres, 0, (tracks.first_frame + frames / 2) / self.view.rate, 1),
            slabs[kept],
            np.sum(tracks.steps, axis=0)[0, kept] < 0,
        )


def _descriptors(positions: np.ndarray, slabs: np.ndarray, goes_left: np.ndarray) -> Descriptors:
    """What goes left is mirrored, so that an action looks the same whichever way it faces."""
    parts = {
        "hog": mirror(root_normalised(slabs[..., :BINS]), goes_left, MIRRORED_HOG),
        "mbh": mirror(root_normalised(slabs[..., BINS:]), goes_left, MIRRORED_MBH),
    }
    return Descriptors(positions.astype(np.float32), parts)
