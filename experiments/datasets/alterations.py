"""Ways in which footage differs from the labelled clips, as functions from a clip's frames to altered ones.

Frames are [time, height, width] grey bytes at `RATE` frames a second.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

RATE = 30


class Alteration(NamedTuple):
    """A change to the frames, and the rate at which its result is played."""

    apply: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    rate: float = RATE


def _resized(frames: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.array([cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames])


def _with_dropped_frames(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three frames in four are lost at random, and the last one stays on screen, as on a poor connection."""
    return frames[np.maximum.accumulate(np.arange(len(frames)) * (rng.random(len(frames)) < 0.25))]


def _with_blurred_bars(frames: np.ndarray, _: np.random.Generator) -> np.ndarray:
    """The clip lies over an enlarged and blurred copy of itself, as when it is saved for a phone."""
    height, width = frames.shape[1:]
    bar = height // 4 * 2
    middles = _resized(frames[:, :, width // 4 : -(width // 4)], 24, 48)
    canvas = np.array([cv2.resize(cv2.GaussianBlur(each, (0, 0), 1.5), (width, height + 2 * bar)) for each in middles])
    canvas[:, bar:-bar] = frames
    return canvas


def _with_plain_borders(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows, columns = frames.shape[1] // 8, frames.shape[2] // 4
    return np.pad(frames, ((0, 0), (rows, rows), (columns, columns)), constant_values=rng.integers(40, 256))


def _cropped(frames: np.ndarray, aspect: float) -> np.ndarray:
    margin = max(frames.shape[2] - round(aspect * frames.shape[1]), 0) // 2
    return frames[:, :, margin : frames.shape[2] - margin]


def _with_cuts(frames: np.ndarray, _: np.random.Generator) -> np.ndarray:
    """Two other still scenes come before the clip, and two after it."""
    others = np.repeat([frames[-1, ::-1], frames[0, :, ::-1]], RATE // 2, axis=0)
    return np.concatenate([others, frames, others[::-1]])


def _with_fades(frames: np.ndarray, _: np.random.Generator) -> np.ndarray:
    """The clip fades in from black over its first second, and out over its last."""
    steps = np.arange(len(frames), dtype=np.float32)
    return (frames * np.minimum(np.minimum(steps, steps[::-1]) / RATE, 1)[:, None, None]).astype(np.uint8)


def _at_night(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(frames.shape, np.float32)
    return (np.float32(0.3) * frames + 5 * noise).round().clip(0, 255).astype(np.uint8)


def _with_infrared_switch(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A dim first half, and then an imitation of infrared: a lamp lights the middle, and tones change their order."""
    half, (height, width) = len(frames) // 2, frames.shape[1:]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    tones = np.interp(np.arange(256), [0, 70, 130, 255], [40, 170, 140, 255]).astype(np.float32)
    lit = tones[frames[half:]] * (1 - 0.3 * (x**2 + y**2)).astype(np.float32)
    joined = np.concatenate([np.float32(0.3) * frames[:half], lit])
    return (joined + 2 * rng.standard_normal(frames.shape, np.float32)).round().clip(0, 255).astype(np.uint8)


ALTERATIONS = {
    "five_fps": Alteration(lambda frames, _: frames[:: RATE // 5], 5),
    "uneven_rate": Alteration(_with_dropped_frames),
    "blurred_bars": Alteration(_with_blurred_bars),
    "plain_borders": Alteration(_with_plain_borders),
    "portrait": Alteration(lambda frames, _: _cropped(frames, 3 / 4)),
    "square": Alteration(lambda frames, _: _cropped(frames, 1)),
    "squeezed": Alteration(lambda frames, _: _resized(frames, frames.shape[2] * 2 // 3, frames.shape[1])),
    "cuts": Alteration(_with_cuts),
    "fades": Alteration(_with_fades),
    "night": Alteration(_at_night),
    "infrared": Alteration(_with_infrared_switch),
}
