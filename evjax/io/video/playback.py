"""Plays a video file or a folder of frames quickly, and yet with the same pictures however it is decoded."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from av.video.frame import PictureType

from evjax.errors import UnreadableVideo
from evjax.io.video.decoding import Decoder
from evjax.io.video.frame_folders import FrameFolder
from evjax.io.video.timing import REORDER_DEPTH, IsWanted, TimedFrame

Source = Decoder | FrameFolder


def open_source(path: Path, fps: float | None = None) -> Source:
    """A context manager for one pass over a file, or over a folder whose pictures are shown at `fps`."""
    return FrameFolder(path, fps) if path.is_dir() else Decoder(path)


class Playback:
    """Decodes with threads and skips unwanted frames, for as long as the video is intact.

    How a decoder conceals damage depends on both of those shortcuts. So at the first sign of damage, decoding
    starts again without them, and carries on from the last frame that was delivered.

    Attributes:
        source: The pass that is being read.
    """

    source: Source

    def __init__(self, path: Path, fps: float | None, threads: int) -> None:
        self._path, self._fps, self._threads = path, fps, threads
        self._files = ExitStack()
        self._quick: Decoder | None = None

    def __enter__(self) -> Self:
        if not self._path.is_dir():
            with suppress(UnreadableVideo):  # A plain pass may still read it, or else says why not.
                self._quick = self._files.enter_context(Decoder(self._path, self._threads, strict=True))
        self.source = self._quick or open_source(self._path, self._fps)
        if self._quick is None:
            self._files.enter_context(self.source)
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    @property
    def damage(self) -> set[float]:
        """The times of the frames that were lost or concealed. Some codecs report them only in the quick pass."""
        return self.source.damage or (self._quick.damage if self._quick and self._quick.is_strict else set())

    def frames(self, start: float, is_wanted: IsWanted) -> Iterator[TimedFrame]:
        """Frames in display order, from one at or before `start`. Those that are not wanted may be left out."""
        if self._quick is None:
            yield from self.source.frames(start, is_wanted)
            return
        delivered = -math.inf
        for timed in _until_damage(self._quick, start, is_wanted):
            delivered = timed.time
            yield timed
        if self._quick.damage:
            self._files.close()
            self.source = self._files.enter_context(Decoder(self._path))
            yield from (timed for timed in self.source.frames(start) if timed.time > delivered)


def _until_damage(decoder: Decoder, start: float, is_wanted: IsWanted) -> Iterator[TimedFrame]:
    """The frames that no damage has touched. A B-frame waits for the later frame that it was predicted from."""
    waiting: deque[TimedFrame] = deque()
    for timed in decoder.frames(start, is_wanted):
        if decoder.damage:
            return
        waiting.append(timed)
        while len(waiting) > (REORDER_DEPTH if timed.frame.pict_type == PictureType.B else 0):
            yield waiting.popleft()
    if not decoder.damage:
        yield from waiting
