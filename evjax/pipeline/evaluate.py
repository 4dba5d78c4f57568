"""A model and labelled videos to metrics and a report."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evjax.config import to_settings
from evjax.errors import UnreadableVideo, UserError, near_match
from evjax.io.atomic import check_writable_in, write_files
from evjax.io.sets import read_set, unify_labels
from evjax.io.tables import table_bytes
from evjax.methods.curves import map_interval
from evjax.methods.scoring import average_precisions
from evjax.pipeline.checks import and_more, check_labelled, events_of, located_clips, refuse, unopenable
from evjax.pipeline.describing import Located, group_numbers
from evjax.pipeline.evaluation_page import evaluation_page
from evjax.pipeline.judging import judge
from evjax.pipeline.predict import as_model, check_fits, inputs
from evjax.pipeline.prediction_tables import PredictionTable
from evjax.pipeline.progress import log
from evjax.pipeline.runtime import Location, Runtime
from evjax.pipeline.study import label_matrix
from evjax.records import BACKGROUND, Evaluation, Model, Predictions, Verdict, VideoSet

OUTPUTS = ("metrics.json", "predictions.csv", "report.html")


def evaluate(
    model: Model | Location,
    videos: Location,
    *,
    out: Location | None = None,
    note: str = "",
    cache: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Evaluation:
    """Measures a model on a labelled set.

    Args:
        model: A model, or its file.
        videos: A labelled folder or CSV list.
        out: A folder for `metrics.json`, `predictions.csv` and `report.html`.
        note: A line of your own for the top of the report.
        cache: As for `train`.
        workers: As for `train`.
        cluster: As for `train`.
    """
    loaded, runtime = as_model(model), Runtime.of(cache, workers, cluster)
    (tests,) = unify_labels([read_set(videos)], loaded.events)
    check_fits(loaded, [tests])
    _check_events(loaded, tests)
    if out is not None:
        check_writable_in(Path(out), OUTPUTS, inputs(model, [tests]))
    errors: list[UnreadableVideo] = []
    located = located_clips(tests, to_settings(loaded.settings), runtime, errors.append)
    refuse(errors + unopenable(located, runtime))
    overlap = _overlap(loaded, tests, located)
    has_timelines = bool(out is not None and loaded.concepts and loaded.concepts.detectors)
    verdicts = list(judge(loaded, located, len(located), runtime, timelines=has_timelines))
    predictions = Predictions.of(verdicts)
    refuse(predictions.unreadable)
    evaluation = replace(measure(predictions, group_numbers(located)), overlap=overlap)
    if out is not None:
        page = evaluation_page(evaluation, verdicts, loaded, tests.name, note, runtime)
        _write(evaluation, verdicts, loaded, page, Path(out))
    return evaluation


def _check_events(model: Model, tests: VideoSet) -> None:
    check_labelled(tests)
    if not (events := events_of(tests.clips)):
        raise UserError(f"{tests.name}: every video is labelled {BACKGROUND!r}, so there is no event to measure")
    for event in events:
        if event not in model.events:
            hint = near_match(event, model.events) or f"; label its videos {BACKGROUND!r}, or train on it"
            raise UserError(f"{tests.name}: the event {event!r} had no training video{hint}")


def _overlap(model: Model, tests: VideoSet, located: Sequence[Located]) -> tuple[str, ...]:
    contents = {video.content for video in model.videos}
    groups = {video.group for video in model.videos} - {""}
    if seen := [video.clip.name for video in located if video.content in contents or video.clip.group in groups]:
        log.warning(
            "%s: %s%s shares a video or a group with the model's training set, which flatters these figures",
            tests.name,
            seen[0],
            and_more(len(seen)),
        )
    return tuple(seen)


def measure(predictions: Predictions, groups: np.ndarray) -> Evaluation:
    clips, events = predictions.clips, predictions.events
    relevant = label_matrix([clip.labels for clip in clips], events) > 0
    precisions = average_precisions(predictions.scores, relevant)
    ap = {event: float(value) for event, value, shown in zip(events, precisions, relevant, strict=True) if shown.any()}

    # A video of several events counts under the predicted one when that is among them.
    truths = [
        label if label in clip.labels else clip.labels[0] for clip, label in zip(clips, predictions.labels, strict=True)
    ]
    classes = (*events, *{BACKGROUND} & {*truths, *predictions.labels})
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (list(map(classes.index, truths)), list(map(classes.index, predictions.labels))), 1)
    accuracy = float(np.trace(confusion) / len(clips))
    interval = map_interval(predictions.scores, relevant, groups)
    return Evaluation(predictions, float(np.mean(list(ap.values()))), accuracy, ap, classes, confusion, interval)


def _write(evaluation: Evaluation, verdicts: Sequence[Verdict], model: Model, page: bytes, folder: Path) -> None:
    table = PredictionTable.of(model, evaluation.predictions.clips)
    metrics = {
        "map": evaluation.map,
        "map_interval": evaluation.map_interval,
        "accuracy": evaluation.accuracy,
        "ap": evaluation.ap,
        "videos": len(evaluation.predictions.clips),
        "overlapping_videos": len(evaluation.overlap),
        "classes": evaluation.classes,
        "confusion": evaluation.confusion.tolist(),
    }
    contents = (
        json.dumps(metrics, indent=2).encode() + b"\n",
        table_bytes(table.header, (row for verdict in verdicts for row in table.rows(verdict))),
        page,
    )
    write_files({folder / name: content for name, content in zip(OUTPUTS, contents, strict=True)})
