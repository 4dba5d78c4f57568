"""Gets the descriptors of many clips, from the cache or from the workers, and tells the user of those that fail."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo, UserError, log
from evjax.features.choosing import video_features
from evjax.features.protocol import ExtractedClip
from evjax.io.video import VideoInfo, probe
from evjax.pipeline.execution.cluster import map_on_cluster
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.execution.workers import Task, finished, run_tasks
from evjax.pipeline.stages.descriptors import cached, extract_descriptors
from evjax.pipeline.stages.identity import IdentifiedClip, clip_of, identify_each
from evjax.records import Clip, SkippedVideo, VideoSet

T = TypeVar("T")
Outcome = ExtractedClip | UnreadableVideo


@dataclass
class ReadProblems:
    """The one place where the user is told of unreadable and damaged videos.

    An unreadable video is skipped with a warning or, if `is_fatal`, is kept for `refuse` to name with the rest.
    """

    is_fatal: bool = False
    skipped: list[SkippedVideo] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)

    def add(self, error: UnreadableVideo) -> None:
        self.skipped.append(SkippedVideo(str(error.path), error.cause))
        if not self.is_fatal:
            log.warning("skipped %s", error)

    def add_damage(self, clip: Clip, warning: str | None) -> None:
        if warning:
            self.damaged.append(f"{clip.path}: {warning}")
            log.warning(self.damaged[-1])

    def readable(self, outcomes: Iterable[T | UnreadableVideo]) -> Iterator[T]:
        """Passes on all but the failures."""
        for outcome in outcomes:
            if isinstance(outcome, UnreadableVideo):
                self.add(outcome)
                continue
            if isinstance(outcome, ExtractedClip):
                self.add_damage(outcome.clip, outcome.warning)
            yield outcome

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(map(str, self.skipped))

    def refuse(self) -> None:
        if self.skipped:
            raise UserError("; ".join(dict.fromkeys(self.lines)))


def probe_all(clips: Sequence[Clip], runtime: Runtime) -> list[VideoInfo | UnreadableVideo]:
    tasks: list[Task[VideoInfo]] = [Task(clip.path, partial(probe, clip.path, fps=clip.fps)) for clip in clips]
    return list(run_tasks(tasks, min(runtime.workers, 1 + len(clips) // 100)))


def identify_set(
    videos: VideoSet, settings: Settings, runtime: Runtime, problems: ReadProblems
) -> list[IdentifiedClip]:
    """The clips whose files can be read at all."""
    clips = progress(videos.clips, len(videos.clips), f"Checking {videos.name}")
    return list(problems.readable(identify_each(clips, settings, runtime.cache)))


def try_opening(videos: Sequence[IdentifiedClip], runtime: Runtime, problems: ReadProblems) -> None:
    """Opens each video that the cache does not know, to find the unreadable ones before any long work."""
    unknown = {each.clip.path: each.clip for each in videos if not all(e.path.exists() for e in each.entries.values())}
    list(problems.readable(probe_all(list(unknown.values()), runtime)))


def extract_all(
    clips: Iterable[Clip | IdentifiedClip], count: int, settings: Settings, runtime: Runtime
) -> contextlib.closing[Generator[Outcome]]:
    """An outcome for each clip, in order. Workers start only if the cache lacks something, and end with the block."""
    return contextlib.closing(_outcomes(identify_each(clips, settings, runtime.cache), count, settings, runtime))


def _outcomes(
    clips: Iterable[IdentifiedClip | UnreadableVideo], count: int, settings: Settings, runtime: Runtime
) -> Generator[Outcome]:
    # With cores to spare, each feature gets a worker of its own; decoding again costs less than waiting.
    shares = len(settings.features) if count * len(settings.features) <= runtime.workers else 1
    workers = max(min(runtime.workers, count * shares), 1)

    def tasks(video: IdentifiedClip | UnreadableVideo) -> Sequence[Task[ExtractedClip] | Future]:
        if known := video if isinstance(video, UnreadableVideo) else cached(video):
            return [finished(known)] * shares
        assert isinstance(video, IdentifiedClip)
        entries = list(video.entries.items())
        parts = [replace(video, entries=dict(entries[share % len(entries) :: shares])) for share in range(shares)]
        threads = runtime.workers // workers
        return [Task(video.clip.path, partial(extract_descriptors, part, settings, threads)) for part in parts]

    given, ahead = itertools.tee(clips)
    with contextlib.closing(run_tasks(itertools.chain.from_iterable(map(tasks, ahead)), workers)) as outcomes:
        for video in given:
            outcome = max(itertools.islice(outcomes, shares), key=lambda each: isinstance(each, UnreadableVideo))
            if isinstance(outcome, ExtractedClip) and isinstance(video, IdentifiedClip):
                outcome = replace(outcome, clip=video.clip, entries=video.entries)
            yield outcome


def fill_cache(clips: Sequence[Clip | IdentifiedClip], settings: Settings, runtime: Runtime) -> Iterator[Outcome]:
    """Does all the work on each clip that needs no vocabulary, on the cluster if there is one."""
    outcomes = map_on_cluster(partial(_prefetch, settings), clips, len(clips), runtime, clip_of)
    with contextlib.closing(outcomes):
        yield from progress(outcomes, len(clips), "Reading videos")


def read_on_cluster(clips: Sequence[Clip | IdentifiedClip], settings: Settings, runtime: Runtime) -> None:
    """Lets a cluster, if there is one, fill the cache for a job that runs here. That job reports what fails."""
    if runtime.cluster and clips and clip_of(clips[0]).has_video:
        for _ in fill_cache(clips, settings, runtime):
            pass


def _prefetch(
    settings: Settings, clips: Iterable[Clip | IdentifiedClip], count: int, runtime: Runtime
) -> Generator[Outcome]:
    with extract_all(clips, count, settings, runtime) as outcomes:
        for outcome in outcomes:
            for feature in video_features(settings) if isinstance(outcome, ExtractedClip) else ():
                feature.prefetch(outcome, runtime.cache)  # type: ignore[arg-type]
            yield outcome


class Arrivals:
    """The outcomes of distinct videos as the workers deliver them, which may be asked for in any order."""

    def __init__(self, videos: Sequence[IdentifiedClip], outcomes: Iterable[Outcome]) -> None:
        shown = progress(outcomes, len(videos), "Reading videos")
        self._coming = zip((video.identity for video in videos), shown, strict=True)
        self._arrived: dict[object, Outcome] = {}
        self._count = len(videos)

    def of(self, video: IdentifiedClip) -> Outcome:
        """Waits for a video. A copy is read once, but keeps its own name."""
        while video.identity not in self._arrived:
            self._arrived.update([next(self._coming)])
            if len(self._arrived) == self._count:
                next(self._coming, None)  # Ends the progress bar.
        if isinstance(found := self._arrived[video.identity], ExtractedClip):
            return replace(found, clip=video.clip)
        return UnreadableVideo(video.clip.path, found.cause)
