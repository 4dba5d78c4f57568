"""A model and labelled videos to metrics and a report."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evjax.config import to_settings
from evjax.errors import UnreadableVideo, UserError, near_match
from evjax.io.labels import unify_labels
from evjax.io.outputs import Outputs
from evjax.io.paths import normal_form
from evjax.io.sets import read_set
from evjax.io.tables import table_bytes
from evjax.methods.curves import map_interval
from evjax.methods.scoring import average_precisions
from evjax.pipeline import output_kinds
from evjax.pipeline.checks import and_more, check_labelled, check_spans, events_of, located_clips, refuse, unopenable
from evjax.pipeline.describing import Located, group_numbers
from evjax.pipeline.evaluation_page import evaluation_page
from evjax.pipeline.judging import judge
from evjax.pipeline.predict import check_fits, inputs
from evjax.pipeline.prediction_tables import PredictionTable
from evjax.pipeline.progress import log
from evjax.pipeline.runtime import Config, Location, Runtime, as_model
from evjax.pipeline.study import label_matrix
from evjax.records import BACKGROUND, Evaluation, Model, Predictions, Verdict, VideoSet


def evaluate(
    model: Model | Location,
    videos: Location,
    *,
    out: Location | None = None,
    note: str = "",
    config: Config | None = None,
    overrides: Mapping[str, str] | None = None,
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
        config: The config of the model's training, in which a network's `model` may name the folder that it moved to.
        overrides: The same as text by dotted name, such as `{"siglip.model": "/models/siglip"}`.
        cache: As for `train`.
        workers: As for `train`.
        cluster: As for `train`.
    """
    loaded, runtime = as_model(model, config, overrides), Runtime.of(cache, workers, cluster)
    (tests,) = unify_labels([read_set(videos)], loaded.events)
    check_fits(loaded, [tests])
    _check_events(loaded, tests)
    outputs = Outputs.within(out, output_kinds.EVALUATION, inputs(model, [tests]))
    check_spans([tests], runtime)
    errors: list[UnreadableVideo] = []
    located = located_clips(tests, to_settings(loaded.settings), runtime, errors.append)
    refuse(errors + unopenable(located, runtime))
    is_seen = _is_seen(loaded, located)
    measured = _measured_rows(tests, located, is_seen)
    has_timelines = bool(outputs and loaded.concepts and loaded.concepts.detectors)
    verdicts = list(judge(loaded, located, len(located), runtime, timelines=has_timelines))
    predictions, counted = Predictions.of(verdicts), [verdicts[row] for row in measured]
    refuse(predictions.unreadable)
    evaluation = measure(Predictions.of(counted), group_numbers([located[row] for row in measured]))
    overlap = tuple(video.clip.name for video in itertools.compress(located, is_seen))
    evaluation = replace(evaluation, predictions=predictions, overlap=overlap, measured=tuple(measured))
    if outputs:
        _write(
            evaluation,
            verdicts,
            loaded,
            evaluation_page(evaluation, counted, loaded, tests.name, note, runtime),
            outputs,
        )
    return evaluation


def _check_events(model: Model, tests: VideoSet) -> None:
    check_labelled(tests)
    if not (events := events_of(tests.clips)):
        raise UserError(f"{tests.name}: every video is labelled {BACKGROUND!r}, so there is no event to measure")
    for event in events:
        if event not in model.events:
            hint = near_match(event, model.events) or f"; label its videos {BACKGROUND!r}, or train on it"
            raise UserError(f"{tests.name}: the event {event!r} had no training video{hint}")


def _is_seen(model: Model, located: Sequence[Located]) -> list[bool]:
    """Whether each video shares its content or its group with the model's training set."""
    contents = {video.content for video in model.videos}
    groups = {normal_form(video.group) for video in model.videos} - {""}
    return [video.content in contents or video.clip.group in groups for video in located]


def _measured_rows(tests: VideoSet, located: Sequence[Located], is_seen: Sequence[bool]) -> list[int]:
    """The videos that are new to the model or, if those show no event, all of them."""
    new = [row for row, seen in enumerate(is_seen) if not seen]
    can_leave_out = bool(events_of([located[row].clip for row in new]))
    if seen := [video.clip.name for video in itertools.compress(located, is_seen)]:
        outcome = "and is left out of the figures" if can_leave_out else "which flatters these figures"
        shared = f"{seen[0]}{and_more(len(seen))} shares a video or a group with the model's training set"
        log.warning("%s: %s, %s", tests.name, shared, outcome)
    return new if can_leave_out else list(range(len(located)))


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


def _write(evaluation: Evaluation, verdicts: Sequence[Verdict], model: Model, page: bytes, outputs: Outputs) -> None:
    table = PredictionTable.of(model, evaluation.predictions.clips)
    metrics = {
        "map": evaluation.map,
        "map_interval": evaluation.map_interval,
        "accuracy": evaluation.accuracy,
        "ap": evaluation.ap,
        "videos": len(evaluation.measured),
        "overlapping_videos": len(evaluation.overlap),
        "classes": evaluation.classes,
        "confusion": evaluation.confusion.tolist(),
    }
    contents = (
        json.dumps(metrics, indent=2).encode() + b"\n",
        table_bytes(table.header, (row for verdict in verdicts for row in table.rows(verdict))),
        page,
    )
    outputs.write(*contents)
