"""Gets the descriptors of many clips, from the cache or from the workers, and tells the user of those that fail."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, TypeVar

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo, UserError, log
from evjax.features.choosing import video_features
from evjax.features.protocol import PIECE, ExtractedClip
from evjax.io.video import VideoInfo, probe
from evjax.pipeline.execution.cluster import map_on_cluster
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.execution.workers import Task, finished, run_tasks
from evjax.pipeline.stages.descriptors import cached, extract_descriptors
from evjax.pipeline.stages.identity import IdentifiedClip, clip_of, identify_each
from evjax.pipeline.stages.pieces import Outcome, Plan, join_as_read, plan_reading, read_before
from evjax.records import Clip, SkippedVideo, VideoSet

T = TypeVar("T")

MOST_SHARED_OUT = 256  # Videos. More than these keep a cluster busy as they are.
_PIECE_WEIGHT = 16  # Of a long video's piece, beside a short clip, in how far the workers may run ahead.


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


class LongVideoScorer(Protocol):
    """Caches the scores of a clip's windows."""

    def has_window_scores(self, video: ExtractedClip) -> bool: ...
    def window_scores(self, video: ExtractedClip) -> object: ...


def extract_all(
    clips: Iterable[Clip | IdentifiedClip],
    count: int,
    settings: Settings,
    runtime: Runtime,
    scorer: LongVideoScorer | None = None,
) -> contextlib.closing[Generator[Outcome]]:
    """An outcome for each clip, in order. Workers start only if the cache lacks something, and end with the block.

    A `scorer` scores each long clip while it is being read. One that it has scored before is not read again.
    """
    videos = identify_each(clips, settings, runtime.cache)
    return contextlib.closing(_outcomes(videos, count, settings, runtime, scorer))


def _outcomes(
    videos: Iterable[IdentifiedClip | UnreadableVideo],
    count: int,
    settings: Settings,
    runtime: Runtime,
    scorer: LongVideoScorer | None,
) -> Generator[Outcome]:
    def shortened(plan: Plan) -> tuple[Plan, Sequence[IdentifiedClip | Outcome]]:
        """The plan, and what has to be read for it."""
        if not plan.pieces or isinstance(plan.video, UnreadableVideo):
            return plan, [plan.video]
        if scorer and (known := read_before(plan.video, runtime.cache)) and scorer.has_window_scores(known):
            return Plan(plan.video), [known]
        return plan, plan.pieces

    with contextlib.closing(plan_reading(videos, settings, runtime.cache)) as plans:
        given, ahead = itertools.tee(map(shortened, plans))
        first = list(itertools.islice(ahead, runtime.workers))  # Enough to tell whether any core will be spare.
        count += sum(len(parts) - 1 for _, parts in first)
        wanted = (part for _, parts in itertools.chain(first, ahead) for part in parts)
        with contextlib.closing(_extract_each(wanted, count, settings, runtime)) as outcomes:
            for plan, _ in given:
                if plan.pieces and isinstance(plan.video, IdentifiedClip):
                    size, name = len(plan.pieces), plan.video.clip.name
                    read = progress(itertools.islice(outcomes, size), size, f"Reading {name}")
                    yield join_as_read(plan, read, runtime.cache, scorer.window_scores if scorer else lambda _: None)
                else:
                    yield next(outcomes)


def _extract_each(
    videos: Iterable[IdentifiedClip | Outcome], count: int, settings: Settings, runtime: Runtime
) -> Generator[Outcome]:
    # With cores to spare, each feature gets a worker of its own; decoding again costs less than waiting.
    shares = len(settings.features) if count * len(settings.features) <= runtime.workers else 1
    workers = max(min(runtime.workers, count * shares), 1)

    def tasks(video: IdentifiedClip | Outcome) -> Sequence[Task[ExtractedClip] | Future]:
        if known := cached(video) if isinstance(video, IdentifiedClip) else video:
            return [finished(known)] * shares
        assert isinstance(video, IdentifiedClip)
        entries, clip = list(video.entries.items()), video.clip
        parts = [replace(video, entries=dict(entries[share % len(entries) :: shares])) for share in range(shares)]
        threads, weight = runtime.workers // workers, _PIECE_WEIGHT if (clip.end or 0) - clip.start > PIECE else 1
        return [Task(clip.path, partial(extract_descriptors, part, settings, threads), weight) for part in parts]

    has_warned = False
    with contextlib.closing(run_tasks(itertools.chain.from_iterable(map(tasks, videos)), workers)) as outcomes:
        while parts := list(itertools.islice(outcomes, shares)):
            outcome = max(parts, key=lambda each: isinstance(each, UnreadableVideo))
            if isinstance(outcome, ExtractedClip):
                entries = {name: entry for part in parts for name, entry in part.entries.items()}  # type: ignore[union-attr]
                outcome = replace(outcome, entries=entries)
                if not has_warned and any(entry.memory for entry in entries.values()):
                    log.warning(
                        "%s: the cache is full or read-only, so features are held in memory", runtime.cache.folder
                    )
                    has_warned = True
            yield outcome


def fill_cache(clips: Sequence[Clip | IdentifiedClip], settings: Settings, runtime: Runtime) -> Iterator[Outcome]:
    """Does all the work on each clip that needs no vocabulary, on the cluster if there is one."""
    read_pieces_on_cluster(clips, settings, runtime)
    outcomes = map_on_cluster(partial(_prefetch, settings), clips, len(clips), runtime, clip_of)
    with contextlib.closing(outcomes):
        yield from progress(outcomes, len(clips), "Reading videos")


def read_on_cluster(clips: Sequence[Clip | IdentifiedClip], settings: Settings, runtime: Runtime) -> None:
    """Lets a cluster, if there is one, fill the cache for a job that runs here. That job reports what fails."""
    if runtime.cluster and clips and clip_of(clips[0]).has_video:
        for _ in fill_cache(clips, settings, runtime):
            pass


def read_pieces_on_cluster(clips: Sequence[Clip | IdentifiedClip], settings: Settings, runtime: Runtime) -> None:
    """Shares out the pieces of a few long videos, which would otherwise keep only a few of a cluster's workers busy."""
    if not runtime.cluster or len(clips) > MOST_SHARED_OUT or not (clips and clip_of(clips[0]).has_video):
        return
    plans = plan_reading(identify_each(clips, settings, runtime.cache), settings, runtime.cache)
    if pieces := [piece for plan in plans for piece in plan.pieces]:
        with contextlib.closing(
            map_on_cluster(partial(_read, settings), pieces, len(pieces), runtime, clip_of)
        ) as read:
            list(progress(read, len(pieces), "Reading long videos"))


def _read(settings: Settings, clips: Iterable[IdentifiedClip], count: int, runtime: Runtime) -> Generator[Outcome]:
    with extract_all(clips, count, settings, runtime) as outcomes:
        yield from outcomes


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
