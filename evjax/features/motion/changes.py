"""Finds the optical flow where something moved, and none where frames differ only by noise, light or an edit.

Changes are measured as squared differences of grey levels, averaged over a small window at the flow's resolution.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from evjax.features.motion.flow import FLOW_STEP, dense_inverse_search
from evjax.features.motion.lighting import in_equal_light

_WINDOW = (5, 5)
_LEAST_CHANGE = 6.0  # Compression alone seldom changes a still picture by more.
_OVER_NOISE = 6.0  # How many times the noise a change must be.
_ECHO, _MOST_ECHO = 0.03, 60.0  # A codec goes on refining a repeated frame, by this share of the last change at most.
_ECHO_DECAY = 0.9  # For each frame.
_IS_UNCLIPPED = np.isin(np.arange(256), range(25, 247))  # Noise is cut short in darker and brighter places.
_PAN = 0.1  # The camera's speed from which it is compensated, in pixels of the flow's resolution.
_UNEXPLAINED = 0.5  # The least share of a dissolve's change that flow cannot explain.
_STEADY = 0.7  # The least correlation between the successive differences of a dissolve.
_LEAST_CUT = 40.0  # The unexplained change from which two pictures may be of different scenes.
_SAME_SCENE = 0.75  # The least correlation between two coarse pictures of one scene, once flow has aligned them.
_PATCH_STRIDE = 5  # A quarter faster than OpenCV's 4, and as accurate in recognition.
_FINE_STRIDE, _FINE_ITERATIONS = 3, 24  # Of the second search across a gap.
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Step(NamedTuple):
    """The motion from one frame to a later one."""

    flow: np.ndarray | None  # [2, H / 2, W / 2] in pixels, without the camera's part. None if nothing moved.
    error: float  # The mean squared difference that the flow leaves unexplained, or 0 for an edit.


class ChangeDetector:
    """Compares each frame with the last one that differed, and searches for flow only if this one differs too."""

    def __init__(self) -> None:
        self._search = dense_inverse_search()
        self._search.setPatchStride(_PATCH_STRIDE)
        self._fine_search = dense_inverse_search()
        self._fine_search.setPatchStride(_FINE_STRIDE)
        self._fine_search.setGradientDescentIterations(_FINE_ITERATIONS)
        self._reference: np.ndarray | None = None
        self._difference: np.ndarray | None = None  # That of the last step, at unit length.
        self._noise = self._echo = 0.0

    def push(self, frame: np.ndarray, is_long: bool = False, is_gap: bool = False) -> Step | None:
        """The step that leads to this grey frame, or None if it is the first or shows nothing new.

        Things move further in a long step, so its flow is searched for again from the first result. That search is
        finer across a gap between the video's own frames, where they may have moved fast as well.
        """
        small = cv2.resize(frame, None, fx=1 / FLOW_STEP, fy=1 / FLOW_STEP, interpolation=cv2.INTER_AREA)
        if self._reference is None:
            self._reference = small
            self._places = np.ascontiguousarray(np.indices(small.shape, np.float32)[::-1].transpose(1, 2, 0))
            return None
        relit = in_equal_light(self._reference, small)
        before, after = relit or (self._reference, small)
        difference = _subtract(before, after)
        change = _energy(difference)
        peak, self._echo = float(change.max()), _ECHO_DECAY * self._echo
        # The noise was measured in an earlier frame, and cannot now be more than this whole change.
        is_new = peak > self._echo and (
            peak > _threshold(self._noise) or peak > _threshold(_noise_level(change, after))
        )
        if is_new or relit:
            self._reference = small
        if not is_new:
            return None
        self._echo = min(_ECHO * peak, _MOST_ECHO)
        flow = self._search.calc(before, after, None)  # type: ignore[call-overload]
        if is_long:
            flow = (self._fine_search if is_gap else self._search).calc(before, after, flow)
        return self._step(before, after, flow, change, self._repeats_last(difference))

    def _repeats_last(self, difference: np.ndarray) -> bool:
        """Whether the picture changed as it did in the last step, which it does all through a dissolve."""
        last, self._difference = self._difference, difference.ravel() / np.float32(cv2.norm(difference))
        return last is not None and bool(last @ self._difference > _STEADY)

    def _step(
        self, before: np.ndarray, after: np.ndarray, flow: np.ndarray, change: np.ndarray, is_steady: bool
    ) -> Step:
        """Keeps the part of a flow that is motion."""
        aligned = _sampled(after, self._places + flow)
        residual = _energy(_subtract(before, aligned))
        self._noise, error = _noise_level(residual, after), cv2.mean(residual)[0]
        if error > _LEAST_CUT and _are_other_scenes(before, aligned):
            return Step(None, 0.0)
        flow = np.ascontiguousarray(flow.transpose(2, 0, 1))
        samples = flow[:, 1::3, 1::3].reshape(2, -1)
        camera = np.partition(samples, samples.shape[1] // 2)[:, samples.shape[1] // 2]
        if math.hypot(*camera) > _PAN:
            change = _energy(_subtract(before, _shifted(after, *camera)))
        moved = (change > _threshold(self._noise)).view(np.uint8)
        if not cv2.countNonZero(moved):
            return Step(None, error)
        if is_steady and cv2.mean(residual, moved)[0] > _UNEXPLAINED * cv2.mean(change, moved)[0]:
            return Step(None, 0.0)  # With no error here, the dissolve's first step is dropped too, as a cut.
        flow -= camera[:, None, None]
        # A soft edge keeps the mask itself from making motion boundaries.
        flow *= cv2.blur(cv2.dilate(moved, _NEIGHBOURS) * np.float32(FLOW_STEP), (3, 3))
        return Step(flow, error)


def _threshold(noise: float) -> float:
    return _LEAST_CHANGE + _OVER_NOISE * noise


def _subtract(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cv2.subtract(first, second, dtype=cv2.CV_32F)


def _energy(difference: np.ndarray) -> np.ndarray:
    return cv2.blur(difference * difference, _WINDOW)


def _noise_level(energy: np.ndarray, picture: np.ndarray) -> float:
    """The median energy or, if much of the picture is clipped and so has no noise, the lower quartile of the rest."""
    samples = energy[2::4, 2::4].flatten()
    unclipped = samples[_IS_UNCLIPPED.take(picture[2::4, 2::4]).ravel()]
    samples.sort()
    unclipped.sort()
    median = samples[samples.size // 2]
    return float(max(median, unclipped[len(unclipped) // 4]) if len(unclipped) > samples.size // 8 else median)


def _are_other_scenes(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two aligned pictures are unrelated. They are compared at a coarse scale, where noise averages out."""
    coarse = np.array([cv2.blur(image, _WINDOW)[2::4, 2::4] for image in (first, second)], float).reshape(2, -1)
    coarse -= coarse.sum(1, keepdims=True) / coarse.shape[1]
    (xx, xy), (_, yy) = (coarse @ coarse.T).tolist()
    return bool(xy < _SAME_SCENE * math.sqrt(xx * yy))


def _sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _shifted(image: np.ndarray, x: float, y: float) -> np.ndarray:
    """The image as it was before the camera's pan moved it by (x, y)."""
    shift = np.array([[1, 0, -x], [0, 1, -y]], np.float32)
    return cv2.warpAffine(image, shift, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
