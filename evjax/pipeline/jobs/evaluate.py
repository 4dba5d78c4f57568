"""A model and labelled videos to metrics and a report."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Unpack

from evjax.errors import UserError, and_more, log, near_match
from evjax.io.paths import normal_form
from evjax.methods.metrics import measure
from evjax.pipeline.execution.runtime import uses_cache
from evjax.pipeline.outputs import kinds, tables
from evjax.pipeline.outputs.evaluation_page import Scans, evaluation_page
from evjax.pipeline.stages.corpus import group_numbers
from evjax.pipeline.stages.identity import IdentifiedClip
from evjax.pipeline.stages.inference import predict_stream
from evjax.pipeline.stages.opening import (
    Location,
    ModelJob,
    ModelOptions,
    check_labelled,
    events_of,
    open_model_job,
    within,
)
from evjax.pipeline.stages.reading import ReadProblems, identify_set, try_opening
from evjax.records import BACKGROUND, Evaluation, Model, Prediction, Predictions, Segment, VideoSet


@uses_cache
def evaluate(
    model: Model | Location,
    videos: Location,
    *,
    out: Location | None = None,
    note: str = "",
    **options: Unpack[ModelOptions],
) -> Evaluation:
    """Measures a model on a labelled set. Videos that it was trained on are left out of the figures, if others remain.

    Args:
        model: A model, or its file.
        videos: A labelled folder or CSV list.
        out: A folder for `metrics.json`, `predictions.csv` and `report.html`.
        note: A line of your own for the top of the report.
        options: As for `predict_each`.
    """
    job = open_model_job(model, [videos], within(out, kinds.EVALUATION), labels=True, **options)
    model, (tests,), problems = job.model, job.sets, ReadProblems(is_fatal=True)
    _check_events(model, tests)
    clips = identify_set(tests, job.settings, job.runtime, problems)
    try_opening(clips, job.runtime, problems)
    problems.refuse()
    overlap, measured = _overlap(model, tests, clips)
    has_timelines = bool(job.outputs and (model.windowing or (model.concepts and model.concepts.detectors)))
    predictions = list(predict_stream(job, clips, len(clips), problems, timelines=has_timelines))
    problems.refuse()
    counted = [predictions[row] for row in measured]
    evaluation = measure(Predictions.of(counted), group_numbers([clips[row] for row in measured]))
    evaluation = replace(evaluation, predictions=Predictions.of(predictions), overlap=overlap, measured=tuple(measured))
    if scans := _scan_files(job, counted):
        evaluation = replace(evaluation, moments=scans.measure(scans.predictions))
    if job.outputs:
        job.outputs.write(
            tables.evaluation_metrics(evaluation),
            tables.PredictionTable.of(model, [tests]).as_bytes(predictions),
            evaluation_page(evaluation, counted, scans, model, tests.name, note, job.runtime),
        )
    return evaluation


def _scan_files(job: ModelJob, predictions: Sequence[Prediction]) -> Scans | None:
    """Scans the files whose events are all given as spans, and those of background. None if there are no spans."""
    truth: dict[Hashable, list[Segment]] = {}
    files, vague = {}, set()
    for clip, seconds in ((each.clip, each.duration) for each in predictions):
        events = [label for label in clip.labels if label != BACKGROUND]
        vague |= {clip.key} if events and not clip.is_span else set()
        truth.setdefault(clip.key, []).extend(Segment(clip.start, clip.start + seconds, event, 1) for event in events)
    for clip in job.sets[0].clips:
        if clip.key in truth and clip.key not in vague:
            files[clip.key] = replace(clip, start=0.0, end=None)
    if job.model.concepts or not any(truth[key] for key in files):
        return None
    return Scans(list(predict_stream(job, files.values(), len(files), ReadProblems(), timelines=True)), truth)


def _check_events(model: Model, tests: VideoSet) -> None:
    check_labelled(tests)
    if not (events := events_of(tests.clips)):
        raise UserError(f"{tests.name}: every video is labelled {BACKGROUND!r}, so there is no event to measure")
    for event in events:
        if event not in model.events:
            hint = near_match(event, model.events) or f"; label its videos {BACKGROUND!r}, or train on it"
            raise UserError(f"{tests.name}: the event {event!r} had no training video{hint}")


def _overlap(model: Model, tests: VideoSet, videos: Sequence[IdentifiedClip]) -> tuple[tuple[str, ...], list[int]]:
    """The names of the videos that share their content or group with the training set, and the rows to measure."""
    contents = {video.content for video in model.videos}
    groups = {normal_form(video.group) for video in model.videos} - {""}
    is_seen = [video.content in contents or video.clip.group in groups for video in videos]
    new = [row for row, seen in enumerate(is_seen) if not seen]
    can_leave_out = bool(events_of(videos[row].clip for row in new))
    if names := tuple(video.clip.name for video in itertools.compress(videos, is_seen)):
        outcome = "and is left out of the figures" if can_leave_out else "which flatters these figures"
        shared = f"{names[0]}{and_more(len(names))} shares a video or a group with the model's training set"
        log.warning("%s: %s, %s", tests.name, shared, outcome)
    return names, new if can_leave_out else list(range(len(videos)))
