"""Turns a decoded frame into what a player shows, at a smaller size."""

import functools
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self, cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, ColorTrc

MAX_ASPECT = 4  # A longer picture is squeezed to this ratio, which bounds the work on each frame.

_PLANAR_YUV = re.compile(r"yuv[aj]?4\d\dp(?:(9|10|12|14|16)le)?")
# The shares of red and blue in luma, by ITU-T H.273 matrix code. Untagged video is taken as BT.601, as FFmpeg does.
_LUMA_SHARES = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT601_SHARES = (0.299, 0.114)
_UNSPECIFIED = 2  # H.273's code for a matrix, primaries or transfer that is not stated.
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_SDR_WHITE_NITS = 100
_HIGHLIGHT_KNEE = 0.5  # Light above this share of white is compressed, so that highlights keep some detail.


class Bars(NamedTuple):
    """The shares of a stored frame that are cut off."""

    top: float = 0
    bottom: float = 0
    left: float = 0
    right: float = 0

    def cut(self, image: np.ndarray) -> np.ndarray:
        top, bottom, left, right = (
            map(round, np.multiply(self, np.repeat(image.shape[:2], 2))) if any(self) else [0] * 4
        )
        return image[top : len(image) - bottom, left : image.shape[1] - right]


NO_BARS = Bars()


@dataclass(frozen=True)
class Display:
    """The size at which a video is shown, and the turn that sets its frames upright."""

    width: int
    height: int
    transposed: bool
    flip_x: bool  # Flips follow the transposition.
    flip_y: bool
    bars: Bars = NO_BARS

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: Fraction | None, bars: Bars = NO_BARS) -> Self:
        side_data = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if side_data is None else np.frombuffer(side_data, np.int32)[:5].tolist()
        stretch = float(pixel_aspect or 1)
        width, height = (
            round(frame.width * (1 - bars.left - bars.right) * max(stretch, 1)),
            round(frame.height * (1 - bars.top - bars.bottom) / min(stretch, 1)),
        )
        if abs(b) > abs(a):  # The matrix sends (x, y) to (a x + c y, b x + d y).
            return cls(height, width, True, c < 0, b < 0, bars)
        return cls(width, height, False, a < 0, d < 0, bars)

    def picture(self, frame: av.VideoFrame, shorter_side: int, color: bool) -> np.ndarray:
        """A new, upright, full-range uint8 array: [H, W, 3] RGB or [H, W] grey."""
        shorter = min(self.width, self.height)
        width, height = (round(shorter_side * min(side / shorter, MAX_ASPECT)) for side in (self.width, self.height))
        image = _convert(frame, (height, width) if self.transposed else (width, height), color, self.bars)
        if self.transposed:
            image = image.swapaxes(0, 1)
        return image[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1].copy()


def _convert(frame: av.VideoFrame, size: tuple[int, int], color: bool, bars: Bars) -> np.ndarray:
    """Shrinks first and converts after, so that only one cheap step sees a large frame."""

    def shrunk(image: np.ndarray) -> np.ndarray:
        # The two fields of an interlaced frame are different moments, so we keep one.
        return _resize(bars.cut(image[:: 2 if frame.interlaced_frame else 1]), size)

    planar = _PLANAR_YUV.fullmatch(frame.format.name)
    if planar is None:
        rgb = shrunk(_to_rgb(frame))
        return rgb if color else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)

    bits = int(planar[1] or 8)
    full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
    is_hdr = frame.color_trc in (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
    to_rgb = _yuv_to_rgb(frame.colorspace, bits, full_range)
    if not color and not is_hdr:
        luma = shrunk(_plane(frame, 0, bits))
        gain, black = _luma_scale(bits, full_range)
        return cv2.addWeighted(luma, gain, luma, 0, -gain * black, dtype=cv2.CV_8U)  # Rounds and saturates.

    yuv = cv2.merge([shrunk(_plane(frame, index, bits)) for index in range(3)])
    rgb = cv2.transform(yuv.astype(np.float32), to_rgb).clip(0, 255)
    if is_hdr:
        rgb = 255 * _tone_map(rgb / 255, frame.color_trc)
    rgb = cv2.convertScaleAbs(rgb)
    return rgb if color else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _to_rgb(frame: av.VideoFrame) -> np.ndarray:
    try:
        return frame.to_ndarray(format="rgb24", threads=1)
    except av.FFmpegError:  # FFmpeg refuses some colour tags, so the frame is taken as untagged.
        frame.colorspace = frame.color_primaries = frame.color_trc = _UNSPECIFIED
        return frame.to_ndarray(format="rgb24", threads=1)


def _plane(frame: av.VideoFrame, index: int, bits: int) -> np.ndarray:
    plane = frame.planes[index]
    samples = np.frombuffer(cast(bytes, plane), np.uint8 if bits == 8 else "<u2")
    return samples.reshape(plane.height, -1)[:, : plane.width]


def _resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Area averaging. OpenCV halves many times faster than it shrinks by any other factor, so large images halve."""
    width, height = size
    while True:
        rows, columns = image.shape[:2]
        if rows < 4 * height or columns < 4 * width or rows % 2 or columns % 2:
            break
        image = cv2.resize(image, (columns // 2, rows // 2), interpolation=cv2.INTER_AREA)
    if rows >= height and columns >= width:
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    if rows > height or columns > width:  # OpenCV averages areas only when neither side grows.
        image = cv2.resize(image, (min(columns, width), min(rows, height)), interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def _luma_scale(bits: int, full_range: bool) -> tuple[float, int]:
    """The gain and black level that take stored luma to 0..255."""
    return (255 / (2**bits - 1), 0) if full_range else (255 / (219 << bits - 8), 16 << bits - 8)


@functools.cache
def _yuv_to_rgb(colorspace: int, bits: int, full_range: bool) -> np.ndarray:
    """The [3, 4] affine map from stored Y, Cb, Cr to R, G, B in 0..255."""
    red, blue = _LUMA_SHARES.get(colorspace, _BT601_SHARES)
    green = 1 - red - blue
    from_cb, from_cr = 2 * (1 - blue), 2 * (1 - red)
    mixing = np.array([[1, 0, from_cr], [1, -from_cb * blue / green, -from_cr * red / green], [1, from_cb, 0]])
    gain, black = _luma_scale(bits, full_range)
    chroma_gain, neutral = gain if full_range else gain * 219 / 224, 1 << bits - 1
    linear = mixing * [gain, chroma_gain, chroma_gain]
    return np.column_stack([linear, -linear @ [black, neutral, neutral]])


def _tone_map(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Takes BT.2100 RGB (HLG or PQ) to BT.709 RGB, both in 0..1. Untreated, HDR looks dim and washed out."""
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    light = np.maximum(cv2.transform(nits, _BT2020_TO_BT709 / _SDR_WHITE_NITS), 0)
    excess = np.maximum(light - _HIGHLIGHT_KNEE, 0)
    return (np.minimum(light, _HIGHLIGHT_KNEE) + excess / (1 + excess / (1 - _HIGHLIGHT_KNEE))) ** (1 / 2.4)
