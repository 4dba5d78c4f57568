"""Indexes a video's packets without decoding them, for formats whose headers and timestamps cannot be trusted.

In MPEG transport and program streams, the timestamps restart or jump wherever recordings were joined. A player
carries straight on at such a splice, so one timestamp can name several moments. The index shifts each recording
onto one continuous clock, and finds key frames by their position in the file.
"""

import bisect
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import av

from evjax.io.video import containers
from evjax.io.video.timing import LONGEST_HOLD, REORDER_DEPTH, SLACK

# A step back is no splice if it is this short: the time guessed for an unstamped or reordered frame can slip.
_SLIP_SECONDS, _SLIP_FRAMES = 0.2, 4
_ROUNDING = 1e-6  # Seconds.
_HALF_WRAP = 2**32 / 90_000  # Seconds. FFmpeg takes some restarts for a wrap of MPEG's 33-bit clock, and adds a day.
_INTERLEAVING = 2.0  # Seconds by which sound and picture that are stored side by side can differ.


class KeyFrame(NamedTuple):
    time: float  # Seconds on the continuous clock.
    position: int  # Bytes into the file.


class Splice(NamedTuple):
    """The place where a recording begins, after another."""

    position: int  # Bytes into the file.
    shift: int  # The ticks that take its timestamps to the continuous clock.
    time: float  # Seconds on the continuous clock.
    jump: float  # Seconds that the timestamps skip, or 0 if they restart.


class PacketIndex(NamedTuple):
    """Times are seconds on the continuous clock, which is that of the first recording."""

    start: float  # Of the picture, or of sound that comes before it.
    end: float  # Of the picture.
    splices: list[Splice]
    key_frames: list[KeyFrame]

    def shift_at(self, position: int) -> int:
        """The ticks to add to the timestamps of the packet at a byte position."""
        passed = bisect.bisect_right(self.splices, position, key=lambda splice: splice.position)
        return self.splices[passed - 1].shift if passed else 0


def packet_index(path: Path) -> PacketIndex:
    """Reads through the file once. The result is remembered, since many spans may come from one long file."""
    status = path.stat()
    return _scan(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@dataclass
class _Run:
    """Consecutive packets of one stream whose timestamps are continuous. Times are seconds, as stored."""

    position: int
    start: float
    end: float
    last_decoded: float
    delay: float  # From the decoding of its first packet to the display.
    lag: float = 0.0  # How far the latest timestamps have slipped behind the frames, which keep their pace.
    keys: list[tuple[int, int, int]] = field(default_factory=list)  # Packet number, byte position and timestamp.

    def covers(self, time: float) -> bool:
        return self.start - _INTERLEAVING <= time <= self.end + _INTERLEAVING


class _Track:
    """Splits the packets of one stream into runs."""

    def __init__(self, stream: av.stream.Stream, usual_length: float, has_splices: bool) -> None:
        self.runs: list[_Run] = []
        self.tick = float(stream.time_base or 0)
        self._usual_length, self._has_splices = usual_length, has_splices
        self._keeps_keys, self._count = stream.type == "video", 0

    def add(self, packet: av.Packet, position: int, sound: _Run | None = None) -> None:
        """Adds a packet. A jump that the `sound` plays through is a pause in the picture, and starts no new run."""
        length = max(packet.duration or 0, 0) * self.tick or self._usual_length
        decoded, shown = (None if ticks is None else ticks * self.tick for ticks in (packet.dts, packet.pts))
        if decoded is None:
            decoded = shown if shown is not None else self.runs[-1].last_decoded + length if self.runs else 0.0
        if not self.runs or self._is_splice(decoded, length, sound):
            start = decoded if shown is None else shown
            self.runs.append(_Run(position, start, start, decoded, start - decoded))
        run = self.runs[-1]
        behind = run.last_decoded + run.lag - decoded
        run.last_decoded, run.lag = decoded, behind + length if behind > _ROUNDING else 0.0
        shown = decoded + run.delay if shown is None else shown
        run.start, run.end = min(run.start, shown), max(run.end, shown + run.lag + length)
        self._count += 1
        if run.lag:  # A read that starts from a key frame near a slip would not time its frames as a whole read does.
            while run.keys and run.keys[-1][0] > self._count - REORDER_DEPTH:
                run.keys.pop()
        elif packet.is_keyframe and self._keeps_keys and packet.pos is not None and packet.pts is not None:
            run.keys.append((self._count, packet.pos, packet.pts))

    def _is_splice(self, decoded: float, length: float, sound: _Run | None) -> bool:
        last = self.runs[-1].last_decoded
        is_pause = sound is not None and sound.covers(last) and sound.covers(decoded)
        jumps = decoded - last > LONGEST_HOLD + length and not is_pause
        return self._has_splices and (jumps or last - decoded > _SLIP_SECONDS + _SLIP_FRAMES * length)


@functools.lru_cache(8)
def _scan(path: Path, _version: tuple[int, ...]) -> PacketIndex:
    with containers.open_video(path) as (container, stream):
        has_splices = containers.has_splices(container)
        picture = _Track(stream, containers.usual_frame_length(stream), has_splices)
        sounds = {each.index: _Track(each, 0.0, has_splices) for each in container.streams.audio[:1]}
        sound = next((track.runs for track in sounds.values()), [])
        position = 0
        for packet in containers.packets(container, [stream, *container.streams.audio[:1]]):
            position = position if packet.pos is None else packet.pos
            if packet.stream_index in sounds:
                sounds[packet.stream_index].add(packet, position)
            elif not packet.is_discard:  # Else it was cut by an edit list.
                picture.add(packet, position, sound[-1] if sound else None)
    if not picture.runs:
        return PacketIndex(0.0, 0.0, [], [])
    return _joined(picture.runs, sound, picture.tick)


def _joined(runs: list[_Run], sound: list[_Run], tick: float) -> PacketIndex:
    """Lays the recordings end to end."""
    extents = [_extent(run, sound) for run in runs]
    shifts, splices = [0], []
    for run, (_, previous_end), (start, _) in zip(runs[1:], extents, extents[1:], strict=False):
        jump = start - previous_end
        shifts.append(shifts[-1] - round(jump / tick))
        splices.append(
            Splice(run.position, shifts[-1], start + shifts[-1] * tick, jump if 0 < jump < _HALF_WRAP else 0.0)
        )
    key_frames = [
        KeyFrame((pts + shift) * tick, position)
        for run, shift in zip(runs, shifts, strict=True)
        for _, position, pts in run.keys
    ]
    return PacketIndex(extents[0][0], runs[-1].end + shifts[-1] * tick, splices, key_frames)


def _extent(picture: _Run, sound: list[_Run]) -> tuple[float, float]:
    """The start and end of a recording, whose sound may begin before its picture and end after it."""
    # The recording's own sound is the last run to begin before its picture, or else the next.
    following = bisect.bisect(sound, picture.position, key=lambda run: run.position)
    nearby = sound[max(following - 1, 0) : following + 1]
    own = min(
        (run for run in nearby if run.covers(picture.start)),
        key=lambda run: abs(run.position - picture.position),
        default=picture,
    )
    return (
        own.start if own.start < picture.start - SLACK else picture.start,
        own.end if own.end > picture.end + SLACK else picture.end,
    )
