"""A model and videos to scores."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from evjax import methods
from evjax.config import to_settings
from evjax.errors import UnreadableVideo, UserError
from evjax.features.ready import READY, ready_shapes
from evjax.io.atomic import check_writable, write_files
from evjax.io.model_file import load_model
from evjax.io.sets import read_set
from evjax.io.tables import table_bytes
from evjax.pipeline.checks import check_same_kind, input_files
from evjax.pipeline.describing import Located, locate
from evjax.pipeline.distances import Ruler
from evjax.pipeline.encoding import VideoEncoder, by_channel
from evjax.pipeline.extraction import Outcome, extract
from evjax.pipeline.progress import log, progress
from evjax.pipeline.runtime import Location, Runtime
from evjax.pipeline.study import likeliest
from evjax.records import BACKGROUND, Clip, Model, Predictions, VideoSet

_BATCH = 128  # Clips whose encodings are held at once.


def predict(
    model: Model | Location,
    *sets: Location,
    out: Location | None = None,
    cache: Location | None = None,
    workers: int | None = None,
) -> Predictions:
    """Scores every video of the sets, in order. A video that cannot be read gets NaN, and a line in `.unreadable`.

    Args:
        model: A model, or its file.
        sets: Videos, folders or CSV lists. Their labels are never read.
        out: Where to write the predictions, as CSV.
        cache: As for `train`.
        workers: As for `train`.
    """
    if not sets:
        raise UserError("name at least one video, folder or list to predict")
    loaded, runtime = as_model(model), Runtime.of(cache, workers)
    videos = [read_set(location, labels=False, must_exist=False) for location in sets]
    check_fits(loaded, videos)
    if out is not None:
        check_writable(Path(out), inputs(model, videos))
    clips = [clip for each in videos for clip in each.clips]
    settings = to_settings(loaded.settings)

    def find(clip: Clip) -> Located | UnreadableVideo:
        try:
            return locate(clip, settings, runtime.cache)
        except UnreadableVideo as error:
            return error

    predictions = score(loaded, clips, map(find, clips), runtime)
    for line in predictions.unreadable:
        log.warning(line)
    if out is not None:
        write_files({Path(out): predictions_csv(predictions)})
    return predictions


def as_model(model: Model | Location) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def check_fits(model: Model, sets: Sequence[VideoSet]) -> None:
    check_same_kind(sets, ready_shapes(model.vocabularies.get(READY, {})), "the model")


def inputs(model: Model | Location, sets: Sequence[VideoSet]) -> list[Path]:
    return input_files(sets) + ([] if isinstance(model, Model) else [Path(model)])


def score(
    model: Model, clips: Sequence[Clip], located: Iterable[Located | UnreadableVideo], runtime: Runtime
) -> Predictions:
    settings = to_settings(model.settings)
    encoder = VideoEncoder(model.vocabularies, settings, runtime.cache)
    ruler = Ruler(model.support, model.metrics, settings.pyramid)
    scores = np.full((len(clips), len(model.events)), np.nan, np.float32)
    unreadable = []

    def encoded(outcomes: Iterable[Outcome]) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        for row, outcome in enumerate(progress(outcomes, len(clips), "Scoring videos")):
            if isinstance(outcome, UnreadableVideo):
                unreadable.append(str(outcome))
                continue
            if outcome.warning:
                log.warning("%s: %s", outcome.located.clip.path, outcome.warning)
            yield row, encoder(outcome)

    with contextlib.closing(extract(located, len(clips), settings, runtime)) as outcomes:
        stream = encoded(outcomes)
        while batch := dict(itertools.islice(stream, _BATCH)):
            distances = ruler(by_channel(list(batch.values())), quiet=True)
            scores[list(batch)] = methods.decision_values(model.classifier, distances)
    named = likeliest(scores, any(BACKGROUND in video.labels for video in model.videos))
    labels = (
        "" if np.isnan(row).any() else (*model.events, BACKGROUND)[best]
        for row, best in zip(scores, named, strict=True)
    )
    return Predictions(model.events, tuple(clips), scores, tuple(labels), tuple(unreadable))


def predictions_csv(predictions: Predictions) -> bytes:
    """Spans, when there are any, go in two last columns."""
    has_spans = any(clip.start or clip.end is not None for clip in predictions.clips)
    header = ["path", "label", *(f"score_{event}" for event in predictions.events), *("start", "end") * has_spans]
    rows = (
        [clip.name, label, *(score if label else None for score in scores), *(clip.start, clip.end) * has_spans]
        for clip, label, scores in zip(predictions.clips, predictions.labels, predictions.scores, strict=True)
    )
    return table_bytes(header, rows)
