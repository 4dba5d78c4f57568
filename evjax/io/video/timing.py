"""The clock that all video reading shares: seconds as a player shows them, from the start of the file."""

from collections.abc import Callable
from typing import NamedTuple

import av

SLACK = 0.25  # Seconds by which the sound, the picture and the headers of a healthy video can disagree.
LONGEST_HOLD = 10.0  # Seconds. A longer step between two frames is a gap or, in an MPEG stream, a splice.
REORDER_DEPTH = 16  # The most frames that H.264 can hold back.

IsWanted = Callable[[float, float], bool]  # Whether anyone will look at the screen between two times.


class TimedFrame(NamedTuple):
    """A frame, and when it comes on screen. If the picture starts late, its first frame is shown until then."""

    frame: av.VideoFrame
    time: float
    length: float  # Seconds on screen, if no frame follows.
