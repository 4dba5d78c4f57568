"""Decodes a video stream into frames on one steady clock, whatever its timestamps are like."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

import av
from av.format import Flags

from evjax.errors import UnreadableVideo
from evjax.io import containers, watchdog

_USUAL_RATE = 25  # What players assume of a stream that states none.
_SEEK_FROM = 2.0  # Seconds. An earlier start is reached as quickly by decoding.
_SEEK_MARGINS = (0.0, 2.0, 20.0)  # Seconds to aim early by, in turn: a format with no index can land late.
# In MPEG streams the clock may restart at a splice, and the time guessed for an unstamped frame may slip back.
_LONGEST_GAP, _LONGEST_SLIP = 10.0, 0.2  # Seconds. A longer jump forward, or back, is a splice.
_REORDER_DEPTH = 16  # The most frames that H.264 can hold back.

IsWanted = Callable[[float, float], bool]  # Whether anyone will look at the screen between two times.


class TimedFrame(NamedTuple):
    frame: av.VideoFrame
    time: float  # Seconds after the first frame of the video.
    length: float  # Seconds on screen, if no frame follows.


class Decoder:
    """One pass over a file. A context manager, which on entry decodes the first frame or raises `UnreadableVideo`."""

    first: av.VideoFrame
    _lacks_display_times: bool
    _origin: float | None  # The first frame's own timestamp, in seconds.
    _frames: Iterator[av.VideoFrame]  # Those after the first.

    def __init__(self, path: Path, threads: int = 1) -> None:
        self.path, self._threads = path, threads
        self.damaged_packets = 0
        self.keys_only = False  # Once set, only key frames are decoded, and at most one a second.
        self._files = ExitStack()
        self._is_wanted: IsWanted | None = None

    def __enter__(self) -> Self:
        try:
            self._open()
        except BaseException:
            self._files.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._frames = iter(())  # The generator refers back to us, and would keep the decoder's buffers alive.
        self._files.close()

    def frames(self, start: float, is_wanted: IsWanted) -> Iterator[TimedFrame]:
        """Frames in display order, from one at or before `start`. Those that are not wanted may be left out."""
        frames = self._seek(start) if start >= _SEEK_FROM and self._can_seek(start) else None
        if frames is None:
            frames = itertools.chain([self.first], self._frames)
        if self._can_skip():
            self._is_wanted = is_wanted
        return self._timed(frames)

    def _open(self) -> None:
        self._files.close()
        self.container, self.stream = self._files.enter_context(containers.open_video(self.path))
        self.stated_duration = containers.stated_duration(self.container, self.stream)
        self._format = containers.format_name(self.container)
        self._has_splices = Flags.ts_discont in Flags(self.container.format.flags)
        self._tick = float(self.stream.time_base or 0)
        self._usual_length = 1 / float(self.stream.guessed_rate or _USUAL_RATE)
        self.stream.codec_context.thread_count = self._threads
        self.stream.codec_context.thread_type = "AUTO"
        self.stream.codec_context.options = {"max_pixels": str(containers.MAX_PIXELS)}  # Sizes can change midway.
        self._frames = self._decode()
        first = next(self._frames, None)
        if first is None:
            lacks_index = self._format == "mov" and not self.stream.frames
            raise UnreadableVideo(self.path, containers.NO_INDEX if lacks_index else "none of its frames decodes")
        self.first = first
        self._lacks_display_times = self._format == "avi" or self._comes_late(first)
        self._origin = self._stamp(first)
        self.damaged_packets = 0  # A recording may well begin between two key frames.

    def _comes_late(self, frame: av.VideoFrame) -> bool:
        """Whether a frame is decoded after it is due: the mark of a stream copied from an AVI or a bare H.264 file."""
        if frame.pts is None or frame.dts is None:
            return False
        return (frame.dts - frame.pts) * self._tick > self._usual_length / 2

    def _stamp(self, frame: av.VideoFrame) -> float | None:
        # Display times that were only guessed are out of order around B-frames; decoding times never are.
        ticks = frame.dts if self._lacks_display_times or frame.pts is None else frame.pts
        return None if ticks is None else ticks * self._tick

    def _timed(self, frames: Iterator[av.VideoFrame]) -> Iterator[TimedFrame]:
        origin, previous = self._origin or 0.0, None
        for frame in frames:
            stamp = self._stamp(frame)
            due = previous.time + previous.length if previous else 0.0
            time = due if stamp is None else stamp - origin
            if previous and self._has_splices and not -_LONGEST_SLIP < time - due < _LONGEST_GAP:
                origin, time = origin + time - due, due
            elif previous and time < previous.time:
                time = due  # The stamps are faulty, but the order of the frames is not.
            previous = TimedFrame(frame, time, max(frame.duration or 0, 0) * self._tick or self._usual_length)
            yield previous

    def _can_seek(self, start: float) -> bool:
        # Where the clock may restart, the stream can run on past its stated end, to times that no stamp names.
        return self._origin is not None and (not self._has_splices or start < (self.stated_duration or 0.0))

    def _seek(self, start: float) -> Iterator[av.VideoFrame] | None:
        """Frames from a key frame at or before `start`; or None, with the file back at its beginning."""
        target = (self._origin or 0.0) + start
        for margin in (margin for margin in _SEEK_MARGINS if margin < start):
            try:
                self.container.seek(int((target - margin) / self._tick), stream=self.stream)
            except av.FFmpegError:
                break
            frames = self._decode()
            key = next((frame for frame in frames if frame.key_frame), None)
            if key is not None and (stamp := self._stamp(key)) is not None and stamp <= target:
                self.damaged_packets = 0
                return itertools.chain([key], frames)
        self._open()
        return None

    def _can_skip(self) -> bool:
        """Whether packets carry true display times, and dropping a non-reference frame changes no other.

        Not so in HEVC, whose "non-reference" frames may serve a higher temporal layer.
        """
        is_h264 = self.stream.codec_context.name == "h264"
        is_stamped = self._format in ("mov", "matroska") and not self._lacks_display_times
        return is_h264 and is_stamped and not self.first.interlaced_frame

    def _decode(self) -> Iterator[av.VideoFrame]:
        codec = self.stream.codec_context
        recent: deque[int] = deque(maxlen=_REORDER_DEPTH)
        since_key = 1.0
        for packet in self._packets():
            watchdog.beat()
            if self.keys_only:
                since_key += (packet.duration or 0) * self._tick or self._usual_length
                if not packet.is_keyframe or since_key < 1:
                    continue
                since_key = 0.0
            if self._is_wanted is not None:
                codec.skip_frame = "NONREF" if self._goes_unseen(packet, recent, self._is_wanted) else "DEFAULT"
            if packet.pts is not None and not packet.is_discard:
                recent.append(packet.pts)
            try:
                yield from codec.decode(packet)
            except av.FFmpegError:
                self.damaged_packets += 1
        with suppress(av.FFmpegError):
            yield from codec.decode(None)

    def _goes_unseen(self, packet: av.Packet, recent: deque[int], is_wanted: IsWanted) -> bool:
        """Whether a frame that was decoded earlier replaces this one on screen before anyone looks."""
        shown = packet.pts
        if shown is None or not (later := [pts for pts in recent if pts > shown]):
            return False
        origin = self._origin or 0.0
        return not is_wanted(shown * self._tick - origin, min(later) * self._tick - origin)

    def _packets(self) -> Iterator[av.Packet]:
        try:
            # An empty packet would tell the decoder that the stream has ended.
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)
        except av.FFmpegError:
            self.damaged_packets += 1
        except IndexError:  # PyAV's, at the very end of a file in which a new stream turned up midway.
            pass
