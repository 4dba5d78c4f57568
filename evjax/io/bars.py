"""Finds the black bars of a letterboxed or pillarboxed video."""

from pathlib import Path

import av
import numpy as np

from evjax.io.decoding import Decoder
from evjax.io.pictures import Bars, Display

_SIDE = 480  # Most pixels on the shorter side of the pictures that are searched.
_OPENING = 3.0  # Seconds in which a video may fade in.
_BLACK, _DIM = 12, 0.12  # A bar is no brighter than that level, nor than that share of the picture.
_SPECKS = 0.03  # The share of a line that may be lit, by ringing or a small logo.
_THINNEST, _THICKEST, _UNEVEN = 0.02, 0.38, 0.03  # Shares of the side: of one bar, and of the two's difference.


def find_bars(path: Path, start: float, end: float) -> Bars:
    """Bars must stay black at every key frame of the span, and so after every cut. Most videos cost one frame."""
    with Decoder(path) as decoder:
        frames, first = decoder.frames(start, lambda *_: True), None
        for frame, time, _ in frames:
            if time >= end and first is not None:
                break
            if first is None:
                first, stored = time, Display(frame.width, frame.height, False, False, False)
                brightest = _grey(frame, stored)
            brightest = np.maximum(brightest, _grey(frame, stored))
            lit = _lit(brightest)
            if min(lit[[0, -1]].mean(1).max(), lit[:, [0, -1]].mean(0).max()) > _SPECKS:
                return Bars()
            decoder.keys_only = decoder.keys_only or time > first + _OPENING or any(_bars(lit))
    return _bars(lit)


def _grey(frame: av.VideoFrame, stored: Display) -> np.ndarray:
    return stored.picture(frame, min(stored.width, stored.height, _SIDE), color=False)


def _lit(picture: np.ndarray) -> np.ndarray:
    return picture > np.clip(_DIM * np.percentile(picture[::4, ::4], 95), 2, _BLACK)


def _bars(lit: np.ndarray) -> Bars:
    return Bars(*_pair(lit), *_pair(lit.T))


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
