"""Reads videos as a player shows them, at a fixed rate and size."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from evjax.errors import UnreadableVideo, UserError
from evjax.io.video import watchdog
from evjax.io.video.bars import fills_frame, find_bars
from evjax.io.video.borders import find_borders, may_have_borders
from evjax.io.video.containers import check_duration
from evjax.io.video.pictures import NO_BARS, Display
from evjax.io.video.playback import Playback, Source, open_source
from evjax.io.video.timing import LONGEST_HOLD, SLACK, TimedFrame

_ROUNDING = 6e-4  # Seconds. Matroska rounds times to milliseconds, so a frame can be stamped this much late.
_GAP_MARGIN = 1.0  # Seconds kept at each edge of a skipped gap, so that no descriptor reaches across it.


class VideoInfo(NamedTuple):
    width: int  # As shown: upright, in square pixels.
    height: int
    duration: float  # The time at which the picture ends, on the clock that spans use.


class View(NamedTuple):
    """One way to sample a video."""

    rate: float  # Frames a second.
    height: int  # Pixels on the shorter side, which is the width of a portrait video.
    color: bool = False


@contextlib.contextmanager
def blamed_on_video(path: Path) -> Iterator[None]:
    """Turns any failure within the block into an `UnreadableVideo`, so that it costs a run only that video."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        detail = " ".join(f"{type(error).__name__}: {error}".split())
        raise UnreadableVideo(path, f"it could not be processed ({detail})") from error


def probe(path: str | Path, fps: float | None = None) -> VideoInfo:
    """Finds the size and duration of a video, or of a folder of frames at `fps`. Raises `UnreadableVideo`.

    Only the first frame is decoded, for its rotation. MPEG streams and bare bitstreams state no reliable length, so
    their packets are read through.
    """
    _check_fps(fps)
    with blamed_on_video(Path(path)), open_source(Path(path), fps) as source:
        display = Display.of(source.first, source.pixel_aspect)
        return VideoInfo(display.width, display.height, source.duration())


def seekable_duration(path: Path, fps: float | None = None) -> float:
    """As `probe(...).duration`, but 0 for a video that can only be read from its start."""
    with blamed_on_video(path), open_source(path, fps) as source:
        return source.duration() if source.can_seek() else 0.0


def _check_fps(fps: float | None) -> None:
    if fps is not None and not 0 < fps < math.inf:
        raise ValueError(f"expected a positive frame rate, got {fps}")


class VideoReader:
    """Streams the span from `start` to `end` seconds of a video, in memory that does not grow with its length.

    Times are those that a player shows, counted from the start of the file. Frame k is what is on screen at
    `start + k / rate`: upright, at display aspect, and at one size for the whole video. If the picture starts after
    the sound, its first frame is shown until then. Iterating raises `UnreadableVideo` unless there is at least one
    frame. A folder of numbered pictures is read as a video of `fps` frames a second, or 25 if that is None.

    Attributes:
        shown_at: During a pass, the time at which the frame that was just served came on screen.
        duration: After a full pass, the seconds that were read.
        warning: After a full pass, a line on any damage or gap that was met, or None.
    """

    def __init__(
        self,
        path: str | Path,
        start: float = 0.0,
        end: float | None = None,
        *,
        threads: int = 1,
        crop_bars: bool = False,
        crop_borders: bool = False,
        fps: float | None = None,
    ) -> None:
        """One decoder thread suits one process for each core; `threads=0` gives a lone file every core.

        `crop_bars` cuts off black bars. With `crop_borders` too, so are blurred and coloured borders.
        """
        _check_fps(fps)
        if not 0 <= start < (math.inf if end is None else end):
            raise ValueError(f"expected 0 <= start < end, got {start} and {end}")
        self.path, self.start, self.end, self.threads = Path(path), start, end, threads
        self.crop_bars, self.crop_borders, self.fps = crop_bars, crop_borders, fps
        self.duration = self.shown_at = 0.0
        self.warning: str | None = None

    def frames(self, rate: float, height: int, color: bool = False) -> Iterator[np.ndarray]:
        """Yields new uint8 arrays, [H, W] grey or [H, W, 3] RGB, whose shorter side is `height`."""
        return (picture for _, picture in self.sample([View(rate, height, color)]))

    def sample(self, views: Sequence[View], *, skip_gaps: bool = False) -> Iterator[tuple[int, np.ndarray]]:
        """Serves several views from one pass of decoding. Yields (index of the view, frame), in time order.

        With `skip_gaps`, a frame that stays on screen through a long gap is served only at the gap's edges. Counting
        frames then no longer tells the time, and `restore_times` corrects for that.
        """
        if not views or not all(0 < view.rate < math.inf and view.height > 0 for view in views):
            raise ValueError(f"expected one or more views of positive rate and height, got {views}")
        self.duration, self.warning = 0.0, None
        start, end = self.start, math.inf if self.end is None else self.end
        schedule = self._schedule = _Schedule([view.rate for view in views], start, end)
        with blamed_on_video(self.path), Playback(self.path, self.fps, self.threads) as playback:
            display = self._display(playback.source, end)
            longest_hold = max(LONGEST_HOLD, 2 * playback.source.usual_length)  # A time-lapse has no gaps.
            gaps, reached = [], 0.0
            for frame, shown, reached in _until_replaced(playback.frames(start, schedule.is_due_between)):
                check_duration(self.path, reached)
                first, last = max(shown, start), min(reached, end)
                if (
                    last - first > SLACK
                    and reached - (held := max(shown, playback.source.picture_start)) > longest_hold
                ):
                    gaps.append((held, reached))
                skips = skip_gaps and last - first > longest_hold
                pictures: dict[int, np.ndarray] = {}
                self.shown_at = shown
                for index in schedule.take_edges(first, last) if skips else schedule.take_before(reached):
                    watchdog.beat()
                    if index not in pictures:
                        pictures[index] = display.picture(frame, views[index].height, views[index].color)
                    yield index, pictures[index].copy()  # A frame can repeat, and the caller may write to it.
                if reached - _ROUNDING >= end:
                    break
            if not any(schedule.taken):
                raise UnreadableVideo(self.path, f"the span starts at {start:g} s, but it ends at {reached:.2f} s")
            self.duration = min(reached, end) - start
            notes = [_damage(playback, reached, end), _gaps(gaps), _jumps(playback.source, start, end)]
            self.warning = "; ".join(filter(None, notes)) or None

    def restore_times(self, view: int, times: np.ndarray) -> np.ndarray:
        """Adds the gaps that `sample` has skipped to times that were counted from the frames served to a view."""
        if not (skips := self._schedule.skips[view]):
            return times
        places, totals = np.array([(-math.inf, 0), *skips]).T / self._schedule.rates[view]
        return times + totals[np.searchsorted(places, times, side="right") - 1]

    def _display(self, source: Source, end: float) -> Display:
        may_have_bars = self.crop_bars and (self.start > 0 or not fills_frame(source.first))
        bars = find_bars(self.path, self.start, end, self.fps) if may_have_bars else NO_BARS
        seeks_borders = self.crop_bars and self.crop_borders and not any(bars)
        if seeks_borders and (self.start > 0 or may_have_borders(source.first)):
            bars = find_borders(self.path, self.start, end, self.fps)
        return Display.of(source.first, source.pixel_aspect, bars)


class _Schedule:
    """The times `start + k / rate` before `end`, for several rates at once.

    Attributes:
        taken: For each rate, how many of its times were served or skipped.
        skips: For each rate and skipped gap, how many times were served before it, and how many skipped by its end.
    """

    def __init__(self, rates: Sequence[float], start: float, end: float) -> None:
        self.rates, self.start = rates, start
        self.taken = [0] * len(rates)
        self.skips: list[list[tuple[int, int]]] = [[] for _ in rates]
        self._span = end - start

    def take_edges(self, first: float, last: float) -> Iterator[int]:
        """As `take_before(last)`, but skips the times that lie well inside the gap from `first` to `last`."""
        yield from self.take_before(first + _GAP_MARGIN)
        for index, (rate, skips) in enumerate(zip(self.rates, self.skips, strict=True)):
            served = self.taken[index] - (skips[-1][1] if skips else 0)
            self.taken[index] = max(self.taken[index], math.floor(self._offset(last - _GAP_MARGIN) * rate))
            skips.append((served, self.taken[index] - served))
        yield from self.take_before(last)

    def take_before(self, time: float) -> Iterator[int]:
        """Yields the index of the rate for each time not yet taken, in time order."""
        # The first time always counts, however short the span; later ones must clear the end by more than rounding.
        limit = min(self._offset(time), max(self._span - 1e-9, 1e-9))
        while True:
            offset, index = min((self.taken[index] / rate, index) for index, rate in enumerate(self.rates))
            if offset >= limit:
                return
            self.taken[index] += 1
            yield index

    def is_due_between(self, first: float, last: float) -> bool:
        """Whether any time may fall on a frame that is shown from `first` until `last`."""
        low, high = max(self._offset(first) - 1e-9, 0), self._offset(last) + 1e-9
        return any(math.ceil(low * rate) <= high * rate for rate in self.rates)

    def _offset(self, time: float) -> float:
        return time - _ROUNDING - self.start


def _until_replaced(frames: Iterator[TimedFrame]) -> Iterator[tuple[av.VideoFrame, float, float]]:
    """Gives each frame with the times at which it comes on screen and leaves it."""
    shown = next(frames)
    for following in frames:
        yield shown.frame, shown.time, following.time
        shown = following
    yield shown.frame, shown.time, shown.time + max(shown.length, 2 * _ROUNDING)


def _damage(playback: Playback, reached: float, end: float) -> str | None:
    source, promised = playback.source, playback.source.promised_end
    if promised is not None and reached < min(promised, end) - max(SLACK, 2 * source.usual_length):
        return f"cut short: decodes to {reached:.1f} s of {promised:.1f} s"
    if times := [time for time in playback.damage if time < end]:
        return f"damaged: some of its frames did not decode in full, the first at about {min(times):.1f} s"
    return None


def _gaps(gaps: Sequence[tuple[float, float]]) -> str | None:
    if not gaps:
        return None
    first, last = max(gaps, key=lambda gap: gap[1] - gap[0])
    which = "a gap in its timestamps" if len(gaps) == 1 else f"{len(gaps)} gaps in its timestamps, the longest"
    return f"{which}: no new frame from {first:.1f} s to {last:.1f} s"


def _jumps(source: Source, start: float, end: float) -> str | None:
    jumps = [(time, length) for time, length in source.jumps if start + SLACK < time < end - SLACK]
    if not jumps:
        return None
    time, length = max(jumps, key=lambda jump: jump[1])
    which = "a gap in its timestamps" if len(jumps) == 1 else f"{len(jumps)} gaps in its timestamps, the longest"
    return f"{which}: they jump by {length:.1f} s at {time:.1f} s, where it plays straight on"
