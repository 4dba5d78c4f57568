"""Frames for a video network: four a second, squashed to a square, and kept as JPEG only when the picture changes.

Workers import this module, so it must not import JAX.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from evjax.features.networks.frames import FRAME_SIDE
from evjax.io.video import View
from evjax.records import Descriptors

KEYFRAMES_VERSION = 1  # Part of the cache key: raise it with any change to the frames.
RATE = 8.0  # Frames looked at in a second. After the opening ones, every other frame is passed over.
_OPENING = 16  # Frames that are all kept, so that a clip of half a second still has four distinct ones.
_QUALITY = 90
_ROW = 512  # Bytes. Descriptors have a fixed width, so a JPEG fills as many rows as it needs.
_THUMBNAIL = 28  # Pixels on a side. Each is the mean of 64, which averages sensor noise away.
_FLAT = 4  # Grey levels that the thumbnail of a blank frame may span.
_CHANGE, _LEAST_CHANGE, _MOST_CHANGE = 0.15, 1.0, 6.0  # A share of the contrast, and its limits in grey levels.


class KeyframeExtractor:
    """Each keyframe stands for the video until the next one.

    Its descriptors are rows of `jpeg` bytes, and whether each `is_first` of its frame and that frame `is_blank`.
    """

    view = View(RATE, FRAME_SIDE, color=True)

    def __init__(self) -> None:
        self._frames = 0
        self._kept: np.ndarray | None = None  # The thumbnail of the last keyframe.
        self._was_blank = False

    def push(self, frame: np.ndarray) -> Descriptors | None:
        number, self._frames = self._frames, self._frames + 1
        if number >= _OPENING and number % 2 == 0:
            return None
        pixels = cv2.resize(frame, (FRAME_SIDE, FRAME_SIDE), interpolation=cv2.INTER_AREA)
        thumbnail = cv2.resize(pixels, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA).astype(np.float32)
        is_blank = bool(np.ptp(thumbnail, axis=(0, 1)).max() <= _FLAT)
        # The threshold follows the contrast, so that faint changes in dark footage count.
        threshold = np.clip(_CHANGE * thumbnail.std(), _LEAST_CHANGE, _MOST_CHANGE)
        if self._kept is not None and is_blank == self._was_blank and np.abs(thumbnail - self._kept).max() <= threshold:
            return None
        self._kept, self._was_blank = thumbnail, is_blank
        # imageio takes several times as long to choose its plugin as OpenCV takes to encode.
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
        rows = np.pad(jpeg, (0, -len(jpeg) % _ROW)).reshape(-1, _ROW)
        parts = {
            "jpeg": rows,
            "is_first": np.eye(len(rows), 1, dtype=bool),
            "is_blank": np.full((len(rows), 1), is_blank),
        }
        return Descriptors(np.tile(np.array([number / RATE, 0.5, 0.5], np.float32), (len(rows), 1)), parts)

    def finish(self) -> None:
        """Nothing is held back, and a clip's first frame is always kept."""


def list_keyframes(chunks: Iterable[Descriptors]) -> dict[str, np.ndarray]:
    """The `times` of a clip's keyframes, and whether each `is_blank`."""
    firsts = [chunk[chunk.parts["is_first"][:, 0]] for chunk in chunks]
    joined = Descriptors.join(firsts)
    return {"times": joined.positions[:, 0], "is_blank": joined.parts["is_blank"][:, 0]}


def read_snippets(chunks: Iterable[Descriptors], snippets: np.ndarray) -> Iterator[np.ndarray]:
    """The pixels [frames, 224, 224, 3] of each snippet, in one pass over the chunks.

    `snippets` is [n, frames] numbers of keyframes, sorted by their first column.
    """
    wanted, held = set(snippets.ravel().tolist()), dict[int, np.ndarray]()
    jpegs = enumerate(
        rows for chunk in chunks for rows in np.split(chunk.parts["jpeg"], np.flatnonzero(chunk.parts["is_first"])[1:])
    )
    for snippet in snippets.tolist():
        while max(snippet) not in held:
            number, rows = next(jpegs)
            if number in wanted:
                held[number] = np.asarray(cv2.imdecode(rows.ravel(), cv2.IMREAD_COLOR))[..., ::-1]
        held = {number: pixels for number, pixels in held.items() if number >= snippet[0]}
        yield np.stack([held[number] for number in snippet])
