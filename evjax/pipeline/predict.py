"""A model and videos to scores."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from evjax.config import to_settings
from evjax.errors import UnreadableVideo, UserError
from evjax.features.ready import READY, ready_shapes
from evjax.io.atomic import check_writable, write_files
from evjax.io.model_file import load_model
from evjax.io.sets import read_set
from evjax.io.tables import table_bytes
from evjax.methods.scoring import event_scores, likeliest
from evjax.pipeline.checks import check_same_kind, input_files
from evjax.pipeline.describing import Described, Located, locate_each
from evjax.pipeline.progress import log, progress
from evjax.pipeline.runtime import Location, Runtime
from evjax.pipeline.scoring import Scoring
from evjax.pipeline.watching import Watcher
from evjax.pipeline.workers import Outcome, describe_all
from evjax.records import BACKGROUND, Clip, Model, Predictions, Segment, VideoSet


def predict(
    model: Model | Location,
    *sets: Location,
    out: Location | None = None,
    timeline: Location | bool = False,
    cache: Location | None = None,
    workers: int | None = None,
) -> Predictions:
    """Scores every video of the sets, in order. A video that cannot be read gets NaN, and a line in `.unreadable`.

    Args:
        model: A model, or its file.
        sets: Videos, folders or CSV lists. Their labels are never read.
        out: Where to write the predictions, as CSV.
        timeline: Where to write what happens when, as CSV. True only fills `.timelines`.
        cache: As for `train`.
        workers: As for `train`.
    """
    if not sets:
        raise UserError("name at least one video, folder or list to predict")
    loaded, runtime = as_model(model), Runtime.of(cache, workers)
    videos = [read_set(location, labels=False, must_exist=False) for location in sets]
    check_fits(loaded, videos)
    if timeline and READY in loaded.vocabularies:
        raise UserError(f"{videos[0].name}: a timeline needs videos, and these are ready features")
    places = {predictions_csv: out, timeline_csv: timeline}
    outputs = {write: Path(place) for write, place in places.items() if isinstance(place, str | Path)}
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise UserError(f"{out}: the predictions and the timeline need a file each")
    for path in outputs.values():
        check_writable(path, inputs(model, videos))
    clips = [clip for each in videos for clip in each.clips]
    located = locate_each(clips, to_settings(loaded.settings), runtime.cache)
    predictions = score(loaded, clips, located, runtime, timelines=bool(timeline))
    for line in predictions.unreadable:
        log.warning(line)
    write_files({path: write(predictions) for write, path in outputs.items()})
    return predictions


def as_model(model: Model | Location) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def check_fits(model: Model, sets: Sequence[VideoSet]) -> None:
    check_same_kind(sets, ready_shapes(model.vocabularies.get(READY, {})), "the model")
    for each in sets:
        if model.concepts and each.concept_names not in ((), model.concepts.names):
            raise UserError(f"{each.name}: its concepts are not those of the model, in the same order")


def inputs(model: Model | Location, sets: Sequence[VideoSet]) -> list[Path]:
    return input_files(sets) + ([] if isinstance(model, Model) else [Path(model)])


def score(
    model: Model,
    clips: Sequence[Clip],
    located: Iterable[Located | UnreadableVideo],
    runtime: Runtime,
    *,
    timelines: bool = False,
) -> Predictions:
    settings, watcher = to_settings(model.settings), Watcher(model, runtime)
    explains = bool(model.concepts) or timelines
    is_read = np.zeros(len(clips), bool)
    videos: list[Described | None] = [None] * len(clips)
    unreadable = []

    def encodings(outcomes: Iterable[Outcome]) -> Iterator[dict[str, np.ndarray]]:
        for row, outcome in enumerate(progress(outcomes, len(clips), "Scoring videos")):
            if isinstance(outcome, UnreadableVideo):
                unreadable.append(str(outcome))
                continue
            if outcome.warning:
                log.warning("%s: %s", outcome.clip.path, outcome.warning)
            is_read[row], videos[row] = True, outcome if explains else None
            yield watcher.encodings(outcome)

    with contextlib.closing(describe_all(located, len(clips), settings, runtime)) as outcomes:
        outputs = Scoring(model.scorer, settings)(encodings(outcomes))
    link = model.scorer.classifier.link
    found = event_scores(outputs, link, len(model.events))
    scores = np.full((len(clips), len(model.events)), np.nan, found.dtype)
    scores[is_read] = found
    named = likeliest(scores, link, model.knows_background)
    return Predictions(
        model.events,
        tuple(clips),
        scores,
        tuple((*model.events, BACKGROUND)[event] if read else "" for event, read in zip(named, is_read, strict=True)),
        tuple(unreadable),
        tuple(
            watcher.evidence(video, event) if video else ()
            for video, event in zip(videos, named, strict=True)
            if model.concepts
        ),
        tuple(
            watcher.timeline(video) if video else () for video in progress(videos * timelines, len(clips), "Timelines")
        ),
    )


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def _in_words(evidence: Sequence[Segment]) -> str:
    return "; ".join(
        f"{label} ({score:.2f})" + (f" at {_clock(start)}-{_clock(end)}" if end else "")
        for start, end, label, score in evidence
    )


def predictions_csv(predictions: Predictions) -> bytes:
    """Spans and evidence, when there are any, follow the scores."""
    clips = predictions.clips
    columns: dict[str, Sequence[object]] = {"path": [clip.name for clip in clips], "label": predictions.labels}
    for event, scores in zip(predictions.events, predictions.scores.T, strict=True):
        columns[f"score_{event}"] = [None if np.isnan(score) else score for score in scores]
    if any(clip.start or clip.end is not None for clip in clips):
        columns |= {"start": [clip.start for clip in clips], "end": [clip.end for clip in clips]}
    if predictions.evidence:
        columns["evidence"] = list(map(_in_words, predictions.evidence))
    return table_bytes(list(columns), zip(*columns.values(), strict=True))


def timeline_csv(predictions: Predictions) -> bytes:
    rows = (
        [clip.name, round(start, 2), round(end, 2), label, round(score, 4)]
        for clip, segments in zip(predictions.clips, predictions.timelines, strict=True)
        for start, end, label, score in segments
    )
    return table_bytes(["path", "start", "end", "label", "score"], rows)
