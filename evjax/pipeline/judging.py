"""A model's verdict on each of a stream of clips, here or on a cluster."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from evjax.config import to_settings
from evjax.io.model_file import load_model, save_model
from evjax.methods.scoring import event_scores, likeliest
from evjax.pipeline.cluster import spread
from evjax.pipeline.describing import Described, Located, clip_of
from evjax.pipeline.progress import log, progress
from evjax.pipeline.reading import describe_all
from evjax.pipeline.runtime import Runtime
from evjax.pipeline.scoring import BATCH, Scoring
from evjax.pipeline.watching import Watcher
from evjax.records import BACKGROUND, Clip, Model, Verdict


def judge(
    model: Model, clips: Iterable[Clip | Located], count: int, runtime: Runtime, *, timelines: bool = False
) -> Iterator[Verdict]:
    """In order, and in memory that does not grow with their number."""
    with contextlib.ExitStack() as stack:
        handed: Model | Path = model
        if runtime.cluster:  # A model can be large, so workers fetch it once, from the cache that they share.
            save_model(model, handed := stack.enter_context(runtime.cache.scratch()))
        verdicts = spread(functools.partial(_judge, handed, timelines), clips, count, runtime)
        for verdict in progress(stack.enter_context(contextlib.closing(verdicts)), count, "Scoring videos"):
            if verdict.warning:
                log.warning("%s: %s", verdict.clip.path, verdict.warning)
            yield verdict


_load_once = functools.lru_cache(1)(load_model)


def _judge(
    given: Model | Path, timelines: bool, clips: Iterable[Clip | Located], count: int, runtime: Runtime
) -> Generator[Verdict]:
    model = given if isinstance(given, Model) else _load_once(given)
    settings, watcher = to_settings(model.settings), Watcher(model, runtime)
    scoring, link = Scoring(model.scorer, settings), model.scorer.classifier.link
    knows_background = model.knows_background

    def verdict(clip: Clip, video: Described, scores: np.ndarray, event: int) -> Verdict:
        return Verdict(
            clip,
            model.events,
            scores.copy(),  # A view would keep its whole batch alive.
            (*model.events, BACKGROUND)[event],
            warning=video.warning,
            evidence=watcher.evidence(video, event) if model.concepts else None,
            timeline=watcher.timeline(video) if timelines else (),
            content=video.content,
            duration=video.duration,
        )

    listed, ahead = itertools.tee(clips)
    with describe_all(ahead, count, settings, runtime) as outcomes:
        # Each video is encoded as it arrives, while the workers decode the next ones.
        seen = ((each, watcher.encodings(each) if isinstance(each, Described) else None) for each in outcomes)
        while batch := list(itertools.islice(seen, BATCH)):
            scores = event_scores(scoring(encodings for _, encodings in batch if encodings), link, len(model.events))
            rows = zip(scores, likeliest(scores, link, knows_background), strict=True)
            for outcome, _ in batch:
                clip = replace(clip_of(next(listed)), features={})
                if isinstance(outcome, Described):
                    yield verdict(clip, outcome, *next(rows))
                else:
                    nothing, evidence = np.full(len(model.events), np.nan, scores.dtype), () if model.concepts else None
                    yield Verdict(clip, model.events, nothing, unreadable=str(outcome), evidence=evidence)
