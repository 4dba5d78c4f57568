"""A model and videos to scores."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from evjax.errors import UserError
from evjax.io.sets.tables import rows_bytes
from evjax.io.storage.atomic import Spool
from evjax.pipeline.execution.runtime import uses_cache
from evjax.pipeline.outputs import kinds, tables
from evjax.pipeline.outputs.exports import Exports
from evjax.pipeline.outputs.galleries import PredictionReport
from evjax.pipeline.stages.inference import predict_stream
from evjax.pipeline.stages.opening import Location, ModelOptions, open_model_job
from evjax.pipeline.stages.reading import ReadProblems
from evjax.records import Model, Prediction, Predictions

_SUBTITLE_EXTENSIONS = (".srt", ".vtt", ".ass", ".ssa", ".sub")


def predict(model: Model | Location, *sets: Location, **options: Any) -> Predictions:
    """Scores every video of the sets, in order. A video that cannot be read gets NaN, and a line in `.unreadable`.

    The options are those of `predict_each`.
    """
    return Predictions.of(list(predict_each(model, *sets, **options)), timelines=bool(options.get("timeline")))


@uses_cache
def predict_each(
    model: Model | Location,
    *sets: Location,
    out: Location | None = None,
    timeline: Location | bool = False,
    report: Location | None = None,
    clips: Location | None = None,
    subtitles: Location | None = None,
    sort: Location | None = None,
    **options: Unpack[ModelOptions],
) -> Iterator[Prediction]:
    """Yields a prediction for each video, and keeps none. The files appear once the last has been taken.

    Args:
        model: A model, or its file.
        sets: Videos, folders or CSV lists. Their labels are never read.
        out: Where to write the predictions, as CSV.
        timeline: Where to write what happens when, as CSV. True only puts it in the results.
        report: Where to write a page that shows the surest and the least sure videos of each label.
        clips: A folder that gets each found moment as a video with its sound, in a sub-folder for each event.
        subtitles: A folder that gets a subtitle file for each video, with a caption at each moment.
        sort: A folder that gets links to the videos, in a sub-folder for each label.
        options: Those of `train`; `config`, the config of the training, if it has features of your own or names files
            that have moved; and `overrides`, such places by dotted name, as in `{"ready.files": "sound.npz"}`.
    """
    if not sets:
        raise UserError("name at least one video, folder or list to predict")
    timeline_file = timeline if isinstance(timeline, str | Path) else None
    if timeline_file is not None and Path(timeline_file).suffix.lower() in _SUBTITLE_EXTENSIONS:
        raise UserError(f"{timeline_file}: a timeline is a CSV table; for subtitle files, use --subtitles DIR")
    destinations = (out, kinds.PREDICTIONS), (timeline_file, kinds.TIMELINE), (report, kinds.PREDICTION_PAGE)
    job = open_model_job(model, sets, destinations, **options)
    for videos in job.sets if timeline else ():
        if not (videos.clips[0].has_video or videos.clips[0].feature_rate):
            raise UserError(f"{videos.name}: a timeline needs videos, or ready features with a time axis")
    table, highlights = tables.PredictionTable.of(job.model, job.sets), PredictionReport(job.model)
    exports = Exports(job.sets, clips, subtitles, sort)
    listed = itertools.chain.from_iterable(videos.clips for videos in job.sets)
    count, timelines = sum(len(videos.clips) for videos in job.sets), []
    # A report's card previews the best moment.
    finds_moments = bool(timeline or exports.needs_moments or (report is not None and job.model.windowing))
    with contextlib.ExitStack() as stack:
        spools = [] if out is None else [stack.enter_context(Spool(Path(out), rows_bytes([table.header])))]
        for prediction in predict_stream(job, listed, count, ReadProblems(), timelines=finds_moments):
            for spool in spools:
                spool.write(rows_bytes(table.rows(prediction)))
            if timeline_file is not None:
                timelines.append((prediction.clip.name, prediction.timeline))
            if report is not None:
                highlights.add(prediction)
            exports.add(prediction)
            yield prediction if timeline else prediction._replace(timeline=())
        ranked = [] if timeline_file is None else [tables.timeline_table(timelines)]
        pages = [] if report is None else [highlights.page([videos.name for videos in job.sets], job.runtime)]
        job.outputs.write(*spools, *ranked, *pages)
    exports.write(job.runtime)
