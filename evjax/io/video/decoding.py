"""Decodes a video file into frames on the player's clock, whatever its timestamps are like."""

import bisect
import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import av

from evjax.errors import UnreadableVideo
from evjax.io.video import containers
from evjax.io.video.packet_index import KeyFrame, PacketIndex, packet_index
from evjax.io.video.timing import LONGEST_HOLD, REORDER_DEPTH, SLACK, IsWanted, TimedFrame

_SEEK_FROM = 2.0  # Seconds. An earlier start is reached as quickly by decoding.
_SEEK_MARGINS = (0.0, 2.0, 20.0)  # Seconds to aim early by, in turn: a format with no index can land late.
_BYTE_SEEKABLE = ("mpeg", "mpegts")
_SILENT_CODECS = ("hevc", "mjpeg")  # They flag none of the frames in which they conceal damage.
_JOIN_PACKETS = 2  # Where transport streams are joined, FFmpeg flags a packet this near the next key frame.


class Decoder:
    """One pass over a file. A context manager, which on entry decodes the first frame or raises `UnreadableVideo`.

    Attributes:
        first: The first frame of the video.
        picture_start: The time of that frame, which is 0 unless the sound comes well before it.
        usual_length: Seconds between frames, at the stream's nominal rate.
        promised_end: The time that the picture must reach unless the file was cut short, or None.
        jumps: The time and the length of each jump forward that was closed at a splice.
        keys_only: Once set, only key frames are decoded, and at most one a second.
    """

    first: av.VideoFrame
    _lacks_display_times: bool
    _origin: float  # The timestamp, in seconds, of a frame that is shown at time 0.
    _frames: Iterator[av.VideoFrame]  # Those after the first.

    def __init__(self, path: Path, threads: int = 1, *, strict: bool = False) -> None:
        """With `strict`, the codecs that would conceal damage without a word drop the frame, and so report it."""
        self.path, self._threads, self.is_strict = path, threads, strict
        self.keys_only = False
        self._files = ExitStack()
        self._is_wanted: IsWanted | None = None
        self._damaged: set[float] = set()  # Timestamps, in seconds.
        self._last_read = 0.0  # The timestamp of the latest packet, in seconds.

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

    @property
    def damage(self) -> set[float]:
        """The times of the frames so far that were lost or concealed, since the key frame that reading started from."""
        return {max(stamp - self._origin, 0.0) for stamp in self._damaged}

    def duration(self) -> float:
        """The time at which the picture ends or, in a file that was cut short, was meant to end."""
        end = None if self._index else containers.last_packets_end(self.path)
        end = (packet_index(self.path).end if end is None else end) - self._zero
        return self.promised_end if self.promised_end and self.promised_end > end + SLACK else end

    def player_time(self, stamp: float, position: int | None = None) -> float:
        """The time of a packet of any stream, from its timestamp in seconds and its byte position."""
        shift = self._index.shift_at(position) if self._index and position is not None else 0
        return stamp + shift * self._tick - self._zero

    def frames(self, start: float, is_wanted: IsWanted | None = None) -> Iterator[TimedFrame]:
        """Frames in display order, from one at or before `start`. Those that are not wanted may be left out."""
        frames = self._seek(start) if start >= self.picture_start + _SEEK_FROM and self.can_seek() else None
        if self._can_skip():
            self._is_wanted = is_wanted
        return self._timed(frames or itertools.chain([self.first], self._frames), start)

    def _open(self) -> None:
        self._files.close()
        self._container, self._stream = self._files.enter_context(containers.open_video(self.path))
        self._format = containers.format_name(self._container)
        self._index = packet_index(self.path) if containers.has_splices(self._container) else None
        self._tick = float(self._stream.time_base or 0)
        self.usual_length = containers.usual_frame_length(self._stream)
        self.pixel_aspect = self._stream.sample_aspect_ratio
        codec = self._stream.codec_context
        codec.thread_count, codec.thread_type = self._threads, "AUTO"
        codec.options = {"max_pixels": str(containers.MAX_PIXELS)}  # Sizes can change midway.
        self.is_strict = self.is_strict and codec.name in _SILENT_CODECS
        if self.is_strict:
            codec.options["err_detect"] = "explode"
        self._damaged.clear()
        packets = self._packets()
        opening = list(itertools.islice(packets, 1))
        self._frames = self._decode(itertools.chain(opening, packets))
        first = next(self._frames, None)
        if first is None:
            lacks_index = self._format == "mov" and not self._stream.frames
            raise UnreadableVideo(self.path, containers.NO_INDEX if lacks_index else "none of its frames decodes")
        self.first = first
        self._set_clock(opening[0])

    def _set_clock(self, first_packet: av.Packet) -> None:
        """Finds time 0: the start of the file or, if that is within an encoder's delay of it, the first frame."""
        self._lacks_display_times = self._format == "avi" or self._comes_late(self.first)
        stamp = self._stamp(self.first)
        self._is_stamped = stamp is not None
        stamp = shown = stamp or 0.0
        if self._lacks_display_times and first_packet.dts is not None:
            # A frame's decoding time is that of the later packet that pushed it out of the decoder.
            arrived = first_packet.dts * self._tick
            shown = arrived if stamp - arrived <= REORDER_DEPTH * self.usual_length else stamp
        start = self._index.start if self._index else containers.start_time(self._container)
        is_late = self._is_stamped and start is not None and shown - start > SLACK
        self._zero = start if is_late and start is not None else shown  # As packets and headers count time.
        self._origin = self._zero + stamp - shown
        self.picture_start = shown - self._zero
        promised = containers.promised_end(self.path, self._container, self._stream)
        self.promised_end = None if promised is None else promised - self._zero
        if self._index:
            containers.check_duration(self.path, self.duration())
        splices = self._index.splices if self._index else []
        self.jumps = [(splice.time - self._zero, splice.jump) for splice in splices if splice.jump]

    def _comes_late(self, frame: av.VideoFrame) -> bool:
        """Whether a frame is decoded after it is due: the mark of a stream copied from an AVI or a bare H.264 file."""
        if frame.pts is None or frame.dts is None:
            return False
        return (frame.dts - frame.pts) * self._tick > self.usual_length / 2

    def _stamp(self, frame: av.VideoFrame) -> float | None:
        # Display times that were only guessed are out of order around B-frames; decoding times never are.
        ticks = frame.dts if self._lacks_display_times or frame.pts is None else frame.pts
        return None if ticks is None else ticks * self._tick

    def _timed(self, frames: Iterator[av.VideoFrame], start: float) -> Iterator[TimedFrame]:
        previous = None
        for frame in frames:
            stamp = self._stamp(frame)
            time = None if stamp is None else stamp - self._origin
            if time is None or (
                previous and time < previous.time - 1e-6
            ):  # Faulty stamps leave the order of frames right.
                time = previous.time + previous.length if previous else 0.0
            if self._damaged and frame.key_frame and frame is not self.first and time <= start:
                self._damaged = {each for each in self._damaged if each >= time + self._origin}
            if frame.is_corrupt:
                self._damaged.add(time + self._origin if stamp is None else stamp)
            previous = TimedFrame(frame, time, max(frame.duration or 0, 0) * self._tick or self.usual_length)
            yield TimedFrame(frame, 0.0, time + previous.length) if frame is self.first else previous

    def can_seek(self) -> bool:
        """Whether a late frame can be reached without decoding all before it."""
        # Across splices, only a byte position names a frame, and only MPEG's demuxers can start from any byte.
        is_spliced = self._index is not None and bool(self._index.splices)
        return self._is_stamped and (not is_spliced or self._format in _BYTE_SEEKABLE)

    def _seek(self, start: float) -> Iterator[av.VideoFrame] | None:
        """Frames from a key frame at or before `start`; or None, with the file back at its beginning."""
        target = self._origin + start
        for margin in (margin for margin in _SEEK_MARGINS if margin < start):
            try:
                packets = self._packets_from(target - margin)
            except av.FFmpegError:
                break
            self._damaged.clear()
            frames = self._decode(packets)
            key = next((frame for frame in frames if frame.key_frame), None)
            if key is not None and (stamp := self._stamp(key)) is not None and stamp <= target:
                return itertools.chain([key], frames)
        self._open()
        return None

    def _packets_from(self, stamp: float) -> Iterator[av.Packet]:
        """Moves to about the last key frame before a timestamp."""
        if not (self._index and self._index.key_frames and self._format in _BYTE_SEEKABLE):
            self._container.seek(int(stamp / self._tick), stream=self._stream)
            return self._packets()
        keys = self._index.key_frames
        number = max(bisect.bisect(keys, stamp, key=lambda key: key.time) - 1, 0)
        # The demuxer needs a run-up before its timestamps are those of a whole read.
        self._container.seek(keys[number - 1].position if number else 0, unsupported_byte_offset=True)
        return self._packets(keys[number])

    def _packets(self, first: KeyFrame | None = None) -> Iterator[av.Packet]:
        """The stream's packets, with the timestamps of joined recordings made continuous."""
        packets = containers.packets(self._container, [self._stream], self._note_unreadable_rest)
        if first:
            packets = itertools.dropwhile(lambda packet: packet.pos is None or packet.pos < first.position, packets)
        return _spliced(packets, self._index) if self._index and self._index.splices else packets

    def _note_unreadable_rest(self) -> None:
        self._damaged.add(self._last_read)

    def _can_skip(self) -> bool:
        """Whether packets carry true display times, and dropping a non-reference frame changes no other.

        Not so in HEVC, whose "non-reference" frames may serve a higher temporal layer.
        """
        is_h264 = self._stream.codec_context.name == "h264"
        is_stamped = self._format in ("mov", "matroska") and not self._lacks_display_times
        return is_h264 and is_stamped and not self.first.interlaced_frame

    def _decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        codec = self._stream.codec_context
        recent: deque[int] = deque(maxlen=REORDER_DEPTH)
        since_key = 1.0
        for packet, can_decode in self._inspected(packets):
            if self.keys_only:
                since_key += (packet.duration or 0) * self._tick or self.usual_length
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
                if can_decode:
                    self._damaged.add(self._last_read)
        try:
            yield from codec.decode(None)
        except av.FFmpegError:  # With several threads, the errors of the last packets come only now.
            self._damaged.add(self._last_read)

    def _inspected(self, packets: Iterable[av.Packet]) -> Iterator[tuple[av.Packet, bool]]:
        """Notes the packets that the demuxer flags as damaged, and says of each packet whether it ought to decode.

        One that comes before the first key frame need not, since a recording may begin anywhere.
        """
        first_key = math.inf
        flagged: deque[tuple[int, float]] = deque()
        for number, packet in enumerate(packets):
            ticks = packet.dts if packet.pts is None else packet.pts
            self._last_read = number * self.usual_length if ticks is None else ticks * self._tick
            if packet.is_corrupt:
                flagged.append((number, self._last_read))
            if packet.is_keyframe:
                first_key = min(first_key, self._last_read)
                flagged.clear()
            if flagged and number - flagged[0][0] >= _JOIN_PACKETS:
                self._damaged.add(flagged.popleft()[1])
            yield packet, self._last_read >= first_key
        self._damaged.update(stamp for _, stamp in flagged)

    def _goes_unseen(self, packet: av.Packet, recent: deque[int], is_wanted: IsWanted) -> bool:
        """Whether a frame that was decoded earlier replaces this one on screen before anyone looks."""
        shown = packet.pts
        if shown is None or not (later := [pts for pts in recent if pts > shown]):
            return False
        if (min(later) - min(recent)) * self._tick > LONGEST_HOLD:
            return False  # The edges of a gap must not depend on which frames are wanted.
        return not is_wanted(shown * self._tick - self._origin, min(later) * self._tick - self._origin)


def _spliced(packets: Iterable[av.Packet], index: PacketIndex) -> Iterator[av.Packet]:
    shift = 0
    for packet in packets:
        if packet.pos is not None:
            shift = index.shift_at(packet.pos)
        if packet.pts is not None:
            packet.pts += shift
        if packet.dts is not None:
            packet.dts += shift
        yield packet
