"""The videos nearest to a query, by aligned space-time pyramid matching."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evjax.config import to_settings
from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo, UserError
from evjax.io.outputs import Outputs
from evjax.io.sets import read_set
from evjax.io.tables import table_bytes
from evjax.methods import matching
from evjax.pipeline import output_kinds
from evjax.pipeline.checks import check_spans
from evjax.pipeline.describing import Described
from evjax.pipeline.distances import Ruler
from evjax.pipeline.encoding import VideoEncoder
from evjax.pipeline.extract import fill_cache
from evjax.pipeline.predict import check_fits, inputs
from evjax.pipeline.previews import Shot, filmstrips
from evjax.pipeline.progress import progress
from evjax.pipeline.reading import describe_all, sifted
from evjax.pipeline.runtime import Config, Location, Runtime, as_model
from evjax.pipeline.scoring import BATCH
from evjax.records import SKIPPED, Match, Model
from evjax.report.pages import render

_MOST_DRAWN = 60


class Found(NamedTuple):
    matches: tuple[Match, ...]  # Nearest first.
    searched: int
    unreadable: tuple[str, ...]


def search(
    model: Model | Location,
    query: Location,
    videos: Location,
    *,
    count: int = 10,
    out: Location | None = None,
    config: Config | None = None,
    overrides: Mapping[str, str] | None = None,
    cache: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Found:
    """Finds the `count` videos of a set that are nearest to a query, with a model's features and vocabularies.

    `query` is a set of one video, and `out` a folder for `results.csv` and `report.html`. The rest is as for `predict`.
    """
    if count < 1:
        raise UserError(f"count must be at least 1, not {count}")
    loaded, runtime = as_model(model, config, overrides), Runtime.of(cache, workers, cluster)
    asked, pile = read_set(query, labels=False), read_set(videos, labels=False, must_exist=False)
    if len(asked.clips) > 1:
        raise UserError(f"{asked.name}: the query must be one video, and this holds {len(asked.clips):,}")
    check_fits(loaded, [asked, pile])
    outputs = Outputs.within(out, output_kinds.SEARCH, inputs(model, [asked, pile]))
    check_spans([asked, pile], runtime)
    settings = to_settings(loaded.settings)
    settings = replace(settings, pyramid=replace(settings.pyramid, levels=(0, 1)))
    encoder, unreadable = VideoEncoder(loaded.vocabularies, settings, runtime.cache), list[str]()
    if runtime.cluster and not asked.clips[0].features:
        fill_cache(pile.clips, settings, runtime)

    with describe_all(itertools.chain(asked.clips, pile.clips), 1 + len(pile.clips), settings, runtime) as outcomes:
        if isinstance(example := next(outcomes), UnreadableVideo):
            raise example
        readable = sifted(progress(outcomes, len(pile.clips), "Searching"), unreadable, SKIPPED)
        seen, costs = _volume_costs(example, readable, encoder, settings)
    if not seen:
        raise UserError(f"{pile.name}: none of its videos can be read")

    levels = matching.level_costs(costs)
    distances, matches = matching.distances(levels), []
    for row in (nearest := np.argsort(distances, kind="stable")[:count]):
        partners = matching.partners(cost := levels[-1][row])
        paid = cost[np.arange(len(cost)), partners]
        matches.append(Match(seen[row].clip, float(distances[row]), tuple(partners.tolist()), tuple(paid.tolist())))
    found = Found(tuple(matches), len(seen), tuple(unreadable))
    if out is not None:
        _write(found, [example, *(seen[row] for row in nearest[:_MOST_DRAWN])], settings, runtime, outputs)
    return found


def _volume_costs(
    query: Described, videos: Iterator[Described], encoder: VideoEncoder, settings: Settings
) -> tuple[list[Described], list[np.ndarray]]:
    """The videos, and for each channel the distances [videos, query volumes, volumes]."""
    own, seen = encoder(query), list[Described]()
    costs: Mapping[str, list[np.ndarray]] = {channel: [] for channel in own}
    encoded = ((video, encoder(video)) for video in videos)
    while batch := list(itertools.islice(encoded, BATCH)):
        seen += [video for video, _ in batch]
        for channel, volumes in own.items():
            theirs = {channel: [volume[None] for _, encodings in batch for volume in encodings[channel]]}
            ruler = Ruler(theirs, {channel: encoder.metric(channel)}, settings.pyramid)
            (cost,) = ruler({channel: list(volumes[:, None])}, quiet=True)
            costs[channel].append(cost.reshape(len(volumes), len(batch), -1).swapaxes(0, 1))
    return seen, [np.concatenate(each) for each in costs.values() if each]


def _write(found: Found, drawn: Sequence[Described], settings: Settings, runtime: Runtime, outputs: Outputs) -> None:
    shots = [Shot(v.clip, v.content, v.clip.start, v.duration, 2, 180, settings.crop_bars) for v in drawn]
    query, *films = map(filmstrips(shots, runtime).get, shots)
    has_spans = any(match.clip.is_span for match in found.matches)
    rows = (
        [
            clip.name,
            round(distance, 5),
            " ".join(str(1 + each) for each in partners),
            *(clip.start, clip.end) * has_spans,
        ]
        for clip, distance, partners, _ in found.matches
    )
    table = table_bytes(["path", "distance", "matching", *["start", "end"] * has_spans], rows)
    page = render("search", found=found, query=drawn[0].clip, query_film=query, films=films)
    outputs.write(table, page)
