"""Cuts a long clip into pieces that workers read apart, and joins what they return.

The cuts depend on the clip alone, so the result is the same with any number of workers. Each piece is an ordinary span.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.features.protocol import PIECE, PIECE_OVERLAP, ExtractedClip
from evjax.io.storage.cache import Cache, Entry
from evjax.io.video import seekable_duration
from evjax.pipeline.execution.workers import Task, finished, run_tasks
from evjax.pipeline.stages.identity import READER_KEY, IdentifiedClip, descriptor_entries

_SURELY_QUICK = 1 << 20  # Bytes in a file that is not worth opening just to learn its length.
_SHORTEST_SPLIT = 1.5 * PIECE  # The last piece takes in a remainder of up to half a piece.
_DIGITS = 3  # Of a joined clip's duration, so that it comes out as expected.
Outcome = ExtractedClip | UnreadableVideo


class Plan(NamedTuple):
    """How a clip is read."""

    video: IdentifiedClip | UnreadableVideo
    pieces: Sequence[IdentifiedClip] = ()  # Empty if it is read whole.
    duration: float = 0.0  # Of the file, if it was measured.


def plan_reading(
    videos: Iterable[IdentifiedClip | UnreadableVideo], settings: Settings, cache: Cache
) -> Generator[Plan]:
    """A plan for each clip, in order. One that cannot be opened is to be read whole, and says then what is wrong."""
    entries_of = descriptor_entries(settings, cache)

    def duration_entry(video: IdentifiedClip) -> Entry:
        return cache.entry("durations", video.content, READER_KEY)

    def task(video: IdentifiedClip | UnreadableVideo) -> Task[float] | Future:
        if not (settings.split_long and isinstance(video, IdentifiedClip) and _may_be_long(video)):
            return finished(0.0)
        if known := duration_entry(video).load():
            return finished(float(known["seconds"]))
        return Task(video.clip.path, partial(_measure, video, duration_entry(video)))

    given, ahead = itertools.tee(videos)
    with contextlib.closing(run_tasks(map(task, ahead), workers=1, ahead=2)) as durations:
        for video, duration in zip(given, durations, strict=True):
            if isinstance(video, UnreadableVideo) or isinstance(duration, UnreadableVideo):
                yield Plan(video)
                continue
            spans = _piece_spans(video.clip.start, video.clip.end, duration)
            clips = [replace(video.clip, start=start, end=end) for start, end in spans]
            pieces = [replace(video, clip=clip, entries=entries_of(clip, video.content)) for clip in clips]
            yield Plan(video, pieces, duration)


def _may_be_long(video: IdentifiedClip) -> bool:
    return video.stamp[0] >= _SURELY_QUICK and (video.clip.end or math.inf) - video.clip.start >= _SHORTEST_SPLIT


def _measure(video: IdentifiedClip, entry: Entry) -> float:
    return float(entry.store({"seconds": np.array(seekable_duration(video.clip.path, video.clip.fps))})["seconds"])


def _piece_spans(start: float, end: float | None, duration: float) -> list[tuple[float, float | None]]:
    """The spans of a clip's pieces, or none if it is short. The last ends as the clip does.

    >>> _piece_spans(0.0, None, 310.0), _piece_spans(0.0, None, 170.0)
    ([(0.0, 122.0), (120.0, 242.0), (240.0, None)], [])
    """
    if (seconds := min(end or math.inf, duration) - start) < _SHORTEST_SPLIT:
        return []
    *starts, last = (start + PIECE * number for number in range(math.floor(seconds / PIECE + 0.5)))
    return [*((each, each + PIECE + PIECE_OVERLAP) for each in starts), (last, end)]


def _joined_entries(video: IdentifiedClip, cache: Cache) -> dict[str, Entry]:
    """These hold no descriptors. Their keys stand for those of the pieces, in whatever is computed from them."""
    return {name: cache.entry("descriptors", entry.key, PIECE, PIECE_OVERLAP) for name, entry in video.entries.items()}


def _summary_entry(video: IdentifiedClip, cache: Cache) -> Entry:
    return cache.entry("durations", [entry.key for entry in _joined_entries(video, cache).values()])


class _NotAsPlanned(Exception):
    """A piece is unreadable, or ends early."""


class _ComingPieces(Sequence[ExtractedClip]):
    """The pieces of a clip that is still being read. Asking for one waits for it."""

    def __init__(self, outcomes: Iterator[Outcome], count: int) -> None:
        self._outcomes, self._count = outcomes, count
        self.arrived: list[Outcome] = []

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: Any) -> Any:
        self.arrived += itertools.islice(self._outcomes, max(number + 1 - len(self.arrived), 0))
        piece = self.arrived[number]
        if isinstance(piece, UnreadableVideo) or (number + 1 < self._count and _ends_early(piece)):
            raise _NotAsPlanned
        return piece


def _ends_early(piece: ExtractedClip) -> bool:
    return piece.duration < PIECE + PIECE_OVERLAP - 1e-3


def join_as_read(
    plan: Plan, outcomes: Iterator[Outcome], cache: Cache, begin: Callable[[ExtractedClip], object]
) -> Outcome:
    """As `join_pieces`. Meanwhile `begin` works on the clip as it is expected to be, and takes pieces as they come.

    Whatever it caches is found again, unless the clip turns out to be shorter than its file says.
    """
    video, coming = plan.video, _ComingPieces(outcomes, len(plan.pieces))
    assert isinstance(video, IdentifiedClip)
    expected = round(min(video.clip.end or math.inf, plan.duration) - video.clip.start, _DIGITS)
    with contextlib.suppress(_NotAsPlanned):
        begin(ExtractedClip(video.clip, video.content, _joined_entries(video, cache), expected, pieces=coming))
    return join_pieces(video, [*coming.arrived, *outcomes], cache)


def join_pieces(video: IdentifiedClip, outcomes: Sequence[Outcome], cache: Cache) -> Outcome:
    """The whole clip. A file that was cut short ends with the first piece that does not reach its own end."""
    pieces: list[ExtractedClip] = []
    for outcome in outcomes:
        if isinstance(outcome, UnreadableVideo):
            return outcome
        pieces.append(outcome)
        if _ends_early(outcome):
            break
    duration = round(PIECE * (len(pieces) - 1) + pieces[-1].duration, _DIGITS)
    # Damage may recur all through a video. The first and the last mention say where it begins, and how it ends.
    warnings = list(dict.fromkeys(piece.warning for piece in pieces if piece.warning))
    warning = "; ".join(dict.fromkeys(warnings[:1] + warnings[-1:]))
    _summary_entry(video, cache).arrays(lambda: {"duration": np.array(duration), "warning": np.array(warning)})
    return ExtractedClip(video.clip, video.content, _joined_entries(video, cache), duration, warning or None, pieces)


def read_before(video: IdentifiedClip, cache: Cache) -> ExtractedClip | None:
    """A long clip as an earlier run found it. It has no descriptors, and serves only to find what was made of them."""
    if (summary := _summary_entry(video, cache).load()) is None:
        return None
    entries, warning = _joined_entries(video, cache), str(summary["warning"])
    return ExtractedClip(video.clip, video.content, entries, float(summary["duration"]), warning or None)
