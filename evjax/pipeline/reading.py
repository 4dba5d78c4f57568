"""Gets many clips described: from the cache, or by the workers."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.io.video import VideoInfo, probe
from evjax.pipeline.describing import Described, Located, cached, describe, locate_each
from evjax.pipeline.progress import log, progress
from evjax.pipeline.runtime import Runtime
from evjax.pipeline.workers import Task, finished, run_tasks
from evjax.records import Clip

Outcome = Described | UnreadableVideo


def probe_all(clips: Sequence[Clip], runtime: Runtime) -> list[VideoInfo | UnreadableVideo]:
    tasks: list[Task[VideoInfo]] = [Task(clip.path, partial(probe, clip.path, fps=clip.fps)) for clip in clips]
    return list(run_tasks(tasks, min(runtime.workers, 1 + len(clips) // 100)))


def describe_all(
    clips: Iterable[Clip | Located], count: int, settings: Settings, runtime: Runtime
) -> contextlib.closing[Generator[Outcome]]:
    """An outcome for each clip, in order. Workers start only if the cache lacks something, and end with the block."""
    return contextlib.closing(_outcomes(locate_each(clips, settings, runtime.cache), count, settings, runtime))


def _outcomes(
    clips: Iterable[Located | UnreadableVideo], count: int, settings: Settings, runtime: Runtime
) -> Generator[Outcome]:
    # With cores to spare, each feature gets a worker of its own; decoding again costs less than waiting.
    shares = len(settings.features) if count * len(settings.features) <= runtime.workers else 1
    workers = max(min(runtime.workers, count * shares), 1)

    def tasks(clip: Located | UnreadableVideo) -> Sequence[Task[Described] | Future]:
        if known := clip if isinstance(clip, UnreadableVideo) else cached(clip):
            return [finished(known)] * shares
        assert isinstance(clip, Located)
        parts = [replace(clip, entries=dict([entry])) for entry in clip.entries.items()] if shares > 1 else [clip]
        return [Task(clip.clip.path, partial(describe, part, settings, runtime.workers // workers)) for part in parts]

    given, ahead = itertools.tee(clips)
    with contextlib.closing(run_tasks(itertools.chain.from_iterable(map(tasks, ahead)), workers)) as outcomes:
        for clip in given:
            outcome = max(itertools.islice(outcomes, shares), key=lambda each: isinstance(each, UnreadableVideo))
            if isinstance(outcome, Described) and isinstance(clip, Located):
                outcome = replace(outcome, located=clip)
            yield outcome


def sifted(outcomes: Iterable[Outcome], unreadable: list[str], prefix: str = "") -> Iterator[Described]:
    """The videos that were read. The user is told of damage, and of the others, which are added to `unreadable`."""
    for outcome in outcomes:
        if isinstance(outcome, UnreadableVideo):
            log.warning("%s%s", prefix, outcome)
            unreadable.append(str(outcome))
            continue
        if outcome.warning:
            log.warning("%s: %s", outcome.clip.path, outcome.warning)
        yield outcome


class Arrivals:
    """The outcomes of distinct videos, which may be asked for in any order."""

    def __init__(self, videos: Sequence[Located], outcomes: Iterable[Outcome]) -> None:
        shown = progress(outcomes, len(videos), "Reading videos")
        self._coming = zip((video.identity for video in videos), shown, strict=True)
        self._arrived: dict[object, Outcome] = {}
        self._count = len(videos)

    def of(self, video: Located) -> Outcome:
        """A copy of a video is read once, but keeps its own name."""
        while video.identity not in self._arrived:
            self._arrived.update([next(self._coming)])
            if len(self._arrived) == self._count:
                next(self._coming, None)  # Ends the progress bar.
        found = self._arrived[video.identity]
        return (
            replace(found, located=video)
            if isinstance(found, Described)
            else UnreadableVideo(video.clip.path, found.cause)
        )

    def readable(self, videos: Iterable[Located]) -> Iterator[Described]:
        return (each for each in map(self.of, videos) if isinstance(each, Described))

    def unreadable(self, videos: Iterable[Located]) -> list[UnreadableVideo]:
        return [each for each in map(self.of, videos) if isinstance(each, UnreadableVideo)]
