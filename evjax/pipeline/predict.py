"""A model and videos to scores."""

import contextlib
import io
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from evjax import methods
from evjax.config import to_settings
from evjax.errors import UnreadableVideo, UserError
from evjax.io.atomic import check_writable, write_files
from evjax.io.model_file import load_model
from evjax.io.sets import read_set
from evjax.io.tables import write_table
from evjax.pipeline.checks import input_files
from evjax.pipeline.describing import Described, Located, locate
from evjax.pipeline.distances import ROWS, Ruler
from evjax.pipeline.encoding import VideoEncoder, stack
from evjax.pipeline.extraction import extract
from evjax.pipeline.progress import log, progress
from evjax.pipeline.runtime import Location, Runtime
from evjax.records import BACKGROUND, Clip, Model, Predictions, VideoSet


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


def inputs(model: Model | Location, sets: Sequence[VideoSet]) -> list[Path]:
    return input_files(sets) + ([] if isinstance(model, Model) else [Path(model)])


def score(
    model: Model, clips: Sequence[Clip], located: Iterable[Located | UnreadableVideo], runtime: Runtime
) -> Predictions:
    """Holds the encodings of only a few clips at once."""
    settings = to_settings(model.settings)
    encoder = VideoEncoder(model.vocabularies, settings, runtime.cache)
    ruler = Ruler(model.support, model.metrics, settings.pyramid)
    scores = np.full((len(clips), len(model.events)), np.nan, np.float32)
    unreadable = []
    with contextlib.closing(extract(located, len(clips), settings, runtime)) as outcomes:
        numbered = enumerate(progress(outcomes, len(clips), "Scoring videos"))
        while batch := list(itertools.islice(numbered, ROWS)):
            unreadable += [str(outcome) for _, outcome in batch if isinstance(outcome, UnreadableVideo)]
            if read := {row: outcome for row, outcome in batch if isinstance(outcome, Described)}:
                distances = ruler.strip(stack([encoder(video) for video in read.values()]))
                scores[list(read)] = methods.decision_values(model.classifier, distances)
            for video in read.values():
                if video.warning:
                    log.warning("%s: %s", video.located.clip.path, video.warning)
    return Predictions(model.events, tuple(clips), scores, _labels(model, scores), tuple(unreadable))


def _labels(model: Model, scores: np.ndarray) -> tuple[str, ...]:
    """`background` needs examples: without them, a model cannot know what none of the events looks like."""
    floor = 0 if any(BACKGROUND in video.labels for video in model.videos) else -np.inf
    return tuple(
        "" if np.isnan(row).any() else model.events[row.argmax()] if row.max() > floor else BACKGROUND for row in scores
    )


def predictions_csv(predictions: Predictions) -> bytes:
    """Spans, when there are any, go in two last columns."""
    has_spans = any(clip.start or clip.end is not None for clip in predictions.clips)
    header = ["path", "label", *(f"score_{event}" for event in predictions.events), *("start", "end") * has_spans]
    rows = (
        [clip.name, label, *(score if label else None for score in scores), *(clip.start, clip.end) * has_spans]
        for clip, label, scores in zip(predictions.clips, predictions.labels, predictions.scores, strict=True)
    )
    text = io.StringIO(newline="")
    write_table(text, header, rows)
    return text.getvalue().encode(errors="surrogateescape")
