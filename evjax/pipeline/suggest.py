"""The unlabelled videos that are most worth labelling next."""

import codecs
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evjax.config import to_settings
from evjax.errors import UserError
from evjax.io.outputs import Outputs
from evjax.io.sets import read_set
from evjax.io.tables import table_bytes
from evjax.methods.scoring import as_chances
from evjax.methods.suggestion import doubts, most_informative
from evjax.pipeline import output_kinds
from evjax.pipeline.checks import check_spans, located_clips
from evjax.pipeline.describing import Described
from evjax.pipeline.distances import Ruler
from evjax.pipeline.encoding import by_channel
from evjax.pipeline.judging import judge
from evjax.pipeline.predict import check_fits, inputs
from evjax.pipeline.progress import log
from evjax.pipeline.reading import describe_all
from evjax.pipeline.runtime import Config, Location, Runtime, as_model
from evjax.pipeline.watching import Watcher
from evjax.records import Clip, Model, Predictions

MAX_CANDIDATES = 2000  # The most doubtful videos, among which the choice is made.


class Suggestion(NamedTuple):
    clip: Clip
    predicted: str
    doubt: float  # The probability that the prediction is wrong.


def suggest(
    model: Model | Location,
    videos: Location,
    *,
    count: int = 10,
    out: Location | None = None,
    config: Config | None = None,
    overrides: Mapping[str, str] | None = None,
    cache: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> list[Suggestion]:
    """Picks `count` doubtful and varied videos, best first, from those that the model has no label for.

    `out` is a CSV whose `label` column is left empty: filled in, it is a set. The rest is as for `predict`.
    """
    if not 1 <= count <= MAX_CANDIDATES:
        raise UserError(f"count must be from 1 to {MAX_CANDIDATES:,}, not {count}")
    loaded, runtime, pile = (
        as_model(model, config, overrides),
        Runtime.of(cache, workers, cluster),
        read_set(videos, labels=False),
    )
    check_fits(loaded, [pile])
    outputs = Outputs.at(out, output_kinds.SUGGESTIONS, inputs(model, [pile]))
    check_spans([pile], runtime)
    settings, taught = to_settings(loaded.settings), {(video.content, video.start) for video in loaded.videos}
    located = located_clips(pile, settings, runtime, lambda error: log.warning("skipped %s", error))
    fresh = list({video.identity: video for video in reversed(located) if video.identity[:2] not in taught}.values())
    nothing_new = UserError(f"{pile.name}: it has no readable video that the model was not trained on")
    if not fresh:
        raise nothing_new
    predictions = Predictions.of(list(judge(loaded, fresh, len(fresh), runtime)))
    for line in predictions.unreadable:
        log.warning("skipped %s", line)
    link = loaded.scorer.classifier.link
    chances = as_chances(predictions.scores, link)
    doubt = doubts(np.column_stack([chances, 1 - chances.sum(1)]) if link == "softmax" else chances, link == "softmax")
    rows = [row for row in np.argsort(-doubt, kind="stable")[:MAX_CANDIDATES] if predictions.labels[row]]
    if not rows:
        raise nothing_new

    watcher = Watcher(loaded, runtime)
    with describe_all([fresh[row] for row in rows], len(rows), settings, runtime) as outcomes:
        channels = by_channel([watcher.encodings(each) for each in outcomes if isinstance(each, Described)])
    channels = {channel: channels[channel] for channel in loaded.scorer.metrics}
    distances = Ruler(channels, loaded.scorer.metrics, settings.pyramid)(channels, same=True)
    chosen = (rows[each] for each in most_informative(distances, doubt[rows], loaded.scorer.classifier, count))
    suggestions = [Suggestion(fresh[row].clip, predictions.labels[row], float(doubt[row])) for row in chosen]
    if outputs:
        outputs.write(_list_to_fill_in(suggestions, loaded.events))
    return suggestions


def _list_to_fill_in(suggestions: Sequence[Suggestion], events: Sequence[str]) -> bytes:
    rows = [
        {"path": clip.key, "label": "", "group": clip.group, "start": clip.start or None, "end": clip.end}
        | {"predicted": predicted, "doubt": round(doubt, 4), "fps": clip.fps}
        | {"features": clip.path if clip.features else None}
        for clip, predicted, doubt in suggestions
    ]
    header = [name for name in rows[0] if name not in ("fps", "features") or any(row[name] for row in rows)]
    table = table_bytes(header, ([row[name] for name in header] for row in rows))
    # Excel reads, and so saves, a list as UTF-8 only if it begins with this mark.
    return table if table.isascii() and "".join(events).isascii() else codecs.BOM_UTF8 + table
