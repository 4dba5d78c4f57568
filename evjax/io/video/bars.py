"""Finds the black bars of a letterboxed or pillarboxed video."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from evjax.io.video.pictures import NO_BARS, Bars, Display
from evjax.io.video.playback import Source, open_source
from evjax.io.video.timing import TimedFrame

_SIDE = 480  # Most pixels on the shorter side of the pictures that are searched.
_OPENING = 3.0  # Seconds in which a video may fade in.
_BLACK, _DIM = 12, 0.12  # A bar is no brighter than that level, nor than that share of the picture.
_SPECKS = 0.03  # The share of a line that may be lit, by ringing or a small logo.
_THINNEST, _THICKEST, _UNEVEN = 0.02, 0.38, 0.03  # Shares of the side: of one bar, and of the two's difference.


def fills_frame(frame: av.VideoFrame) -> bool:
    """Whether one frame is enough to rule out bars, as it is for most videos."""
    return _reaches_edges(_lit(_grey(frame, frame)))


def find_bars(path: Path, start: float, end: float, fps: float | None = None) -> Bars:
    """Finds the bars that stay black at every key frame of the span, and so after every cut."""
    with open_source(path, fps) as source:
        brightest, bars = np.zeros((1, 1), np.uint8), NO_BARS
        for frame, time, _ in frames_within(source, start, end):
            brightest = np.maximum(brightest, _grey(frame, source.first))
            if _reaches_edges(lit := _lit(brightest)):
                return NO_BARS
            bars = Bars(*_pair(lit), *_pair(lit.T))
            source.keys_only = source.keys_only or any(bars) or time > max(start, source.picture_start) + _OPENING
    return bars


def frames_within(source: Source, start: float, end: float) -> Iterator[TimedFrame]:
    """The frames of a span or, if the span lies in a gap, the frame that stays on screen through it."""
    held = None
    for timed in source.frames(start):
        if timed.time >= end:
            break
        held = timed if timed.time + timed.length <= start else None
        if held is None:
            yield timed
    if held:
        yield held


def _grey(frame: av.VideoFrame, first: av.VideoFrame) -> np.ndarray:
    """As it is stored, at one size for the whole video."""
    stored = Display(first.width, first.height, False, False, False)
    return stored.picture(frame, min(first.width, first.height, _SIDE), color=False)


def _reaches_edges(lit: np.ndarray) -> bool:
    return bool(min(lit[[0, -1]].mean(1).max(), lit[:, [0, -1]].mean(0).max()) > _SPECKS)


def _lit(picture: np.ndarray) -> np.ndarray:
    return picture > np.clip(_DIM * np.percentile(picture[::4, ::4], 95), 2, _BLACK)


def _pair(lit: np.ndarray) -> tuple[float, float]:
    """The bars above and below. They are alike in size and end in a straight edge, as a dark scene does not."""
    across = lit[:, lit.any(0)].mean(1) if lit.any() else np.zeros(len(lit))
    sides = across, across[::-1]
    depths = [int(np.argmax(side > _SPECKS)) for side in sides]
    reach = 2 + len(lit) // 60  # Compression blurs the edge.
    if not all(side[depth : depth + reach].max() > 0.5 for side, depth in zip(sides, depths, strict=True)):
        return 0, 0
    # Ringing lights a bar's last lines in part, so the picture starts at the first line that is mostly lit.
    top, bottom = (int(np.argmax(side > 0.5)) / len(lit) for side in sides)
    are_bars = min(top, bottom) >= _THINNEST and max(top, bottom) <= _THICKEST and abs(top - bottom) <= _UNEVEN
    return (top, bottom) if are_bars else (0, 0)
