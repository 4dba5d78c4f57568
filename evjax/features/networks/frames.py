"""Frames for a pretrained network: the middle one of each stretch of a clip."""

import cv2
import numpy as np

from evjax.config.settings import Embedding
from evjax.io.video import View
from evjax.records import Descriptors

FRAME_SIDE = 224
_STEPS = 4  # Frames looked at in a stretch, so that a short last one has a middle too.


class FrameExtractor:
    """Its descriptors are the `pixels`, and the `seconds` that they stand for. The network runs later, in JAX."""

    def __init__(self, settings: Embedding) -> None:
        self.view = View(_STEPS * settings.rate, FRAME_SIDE, color=True)
        self._stretch: list[np.ndarray] = []
        self._frames = 0

    def push(self, frame: np.ndarray) -> Descriptors | None:
        self._stretch.append(frame)
        self._frames += 1
        return self._close() if len(self._stretch) == _STEPS else None

    def finish(self) -> Descriptors | None:
        is_worth_a_frame = len(self._stretch) > _STEPS // 2 or len(self._stretch) == self._frames
        return self._close() if is_worth_a_frame else None

    def _close(self) -> Descriptors:
        stretch, self._stretch = self._stretch, []
        pixels = cv2.resize(stretch[len(stretch) // 2], (FRAME_SIDE, FRAME_SIDE), interpolation=cv2.INTER_AREA)
        middle, seconds = (self._frames - len(stretch) / 2) / self.view.rate, len(stretch) / self.view.rate
        parts = {"pixels": pixels.reshape(1, -1), "seconds": np.array([[seconds]], np.float32)}
        return Descriptors(np.array([[middle, 0.5, 0.5]], np.float32), parts)


def tile_embeddings(times: np.ndarray, seconds: np.ndarray, embeddings: np.ndarray) -> Descriptors:
    """Each frame's embedding at points all over its stretch, so that every volume and window there has it."""
    grid = (np.indices((_STEPS,) * 3).reshape(3, -1).T + 0.5) / _STEPS
    positions = np.tile(grid, (len(times), 1, 1))
    positions[..., 0] = times[:, None] + (grid[:, 0] - 0.5) * seconds[:, None]
    return Descriptors(positions.reshape(-1, 3).astype(np.float32), {"frame": embeddings.repeat(len(grid), axis=0)})
