"""A model's prediction for each of a stream of clips, here or on a cluster."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.features.protocol import Encodings, ExtractedClip
from evjax.io.storage.eviction import discard, size_limit, size_of
from evjax.io.storage.model_file import load, save
from evjax.methods.scoring import likeliest
from evjax.pipeline.execution.cluster import map_on_cluster
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.analysis import VideoAnalyzer
from evjax.pipeline.stages.encodings import is_empty
from evjax.pipeline.stages.identity import IdentifiedClip, clip_of
from evjax.pipeline.stages.opening import ModelJob
from evjax.pipeline.stages.reading import MOST_SHARED_OUT, Outcome, ReadProblems, extract_all, read_pieces_on_cluster
from evjax.pipeline.stages.scoring import BATCH, BatchClassifier
from evjax.records import BACKGROUND, Clip, Model, Prediction, Segment

_load_once = functools.lru_cache(1)(load)


def predict_stream(
    job: ModelJob,
    clips: Iterable[Clip | IdentifiedClip],
    count: int,
    problems: ReadProblems,
    *,
    timelines: bool = False,
) -> Iterator[Prediction]:
    """Yields a prediction for each clip, in order, in memory that does not grow with their number."""
    with contextlib.ExitStack() as stack:
        model: Model | Path = job.model
        if job.runtime.cluster and count <= MOST_SHARED_OUT:
            read_pieces_on_cluster(clips := list(clips), job.settings, job.runtime)
        if job.runtime.cluster:  # A model can be large, so workers fetch it once, from the cache that they share.
            save(job.model, model := stack.enter_context(job.runtime.cache.scratch()))
        predict = functools.partial(_predict_batch, model, job.settings, timelines)
        results = stack.enter_context(contextlib.closing(map_on_cluster(predict, clips, count, job.runtime, clip_of)))
        for prediction, error in progress(results, count, "Scoring videos"):
            if error:
                problems.add(error)
            problems.add_damage(prediction.clip, prediction.warning)
            yield prediction


def _predict_batch(
    given: Model | Path,
    settings: Settings,
    timelines: bool,
    clips: Iterable[Clip | IdentifiedClip],
    count: int,
    runtime: Runtime,
) -> Generator[tuple[Prediction, UnreadableVideo | None]]:
    model = given if isinstance(given, Model) else _load_once(given)
    analyzer, classify = VideoAnalyzer(model, settings, runtime.cache), BatchClassifier(model.scorer, settings)
    link, events = model.scorer.classifier.link, model.events
    may_be_background = model.knows_background or model.is_open

    def short_clip(clip: Clip, video: ExtractedClip, scores: np.ndarray) -> Prediction:
        event = int(likeliest(scores[None, :-1], link, may_be_background)[0])
        label, whole = (*events, BACKGROUND)[event], np.array([[clip.start, clip.start + video.duration]])
        timeline: tuple[Segment, ...] = ()
        if timelines:
            timeline = analyzer.findings(whole, scores[None]).segments if model.windowing else analyzer.timeline(video)
        return Prediction(
            *(clip, events, scores[:-1].copy(), label),  # A view would keep its whole batch alive.
            evidence=analyzer.evidence(video, event) if model.concepts else None,
            timeline=timeline,
            concept_scores=analyzer.concept_scores(video).scores.max(0) if model.concepts else None,
            background=float(scores[-1]),
        )

    def long_video(clip: Clip, video: ExtractedClip) -> Prediction:
        found = analyzer.findings(*analyzer.window_scores(video))
        timeline = found.segments if timelines else ()
        label = found.label
        if label == BACKGROUND and not may_be_background:  # No event is sure, but one is stated.
            label = events[found.scores.argmax()]
        return Prediction(clip, events, found.scores, label, timeline=timeline, background=found.background)

    def encoded(outcome: Outcome) -> Encodings | None:
        return (
            analyzer.encodings(outcome)
            if isinstance(outcome, ExtractedClip) and not analyzer.is_long(outcome)
            else None
        )

    room = size_limit() / 2

    def keep_little(video: ExtractedClip, is_scored: bool) -> None:
        """A long video's cached scores take the place of its descriptors. Short clips may fill half of the cache."""
        nonlocal room
        fresh = [entry for each in video.pieces or [video] if each.is_fresh for entry in each.entries.values()]
        if (is_scored and video.pieces) or (room := room - sum(map(size_of, fresh))) < 0:
            discard(runtime.cache, fresh)

    listed, ahead = itertools.tee(clips)
    with extract_all(ahead, count, settings, runtime, analyzer if model.windowing else None) as outcomes:
        # Each video is encoded as it arrives, while the workers decode the next ones.
        for batch in _batches((outcome, encoded(outcome)) for outcome in analyzer.prepared(outcomes)):
            short = [encodings for _, encodings in batch if encodings]
            empty = np.array([model.is_open and is_empty(encodings) for encodings in short], bool)
            rows = iter(analyzer.class_scores(classify(short), empty))
            for outcome, encodings in batch:
                clip = replace(clip_of(next(listed)), features={})
                if isinstance(outcome, ExtractedClip):
                    found = short_clip(clip, outcome, next(rows)) if encodings else long_video(clip, outcome)
                    keep_little(outcome, is_scored=not encodings)
                    yield (
                        found._replace(warning=outcome.warning, content=outcome.content, duration=outcome.duration),
                        None,
                    )
                else:
                    nothing, evidence = np.full(len(events), np.nan), () if model.concepts else None
                    yield Prediction(clip, events, nothing, unreadable=str(outcome), evidence=evidence), outcome


def _batches(pairs: Iterable[tuple[Outcome, Encodings | None]]) -> Iterator[list[tuple[Outcome, Encodings | None]]]:
    """A video with no encodings ends its batch, so that a long one is scored while the next is decoded."""
    batch = []
    for pair in pairs:
        batch.append(pair)
        if len(batch) == BATCH or not pair[1]:
            yield batch
            batch = []
    if batch:
        yield batch
