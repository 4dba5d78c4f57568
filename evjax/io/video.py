"""Reads videos as a player shows them, at a fixed rate and size, and writes simple ones."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from evjax.errors import UnreadableVideo
from evjax.io import watchdog
from evjax.io.bars import fills_frame, find_bars
from evjax.io.containers import check_duration
from evjax.io.decoding import Decoder, TimedFrame
from evjax.io.pictures import NO_BARS, Display

_ROUNDING = 6e-4  # Seconds. Matroska rounds times to milliseconds, so a frame can be stamped this much late.
_SHORTFALL = 0.25  # Seconds by which a healthy video may end before its headers say.


class VideoInfo(NamedTuple):
    width: int  # As shown: upright, in square pixels.
    height: int
    duration: float | None  # Seconds, as the headers state it.


class View(NamedTuple):
    """One way to sample a video."""

    rate: float  # Frames a second.
    height: int  # Pixels on the shorter side, which is the width of a portrait video.
    color: bool = False


def probe(path: str | Path) -> VideoInfo:
    """Reads the headers and the first frame, which carries the rotation. Raises `UnreadableVideo`."""
    with Decoder(Path(path)) as decoder:
        display = Display.of(decoder.first, decoder.stream.sample_aspect_ratio)
        whole_file = decoder.container.duration
        duration = decoder.stated_duration or (whole_file / av.time_base if whole_file else None)
        return VideoInfo(display.width, display.height, duration)


class VideoReader:
    """Streams the span from `start` to `end` seconds of a video, in memory that does not grow with its length.

    Frame k is what is on screen at `start + k / rate`: upright, at display aspect, and at one size for the whole
    video. Iterating raises `UnreadableVideo` unless there is at least one frame.

    Attributes:
        duration: After a full pass, the seconds that were read.
        warning: After a full pass, a line on any damage that was met, or None.
    """

    def __init__(
        self,
        path: str | Path,
        start: float = 0.0,
        end: float | None = None,
        *,
        threads: int = 1,
        crop_bars: bool = False,
    ) -> None:
        """One decoder thread suits one process for each core; `threads=0` gives a lone file every core."""
        if not 0 <= start < (math.inf if end is None else end):
            raise ValueError(f"expected 0 <= start < end, got {start} and {end}")
        self.path, self.start, self.end, self.threads = Path(path), start, end, threads
        self.crop_bars = crop_bars
        self.duration = 0.0
        self.warning: str | None = None

    def frames(self, rate: float, height: int, color: bool = False) -> Iterator[np.ndarray]:
        """Yields new uint8 arrays, [H, W] grey or [H, W, 3] RGB, whose shorter side is `height`."""
        return (picture for _, picture in self.sample([View(rate, height, color)]))

    def sample(self, views: Sequence[View]) -> Iterator[tuple[int, np.ndarray]]:
        """Serves several views from one pass of decoding. Yields (index of the view, frame), in time order."""
        if not views or not all(0 < view.rate < math.inf and view.height > 0 for view in views):
            raise ValueError(f"expected one or more views of positive rate and height, got {views}")
        self.duration, self.warning = 0.0, None
        end = math.inf if self.end is None else self.end
        schedule = _Schedule([view.rate for view in views], self.start, end)
        with Decoder(self.path, self.threads) as decoder:
            may_have_bars = self.crop_bars and (self.start > 0 or not fills_frame(decoder.first))
            bars = find_bars(self.path, self.start, end) if may_have_bars else NO_BARS
            display = Display.of(decoder.first, decoder.stream.sample_aspect_ratio, bars)
            reached = 0.0
            for frame, reached in _until_replaced(decoder.frames(self.start, schedule.is_due_between)):
                check_duration(self.path, reached)
                pictures: dict[int, np.ndarray] = {}
                for index in schedule.take_before(reached):
                    watchdog.beat()
                    if index not in pictures:
                        pictures[index] = display.picture(frame, views[index].height, views[index].color)
                    yield index, pictures[index].copy()  # A frame can repeat, and the caller may write to it.
                if reached - _ROUNDING >= end:
                    break
            if not any(schedule.taken):
                raise UnreadableVideo(self.path, f"the span starts at {self.start:g} s, but it ends at {reached:.2f} s")
            self.duration = min(reached, end) - self.start
            self.warning = _damage(decoder, reached, end)


class _Schedule:
    """The times `start + k / rate` before `end`, for several rates at once."""

    def __init__(self, rates: Sequence[float], start: float, end: float) -> None:
        self.rates, self.start = rates, start
        self.taken = [0] * len(rates)
        self._span = end - start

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


def _until_replaced(frames: Iterator[TimedFrame]) -> Iterator[tuple[av.VideoFrame, float]]:
    """Pairs each frame with the time at which it leaves the screen."""
    shown = next(frames)
    for following in frames:
        yield shown.frame, following.time
        shown = following
    yield shown.frame, shown.time + max(shown.length, 2 * _ROUNDING)


def _damage(decoder: Decoder, reached: float, end: float) -> str | None:
    promised = decoder.stated_duration
    if promised is not None and reached < min(promised, end) - _SHORTFALL:
        return f"cut short: decodes to {reached:.1f} s of {promised:.1f} s"
    if decoder.damaged_packets:
        return f"damaged: {decoder.damaged_packets} of its frames did not decode"
    return None


def write_video(path: str | Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Writes uint8 [H, W, 3] RGB frames as an H.264 MP4. The same frames give the same bytes."""
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise ValueError("a video needs at least one frame")
    height, width = first.shape[:2]
    with av.open(str(Path(path).absolute()), "w", format="mp4") as container:
        options = {"preset": "veryfast", "crf": "20"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = width, height
        codec.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"  # Halved chroma needs even sides.
        codec.thread_count = 1  # x264's output depends on its number of threads.
        for picture in itertools.chain([first], frames):
            if picture.shape != (height, width, 3):
                raise ValueError(f"expected frames of shape {(height, width, 3)}, got {picture.shape}")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))
