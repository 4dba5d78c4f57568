"""A model and videos to scores."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evjax.errors import UserError
from evjax.features.ready import READY, ready_shapes
from evjax.io.atomic import Spool
from evjax.io.outputs import Outputs, page_kind
from evjax.io.sets import read_set
from evjax.io.tables import rows_bytes
from evjax.pipeline import output_kinds
from evjax.pipeline.checks import check_same_kind, check_spans, input_files
from evjax.pipeline.galleries import PredictionReport
from evjax.pipeline.judging import judge
from evjax.pipeline.prediction_tables import TIMELINE_HEADER, PredictionTable, timeline_rows
from evjax.pipeline.progress import log
from evjax.pipeline.runtime import Config, Location, Runtime, as_model
from evjax.records import Model, Predictions, Verdict, VideoSet


def predict(model: Model | Location, *sets: Location, **options: Any) -> Predictions:
    """Scores every video of the sets, in order. A video that cannot be read gets NaN, and a line in `.unreadable`.

    The options are those of `predict_each`.
    """
    return Predictions.of(list(predict_each(model, *sets, **options)), timelines=bool(options.get("timeline")))


def predict_each(
    model: Model | Location,
    *sets: Location,
    out: Location | None = None,
    timeline: Location | bool = False,
    report: Location | None = None,
    config: Config | None = None,
    overrides: Mapping[str, str] | None = None,
    cache: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Iterator[Verdict]:
    """Yields a verdict for each video, and keeps none. The files appear once the last has been taken.

    Args:
        model: A model, or its file.
        sets: Videos, folders or CSV lists. Their labels are never read.
        out: Where to write the predictions, as CSV.
        timeline: Where to write what happens when, as CSV. True only puts it in the results.
        report: Where to write a page that shows the surest and the least sure videos of each label.
        config: The config of the model's training, in which a network's `model` may name the folder that it moved to.
        overrides: The same as text by dotted name, such as `{"siglip.model": "/models/siglip"}`.
        cache: As for `train`.
        workers: As for `train`.
        cluster: As for `train`.
    """
    if not sets:
        raise UserError("name at least one video, folder or list to predict")
    loaded, runtime = as_model(model, config, overrides), Runtime.of(cache, workers, cluster)
    videos = [read_set(location, labels=False, must_exist=False) for location in sets]
    check_fits(loaded, videos)
    is_ready = READY in loaded.vocabularies
    if timeline and is_ready:
        raise UserError(f"{videos[0].name}: a timeline needs videos, and these are ready features")
    table = PredictionTable.of(loaded, (clip for each in videos if not is_ready for clip in each.clips))
    asked = (
        (out, output_kinds.PREDICTIONS, table.header, table.rows),
        (timeline, output_kinds.TIMELINE, TIMELINE_HEADER, timeline_rows),
    )
    tables = [(Path(place), kind, header, rows) for place, kind, header, rows in asked if isinstance(place, str | Path)]
    pages = [(Path(report), page_kind("Predictions"))] if report else []
    outputs = Outputs([*(each[:2] for each in tables), *pages], inputs(model, videos))
    check_spans(videos, runtime)
    clips, count = itertools.chain.from_iterable(each.clips for each in videos), sum(len(each.clips) for each in videos)
    highlights = PredictionReport(loaded)
    with contextlib.ExitStack() as stack:
        spools = {path: stack.enter_context(Spool(path, rows_bytes([header]))) for path, _, header, _ in tables}
        for verdict in judge(loaded, clips, count, runtime, timelines=bool(timeline)):
            if verdict.unreadable:
                log.warning(verdict.unreadable)
            for path, *_, rows in tables:
                spools[path].write(rows_bytes(rows(verdict)))
            if report:
                highlights.add(verdict)
            yield verdict
        outputs.write(*spools.values(), *(highlights.page([each.name for each in videos], runtime) for _ in pages))


def check_fits(model: Model, sets: Sequence[VideoSet]) -> None:
    check_same_kind(sets, ready_shapes(model.vocabularies.get(READY, {})), "the model")
    for each in sets:
        if model.concepts and each.concept_names not in ((), model.concepts.names):
            raise UserError(f"{each.name}: its concepts are not those of the model, in the same order")


def inputs(model: Model | Location, sets: Sequence[VideoSet]) -> list[Path]:
    return input_files(sets) + ([] if isinstance(model, Model) else [Path(model)])
