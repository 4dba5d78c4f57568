"""Every method on the user's data, over random rounds."""

import dataclasses
import json
from collections.abc import Sequence

import numpy as np

from evjax.config import to_settings
from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.io.outputs import Outputs
from evjax.io.tables import table_bytes
from evjax.methods import METHODS
from evjax.pipeline import output_kinds
from evjax.pipeline.checks import (
    and_more,
    check_learnable,
    check_spans,
    checked_events,
    events_of,
    input_files,
    report_idle_settings,
)
from evjax.pipeline.corpus import Corpus, encode_corpus
from evjax.pipeline.describing import group_numbers
from evjax.pipeline.distances import all_distances
from evjax.pipeline.embedding import name_weights
from evjax.pipeline.progress import log
from evjax.pipeline.runtime import Config, Location, Locations, Runtime, settings_of
from evjax.pipeline.scoring import linear_outputs
from evjax.pipeline.study import Round, Study, compare_methods, draw_rounds, label_matrix, numbered, with_source
from evjax.pipeline.train import read_labelled
from evjax.records import Comparison
from evjax.report.figures import comparison_figure
from evjax.report.pages import render

_MAX_COMPARED = 10_000  # The rounds share the distances between all of them.


def compare(
    target: Locations,
    source: Locations,
    *,
    shots: int = 3,
    rounds: int = 5,
    methods: Sequence[str] | None = None,
    config: Config = "default",
    out: Location | None = None,
    cache: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Comparison:
    """Runs the protocol of Duan et al.: each round labels a few target videos, and tests on the other groups.

    Args:
        target: A labelled set of your own videos, with more than `shots` for each event.
        source: As for `train`.
        shots: Labelled target videos for each event.
        rounds: Random splits.
        methods: Values of the setting `method`; by default all of them.
        config: As for `train`.
        out: A folder for `metrics.json`, `results.csv`, `map.png` and `report.html`.
        cache: As for `train`.
        workers: As for `train`.
        cluster: As for `train`.
    """
    settings, runtime = settings_of(config), Runtime.of(cache, workers, cluster)
    variants = method_variants(settings, methods)
    if settings.concepts.alone:
        raise UserError(
            "compare learns no concepts, which this config needs; use train and evaluate, or compare its other "
            "features with --config.concepts.alone=false"
        )
    others, own = read_labelled(source, target, _MAX_COMPARED)
    assert others
    events = checked_events(others, own, _MAX_COMPARED)
    check_learnable(own.name, own.clips, events_of(own.clips))
    groups = numbered(clip.group or index for index, clip in enumerate(own.clips))
    draw_rounds(label_matrix([clip.labels for clip in own.clips], events), groups, events, shots, rounds, settings.seed)
    outputs = Outputs.within(out, output_kinds.COMPARISON, input_files([others, own]))
    check_spans([others, own], runtime)
    report_idle_settings(settings, list(variants), own, dict.fromkeys(("source", "unlabelled videos", "comparison"), 1))
    corpus = encode_corpus(others, own, None, settings, runtime)
    study = study_of(corpus, events, settings, runtime)
    comparison = compare_methods(study, study_rounds(study, shots, rounds, settings.seed), variants)
    if out is not None:
        title = f"From {others.name} to {own.name}, with {shots} labelled target videos an event"
        _write(comparison, title, corpus.warnings, outputs)
    return comparison


def method_variants(settings: Settings, methods: Sequence[str] | None = None) -> dict[str, Settings]:
    return {method: to_settings(dataclasses.asdict(settings) | {"method": method}) for method in methods or METHODS}


def study_of(corpus: Corpus, events: tuple[str, ...], settings: Settings, runtime: Runtime) -> Study:
    videos, is_target = corpus.labelled_videos
    linear = name_weights(events, corpus.metrics, settings, runtime.cache)
    return Study(
        all_distances([each.channels for each in corpus.labelled], corpus.metrics, settings.pyramid, runtime.cache),
        tuple(corpus.metrics),
        events,
        label_matrix([video.clip.labels for video in videos], events),
        is_target,
        group_numbers(videos),
        np.vstack([linear_outputs(each.channels, linear) for each in corpus.labelled]) if linear else None,
    )


def study_rounds(study: Study, shots: int, rounds: int, seed: int) -> list[Round]:
    """Random rounds. A source video sits out a round in which its group is tested."""
    own, groups = study.is_target, study.groups
    drawn = with_source(draw_rounds(study.labels[:, own], groups[own], study.events, shots, rounds, seed), own)
    if shared := np.isin(groups[~own], groups[own]).sum():
        if shared == np.sum(~own):
            raise UserError("every source video shares a file or a group with the target; give them different groups")
        log.warning(
            "a source video%s shares a file or a group with the target, and is left out when that is tested",
            and_more(shared),
        )
    return [Round(labelled[~np.isin(groups[labelled], groups[test])], test) for labelled, test in drawn]


def _write(comparison: Comparison, title: str, warnings: Sequence[str], outputs: Outputs) -> None:
    metrics = {
        method: {
            "map": maps.mean(),
            "map_std": maps.std(),
            "accuracy": accuracy.mean(),
            "ap": dict(zip(comparison.events, ap.mean(0), strict=True)),
            "rounds": maps.tolist(),
        }
        for method, maps, accuracy, ap in zip(
            comparison.methods, comparison.maps, comparison.accuracy, comparison.ap, strict=True
        )
    }
    header = ["method", "map", "map_std", "accuracy", *(f"ap_{event}" for event in comparison.events)]
    rows = [[method, *(row[key] for key in header[1:4]), *row["ap"].values()] for method, row in metrics.items()]
    contents = (
        json.dumps(metrics, indent=2).encode() + b"\n",
        table_bytes(header, rows),
        comparison_figure(comparison),
        render("comparison", comparison=comparison, title=title, warnings=warnings),
    )
    outputs.write(*contents)
