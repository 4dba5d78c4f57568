"""Finds the blurred or coloured borders that editors put around a video to fit it to another shape.

A border has no fine detail, and meets the picture in a straight seam. Sky and walls have no detail either, so a border
counts only if the opposite side has one of the same depth.
"""

from pathlib import Path

import av
import cv2
import numpy as np

from evjax.io.video.bars import frames_within
from evjax.io.video.pictures import NO_BARS, Bars, Display
from evjax.io.video.playback import open_source

_SIDE = 360  # Most pixels on the shorter side of the pictures that are searched.
_OPENING = 3.0  # Seconds in which a video may fade in.
_BLANK = 6.0  # The standard deviation of grey levels under which a picture shows too little to judge.
_SHARP = 2  # A second difference of more grey levels than this is detail; blur and rounding stay within it.
_SMOOTH, _SEAM = 0.08, 0.3  # Shares of a line that are sharp: at most for a border, and at least for its seams.
_FAINT_SEAM = 0.12  # One of two seams may be this faint, as where plain ground meets its own blurred copy.
_THINNEST, _THICKEST = 0.04, 0.38  # Shares of the side that one border may take.
_RINGING = 8  # Lines next to a seam in which compression may leave detail.


def may_have_borders(frame: av.VideoFrame) -> bool:
    """Whether more frames must be searched. For most videos, this one is enough to rule borders out."""
    picture = _grey(frame, frame)
    return _is_blank(picture) or any(_borders(_sharpness(picture)))


def find_borders(path: Path, start: float, end: float, fps: float | None = None) -> Bars:
    """Finds the borders that the key frames of a span have in common."""
    with open_source(path, fps) as source:
        total, count, borders = np.zeros((2, 1, 1), np.float32), 0, NO_BARS
        for frame, time, _ in frames_within(source, start, end):
            picture = _grey(frame, source.first)
            if not _is_blank(picture):
                sharp = _sharpness(picture)
                total, count = total + sharp, count + 1
                borders = _borders(total / count)
                if not any(borders) or not _are_smooth(sharp, borders):
                    return NO_BARS
            source.keys_only = source.keys_only or any(borders) or time > max(start, source.picture_start) + _OPENING
    return borders


def _grey(frame: av.VideoFrame, first: av.VideoFrame) -> np.ndarray:
    """The frame as it is stored, at one size for the whole video."""
    stored = Display(first.width, first.height, False, False, False)
    return stored.picture(frame, min(first.width, first.height, _SIDE), color=False)


def _is_blank(picture: np.ndarray) -> bool:
    return bool(picture[::4, ::4].std() < _BLANK)


def _sharpness(picture: np.ndarray) -> np.ndarray:
    """Where the picture has fine detail from row to row, and from column to column: [2, H, W] of true or false."""
    curvatures = [cv2.Sobel(picture, cv2.CV_16S, dx, dy, ksize=1) for dx, dy in ((0, 2), (2, 0))]
    return np.abs(curvatures) > _SHARP


def _borders(sharp: np.ndarray) -> Bars:
    """Each pair is sought in the middle half of its lines, which keeps clear of the other pair."""
    height, width = sharp.shape[1:]
    rows = sharp[0, :, width // 4 : width - width // 4].mean(1, np.float32)
    columns = sharp[1, height // 4 : height - height // 4].mean(0, np.float32)
    return Bars(*_pair(rows), *_pair(columns))


def _pair(detail: np.ndarray) -> tuple[float, float]:
    """The depths of two opposite borders, from the share of each line that is sharp."""
    lines = len(detail)
    # A seam is sharp on both the border's last line and the picture's first, so `seams[d]` is that at a depth of d.
    sides = np.array([detail, detail[::-1]])
    seams = np.minimum(sides, np.roll(sides, 1, axis=1))
    # Rounding to even sizes can put the picture a little off centre.
    nearby = cv2.dilate(seams, np.ones((1, 3), np.uint8))
    on_both_sides = (nearby.mean(0) > _SEAM) & (nearby.min(0) > _FAINT_SEAM)
    thinnest = max(round(_THINNEST * lines), 4)
    for depth in thinnest + np.flatnonzero(on_both_sides[thinnest : int(_THICKEST * lines)]):
        # The median lets a border carry a caption or a logo.
        level = np.median(sides[:, : max(depth - _RINGING, depth // 2)], axis=1).max()
        if level > _SMOOTH or detail[depth + 3 : -depth - 3].mean() < 3 * level:
            break
        depths = depth - 1 + seams[:, depth - 1 : depth + 3].argmax(1)
        is_abrupt = all(
            side[max(line - 6, 0) : line - 1].mean() < seam[line] / 3
            for side, seam, line in zip(sides, seams, depths, strict=True)
        )
        if is_abrupt and abs(depths[0] - depths[1]) <= 2:
            return float(depths[0]) / lines, float(depths[1]) / lines
    return 0, 0


def _are_smooth(sharp: np.ndarray, borders: Bars) -> bool:
    """Whether one picture has no detail where the borders are, as it would after a cut to a full frame."""
    outside = np.ones(sharp.shape[1:], bool)
    borders.cut(outside)[:] = False
    return bool(sharp[:, outside].mean() < 3 * _SMOOTH)
