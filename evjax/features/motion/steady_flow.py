"""Optical flow at an even rate, from footage whose frames repeat, come at uneven times, or are cut together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evjax.features.motion.changes import ChangeDetector, Step

_LONGEST_STEP = 1.05  # Seconds. A picture that stays for longer is a still scene, not a slow frame rate.
_MOST_HELD = 14  # Frames. This bounds the frames that wait at a high sampling rate.
_CUT = 5.0  # How many times the error of the steps around it makes a step a cut.
_LEAST_CUT = 2.0  # The least error of a cut, in squared grey levels.
_SHORTEST_SHOT = 0.4  # Seconds. Jumps that come faster are slow footage under an overlay that keeps changing.
_GAP = 1.5  # Frames. A video's own frames that are further apart than this miss some of the motion.
# Flow across a gap is the chord of a path and the mean of a changing speed, so it understates speed and its change.
_DETOUR, _LONGEST_DETOUR = 0.2, 2.5  # The speed is multiplied by this power of the gap's length, up to so many frames.
_SLOPE = 0.8  # Plain interpolation would have 0.5.

Moment = tuple[np.ndarray, np.ndarray | None]  # A frame, and the flow in pixels a frame, or None if nothing moves.


class _Interval(NamedTuple):
    """A step, with the sampled frames that it covers."""

    frames: list[np.ndarray]
    step: Step  # Its flow is in pixels a frame.
    end: float  # In seconds.
    is_gap: bool  # Whether the video had no frames in it, and not merely frames in which nothing moved.


def _is_far_worse(error: float, usual: float) -> bool:
    """Whether flow explains a step so much worse than its neighbours that it may be a cut."""
    return error > _CUT * usual + _LEAST_CUT


def _within_step(
    flow: np.ndarray, before: np.ndarray | None, after: np.ndarray | None, frames: int
) -> list[np.ndarray]:
    """The flow in each of a step's frames, on a parabola through the steps around it. Their mean is `flow`.

    >>> [round(float(each), 2) for each in _within_step(np.array(2.0), np.array(1.0), np.array(3.0), frames=2)]
    [1.6, 2.4]
    """
    before, after = (flow if each is None else each for each in (before, after))
    slope, curvature = _SLOPE * (after - before), (after + before) / 2 - flow
    times = (np.arange(frames, dtype=np.float32) + 0.5) / frames - 0.5
    return [
        flow + time * slope + bend * curvature for time, bend in zip(times, times**2 - np.mean(times**2), strict=True)
    ]


class SteadyFlow:
    """Gives one flow for each frame after the first, a few frames late.

    The motion between two different pictures is divided by the time between them, and shared among the frames that
    were sampled in that time. So a speed does not depend on the video's frame rate. A step that flow explains far worse
    than the steps on both sides of it is a cut, or a camera's switch to infrared, and counts as no motion.
    """

    def __init__(self, rate: float) -> None:
        self._rate, self._most_held = rate, min(math.ceil(_LONGEST_STEP * rate), _MOST_HELD)
        self._changes = ChangeDetector()
        self._held: list[np.ndarray] = []  # Frames since the last change.
        self._is_still = False
        self._shown_at: float | None = None
        self._changed_at, self._jumped_at = 0.0, -math.inf
        self._pending: _Interval | None = None  # It waits for the next step, which tells whether it was a cut.
        self._error_before: float | None = None
        self._flow_before: np.ndarray | None = None

    def push(self, frame: np.ndarray, shown_at: float) -> Iterator[Moment]:
        """Takes a frame, with the time in seconds at which its picture came on screen."""
        previous, self._shown_at = self._shown_at, shown_at
        gap = 0.0 if previous is None else (shown_at - previous) * self._rate
        is_gap = gap > _GAP
        step = None if shown_at == previous else self._changes.push(frame, is_long=bool(self._held), is_gap=is_gap)
        if previous is None:
            self._changed_at = shown_at
            return
        self._held.append(frame)
        if step is not None:
            since = max(previous, shown_at - _LONGEST_STEP) if self._is_still else self._changed_at
            # Sampling moves a picture by less than one frame, so a shorter length comes from broken timestamps.
            length = max((shown_at - since) * self._rate, len(self._held) - 1, 0.5)
            if step.flow is not None:
                detour = min(gap, _LONGEST_DETOUR) ** _DETOUR if is_gap else 1
                step = step._replace(flow=step.flow * np.float32(detour / length))
            yield from self._settle(step.error, step.flow)
            self._pending = _Interval(self._held, step, shown_at, is_gap)
            self._held, self._is_still, self._changed_at = [], False, shown_at
        elif self._is_still or len(self._held) >= self._most_held:
            yield from self._settle(0.0)
            yield from ((each, None) for each in self._held)
            self._held, self._is_still, self._error_before, self._flow_before = [], True, 0.0, None

    def finish(self) -> Iterator[Moment]:
        """Gives the frames that are still waiting."""
        ends_still = self._pending is not None and len(self._held) > 2 * len(self._pending.frames)
        yield from self._settle(0.0 if ends_still else None)
        yield from ((each, None) for each in self._held)

    def _settle(self, error_after: float | None, flow_after: np.ndarray | None = None) -> Iterator[Moment]:
        """Gives the pending step's frames. An error is 0 for a still scene, and None beyond the ends of the clip."""
        if self._pending is None:
            return
        (frames, (flow, error), end, is_gap), self._pending = self._pending, None
        around = [each for each in (self._error_before, error_after) if each is not None]
        is_jump = bool(around) and (_is_far_worse(error, max(around)) or not any(around))
        is_cut = is_jump and end - self._jumped_at > _SHORTEST_SHOT
        if is_jump and flow is not None:
            self._jumped_at = end
        self._error_before = 0.0 if is_cut else error
        flow = None if is_cut else flow
        flow_before, self._flow_before = self._flow_before, flow
        if flow is None or not is_gap:
            yield from ((frame, flow) for frame in frames)
        else:
            may_be_cut = _is_far_worse(error_after or 0, error)
            flows = _within_step(flow, flow_before, None if may_be_cut else flow_after, len(frames))
            yield from zip(frames, flows, strict=True)
