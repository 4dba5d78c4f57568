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

Moment = tuple[np.ndarray, np.ndarray | None]  # A frame, and the flow in pixels a frame, or None if nothing moves.


class _Interval(NamedTuple):
    """A step, with the sampled frames that it covers."""

    frames: list[np.ndarray]
    step: Step
    length: float  # In frames, by the video's own timestamps.
    end: float  # In seconds.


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

    def push(self, frame: np.ndarray, shown_at: float) -> Iterator[Moment]:
        """Takes a frame, with the time in seconds at which its picture came on screen."""
        previous, self._shown_at = self._shown_at, shown_at
        step = None if shown_at == previous else self._changes.push(frame, is_long=bool(self._held))
        if previous is None:
            self._changed_at = shown_at
            return
        self._held.append(frame)
        if step is not None:
            since = max(previous, shown_at - _LONGEST_STEP) if self._is_still else self._changed_at
            # Sampling moves a picture by less than one frame, so a shorter length comes from broken timestamps.
            length = max((shown_at - since) * self._rate, len(self._held) - 1, 0.5)
            yield from self._settle(step.error)
            self._pending = _Interval(self._held, step, length, shown_at)
            self._held, self._is_still, self._changed_at = [], False, shown_at
        elif self._is_still or len(self._held) >= self._most_held:
            yield from self._settle(0.0)
            yield from ((each, None) for each in self._held)
            self._held, self._is_still, self._error_before = [], True, 0.0

    def finish(self) -> Iterator[Moment]:
        """Gives the frames that are still waiting."""
        ends_still = self._pending is not None and len(self._held) > 2 * len(self._pending.frames)
        yield from self._settle(0.0 if ends_still else None)
        yield from ((each, None) for each in self._held)

    def _settle(self, error_after: float | None) -> Iterator[Moment]:
        """Gives the pending step's frames. An error is 0 for a still scene, and None beyond the ends of the clip."""
        if self._pending is None:
            return
        (frames, (flow, error), length, end), self._pending = self._pending, None
        around = [each for each in (self._error_before, error_after) if each is not None]
        is_jump = bool(around) and (error > _CUT * max(around) + _LEAST_CUT or not any(around))
        is_cut = is_jump and end - self._jumped_at > _SHORTEST_SHOT
        if is_jump and flow is not None:
            self._jumped_at = end
        self._error_before = 0.0 if is_cut else error
        flow = None if flow is None or is_cut else flow * np.float32(1 / length)
        yield from ((frame, flow) for frame in frames)
