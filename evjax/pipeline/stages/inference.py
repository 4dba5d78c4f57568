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
from evjax.features.protocol import ExtractedClip
from evjax.io.storage.model_file import load, save
from evjax.methods.scoring import event_scores, likeliest
from evjax.pipeline.execution.cluster import map_on_cluster
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.analysis import VideoAnalyzer
from evjax.pipeline.stages.identity import IdentifiedClip, clip_of
from evjax.pipeline.stages.opening import ModelJob
from evjax.pipeline.stages.reading import ReadProblems, extract_all
from evjax.pipeline.stages.scoring import BATCH, BatchClassifier
from evjax.records import BACKGROUND, Clip, Model, Prediction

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
    link, knows_background = model.scorer.classifier.link, model.knows_background

    def prediction(clip: Clip, video: ExtractedClip, scores: np.ndarray, event: int) -> Prediction:
        return Prediction(
            clip,
            model.events,
            scores.copy(),  # A view would keep its whole batch alive.
            (*model.events, BACKGROUND)[event],
            warning=video.warning,
            evidence=analyzer.evidence(video, event) if model.concepts else None,
            timeline=analyzer.timeline(video) if timelines else (),
            content=video.content,
            duration=video.duration,
            concept_scores=analyzer.concept_scores(video).scores.max(0) if model.concepts else None,
        )

    listed, ahead = itertools.tee(clips)
    with extract_all(ahead, count, settings, runtime) as outcomes:
        # Each video is encoded as it arrives, while the workers decode the next ones.
        seen = ((each, analyzer.encodings(each) if isinstance(each, ExtractedClip) else None) for each in outcomes)
        while batch := list(itertools.islice(seen, BATCH)):
            scores = event_scores(classify(encodings for _, encodings in batch if encodings), link, len(model.events))
            rows = zip(scores, likeliest(scores, link, knows_background), strict=True)
            for outcome, _ in batch:
                clip = replace(clip_of(next(listed)), features={})
                if isinstance(outcome, ExtractedClip):
                    yield prediction(clip, outcome, *next(rows)), None
                else:
                    nothing, evidence = np.full(len(model.events), np.nan, scores.dtype), () if model.concepts else None
                    yield Prediction(clip, model.events, nothing, unreadable=str(outcome), evidence=evidence), outcome
