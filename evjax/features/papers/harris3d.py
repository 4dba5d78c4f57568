"""Harris3D (Laptev 2005): places where the picture changes along all of x, y and t.

The points are the local maxima in x, y and t of `det(mu) - k trace(mu)^3`, where mu is the smoothed outer product of
the space-time gradient. As in Laptev et al. 2008, they are found at several scales, with no scale selection.

Time is counted in steps: step i leads from frame i to frame i + 1. The volume is padded by repeating gradients, not
pixels, so that steady motion does not seem to start or stop at a clip's ends and a frame's edges.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

SIGMAS = (2, 2**1.5, 4, 2**2.5)  # Pixels: the first four of Laptev et al.
TAUS = np.sqrt([0.5, 1], dtype=np.float32)  # Steps: their two durations, at half their 25 frames a second.
INTEGRATION = math.sqrt(2)  # How much wider mu is smoothed than the picture.
K = 0.005  # As in Laptev 2005. At 0.0005, steady motion and noise fire too.
THRESHOLD = 1.25**6  # The response goes as contrast^6: this asks for gradients of 1.25 grey levels along every axis.
REACH = 3  # Standard deviations at which a Gaussian is cut.
_MARGIN = 2  # Sigmas from the frame's edge within which smoothing bends the gradients.
_PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))  # The distinct entries of mu.


class Points(NamedTuple):
    """The interest points of one step. Each field is [n]."""

    y: np.ndarray  # As shares of the frame.
    x: np.ndarray
    sigma: np.ndarray
    tau: np.ndarray
    response: np.ndarray


class Harris3D:
    """Streams frames in, and some frames later the points of steps 1, 2, ... out, up to the last step but one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._levels = [Level(sigma) for sigma in SIGMAS]

    def push(self, frame: np.ndarray) -> Points | None:
        picture = frame.astype(np.float32)
        found = [points for level in self._levels if (points := level.push(picture)) is not None]
        return self._strongest(*found) if found else None

    def finish(self) -> Iterator[Points]:
        return map(self._strongest, *(level.finish() for level in self._levels))

    def _strongest(self, *found: Points) -> Points:
        points = Points(*map(np.concatenate, zip(*found, strict=True)))
        kept = np.argsort(-points.response, kind="stable")[: self._most]
        return Points(*(field[kept] for field in points))


class Level:
    """The detector at one sigma and every tau, on a picture shrunk until sigma is one pixel."""

    def __init__(self, sigma: float) -> None:
        self._sigma = sigma
        self._previous: np.ndarray | None = None
        self._gradients = _TemporalBlur(TAUS)
        self._moments = _TemporalBlur(TAUS * INTEGRATION)
        self._responses: deque[np.ndarray] = deque(maxlen=3)
        self._neighbourhoods: deque[np.ndarray] = deque(maxlen=3)  # The greatest response within one pixel.

    def push(self, picture: np.ndarray) -> Points | None:
        size = [round(side / self._sigma) for side in picture.shape[::-1]]
        smooth = _blur(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), 1)
        previous, self._previous = self._previous, smooth
        if previous is None or (gradients := self._gradients.push(_gradients(previous, smooth))) is None:
            return None
        moments = self._moments.push(_outer_products(gradients))
        return None if moments is None else self._maxima(moments)

    def finish(self) -> list[Points]:
        moments = [self._moments.push(_outer_products(gradients)) for gradients in self._gradients.finish()]
        found = [self._maxima(each) for each in [*moments, *self._moments.finish()] if each is not None]
        return [points for points in found if points is not None]

    def _maxima(self, moments: np.ndarray) -> Points | None:
        """The points of the step before this one."""
        self._responses.append(_response(moments))
        self._neighbourhoods.append(np.array([cv2.dilate(plane, np.ones((3, 3))) for plane in self._responses[-1]]))
        if len(self._responses) < 3:
            return None
        response, (before, now, after) = self._responses[1], self._neighbourhoods
        peaks = np.flatnonzero((response > THRESHOLD) & (response > before) & (response >= now) & (response >= after))
        scale, y, x = np.unravel_index(peaks, response.shape)
        _, height, width = response.shape
        sigma = np.full(len(peaks), self._sigma)
        return Points((y + 0.5) / height, (x + 0.5) / width, sigma, TAUS[scale], response.flat[peaks])


class _TemporalBlur:
    """Smooths a stream of [taus or 1, ...] arrays in time, once for each tau. Its ends are repeated."""

    def __init__(self, taus: np.ndarray) -> None:
        self._delay = round(REACH * float(taus.max()))
        self._span = 2 * self._delay + 1
        weights = np.exp(-0.5 * (np.arange(-self._delay, self._delay + 1) / taus[:, None, None]) ** 2)
        weights = (weights / weights.sum(-1, keepdims=True)).astype(np.float32)
        # The weights turn with the ring of arrays, which is cheaper than moving the arrays.
        self._weights = [np.roll(weights, turn, axis=-1) for turn in range(self._span)]
        self._count = 0

    def push(self, planes: np.ndarray) -> np.ndarray | None:
        if not self._count:
            self._ring = np.repeat(planes.reshape(len(planes), 1, -1), self._span, axis=1)
        self._ring[:, self._count % self._span] = planes.reshape(len(planes), -1)
        self._count += 1
        self._last = planes
        if self._count <= self._delay:
            return None
        return (self._weights[self._count % self._span] @ self._ring).reshape(-1, *planes.shape[1:])

    def finish(self) -> list[np.ndarray]:
        blurred = [self.push(self._last) for _ in range(self._delay if self._count else 0)]
        return [planes for planes in blurred if planes is not None]


def _blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    """Smooths a plane in place."""
    side = 2 * round(REACH * sigma) + 1
    return cv2.GaussianBlur(plane, (side, side), sigma, plane, borderType=cv2.BORDER_REPLICATE)


def _gradients(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The derivatives in x, y and t, halfway between two pictures: [1, 3, H, W]."""
    total = before + after
    x, y = (cv2.Sobel(total, -1, dx, 1 - dx, ksize=1, scale=0.25) for dx in (1, 0))
    inner = (plane[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] for plane in (x, y, after - before))
    margins = (_MARGIN, _MARGIN, _MARGIN, _MARGIN)
    return np.array([[cv2.copyMakeBorder(plane, *margins, cv2.BORDER_REPLICATE) for plane in inner]])


def _outer_products(gradients: np.ndarray) -> np.ndarray:
    """[taus, 3, H, W] -> [taus, 6, H, W], smoothed in space. Gradients count per sigma and per tau."""
    gradients[:, 2] *= TAUS[:, None, None]
    return np.array([[_blur(planes[i] * planes[j], INTEGRATION) for i, j in _PAIRS] for planes in gradients])


def _response(moments: np.ndarray) -> np.ndarray:
    """[taus, 6, H, W] -> [taus, H, W]."""
    xx, yy, tt, xy, xt, yt = moments.swapaxes(0, 1)
    determinant = tt * (xx * yy - xy * xy) + xt * (2 * xy * yt - yy * xt) - xx * yt * yt
    trace = xx + yy + tt
    return determinant - K * trace * trace * trace
