"""Reads a folder of numbered pictures as a video."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import av
import imageio.v3 as iio
import numpy as np
from imageio.plugins.pillow import PillowPlugin

from evjax.errors import UnreadableVideo
from evjax.io.paths import FRAME_RATE, numbered_frames
from evjax.io.video import containers, watchdog
from evjax.io.video.timing import IsWanted, TimedFrame


class FrameFolder:
    """Offers what `Decoder` does, for pictures that are each shown for `1 / fps` seconds in numeric order.

    A picture that cannot be read counts as damage, and the one before it stays on screen.
    """

    pixel_aspect = None
    promised_end = None
    jumps = ()
    picture_start = 0.0

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path, self._fps = path, fps or FRAME_RATE
        self.usual_length = 1 / self._fps
        self.damage: set[float] = set()
        self.keys_only = False  # Once set, one picture a second is read.

    def __enter__(self) -> Self:
        self._files = numbered_frames(self.path)
        if not self._files:
            raise UnreadableVideo(self.path, "a folder with no numbered pictures, not a video")
        containers.check_duration(self.path, self.duration())
        first = next(filter(None, map(self._read, self._files)), None)
        if first is None:
            raise UnreadableVideo(self.path, "none of its pictures can be read")
        self.first = first
        return self

    def __exit__(self, *_: object) -> None:
        """No file stays open between pictures."""

    def duration(self) -> float:
        return len(self._files) / self._fps

    def can_seek(self) -> bool:
        return True

    def frames(self, start: float, is_wanted: IsWanted | None = None) -> Iterator[TimedFrame]:
        """Frames in order, from one at or before `start`. One that is not wanted repeats the one before, unread."""
        number = opening = min(math.floor(start * self._fps), len(self._files) - 1)
        shown, shown_number = self.first, -1
        while number < len(self._files):
            time = number / self._fps
            if number == opening or is_wanted is None or is_wanted(time, (number + 1) / self._fps):
                # Back from this picture, the first that can be read is the one on screen.
                for file in (self._files[earlier] for earlier in range(number, shown_number, -1)):
                    if frame := self._read(file):
                        shown = frame
                        break
                    self.damage.add(time)
                shown_number = number
            yield TimedFrame(shown, time, self.usual_length)
            number += math.ceil(self._fps) if self.keys_only else 1

    def _read(self, file: Path) -> av.VideoFrame | None:
        """The upright picture in a file, or None if it is damaged."""
        watchdog.beat()
        try:
            # Imageio gets an open file, since it would take some names for a URL or for a member of an archive.
            with file.open("rb") as opened, iio.imopen(opened, "r", plugin="pillow") as image:
                assert isinstance(image, PillowPlugin)
                properties = image.properties(index=0)
                containers.check_size(self.path, properties.shape[0] * properties.shape[1])
                if properties.dtype.itemsize == 2:  # Pillow would clip 16-bit grey to 255 in converting it.
                    grey = image.read(index=0, rotate=True) >> 8
                    pixels = np.dstack([grey.astype(np.uint8)] * 3)
                else:
                    pixels = image.read(index=0, mode="RGB", rotate=True)
        except (OSError, SyntaxError, ValueError):  # Pillow raises each of these for broken files.
            return None
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
