"""Methods and configs side by side on the user's data, over random rounds."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from ml_collections import ConfigDict

from evjax.config.checking import method_variants
from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.methods.fitting import Method, learns_from_windows
from evjax.methods.rounds import Study, compare_variants, draw_rounds, label_matrix, numbered, split_target
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import RunOptions, Runtime, uses_cache
from evjax.pipeline.outputs import kinds, tables
from evjax.pipeline.stages import opening
from evjax.pipeline.stages.opening import Config, Location, Locations, TrainingSets
from evjax.pipeline.stages.training import make_study
from evjax.records import Comparison
from evjax.report.figures import comparison_figure
from evjax.report.pages import render

_MAX_COMPARED = 10_000  # The rounds share the distances between all of them.


@uses_cache
def compare(
    target: Locations,
    source: Locations | None = None,
    *,
    shots: int = 3,
    rounds: int = 5,
    methods: Sequence[str | Method] | None = None,
    config: Config | Sequence[Config] | Mapping[str, Config] = "default",
    out: Location | None = None,
    **options: Unpack[RunOptions],
) -> Comparison:
    """Runs the protocol of Duan et al.: each round labels a few target videos, and tests on the other groups.

    Args:
        target: A labelled set of your own videos, with more than `shots` for each event.
        source: As for `train`.
        shots: Labelled target videos for each event.
        rounds: Random splits, which the result holds. Every method and config gets the same ones.
        methods: Names of methods, or functions. By default all for one config, and each config's own in a sweep.
        config: As for `train`; or several, as a list or by name, for a sweep.
        out: A folder for `metrics.json`, `results.csv`, `splits.csv`, `map.png` and `report.html`.
        options: As for `train`.
    """
    configs, runtime = _named_settings(config), Runtime.of(**options)
    read = functools.cache(
        lambda files: _read(source, target, next(s for s in configs.values() if s.ready.files == files))
    )
    first = next(iter(configs.values()))
    sets = read(first.ready.files)
    clips = sets.target.clips
    groups = numbered(clip.group or row for row, clip in enumerate(clips))
    # A target that is too small for the rounds is better met now.
    split_target(label_matrix([clip.labels for clip in clips], sets.events), groups, sets.events, shots, rounds, 0)
    outputs = opening.checked_outputs(sets.given, opening.within(out, kinds.COMPARISON), runtime)
    studies, variants = {}, {}
    for name, settings in configs.items():
        chosen = method_variants(settings, methods or ([settings.method] if len(configs) > 1 else None))
        used = [each.method for each in chosen.values()]
        opening.report_idle_settings(settings, used, read(settings.ready.files), comparison=True)
        by_unit = {learns_from_windows(variant): variant for variant in chosen.values()}  # Windows, or whole clips.
        made = {unit: make_study(read(settings.ready.files), each, runtime) for unit, each in by_unit.items()}
        for method, variant in chosen.items():
            study, warnings = made[learns_from_windows(variant)]
            label = method if len(configs) == 1 else name if len(chosen) == 1 else f"{name}: {method}"
            studies[label], variants[label] = study, variant
    if any(len(each.clips) != len(study.clips) for each in studies.values()):
        raise UserError("some videos can be read with only some of these configs; take them out of the source")
    splits = draw_rounds(study, shots, rounds, first.seed)
    comparison = compare_variants(studies, splits, variants, lambda runs: progress(runs, len(runs), "Comparing"))
    if outputs:
        domains = f"From {sets.source.name} to" if sets.source else "On"
        title = f"{domains} {sets.target.name}, with {shots} labelled target videos an event"
        page = render("comparison", comparison=comparison, title=title, warnings=warnings)
        outputs.write(*tables.comparison_tables(comparison), comparison_figure(comparison), page)
    return comparison


@uses_cache
def load_study(
    target: Locations, source: Locations | None = None, *, config: Config = "default", **options: Unpack[RunOptions]
) -> Study:
    """Reads labelled sets as `compare` does, and computes the distances between all videos, the source's first."""
    settings, runtime = opening.load_settings(config), Runtime.of(**options)
    sets = _read(source, target, settings)
    opening.checked_outputs(sets.given, [], runtime)
    return make_study(sets, settings, runtime)[0]


def _read(source: Locations | None, target: Locations, settings: Settings) -> TrainingSets:
    sets = opening.read_training_sets(source, target, None, settings, _MAX_COMPARED)
    opening.check_learnable(sets.target.name, sets.target.clips, opening.events_of(sets.target.clips))
    return sets


def _named_settings(config: Config | Sequence[Config] | Mapping[str, Config]) -> dict[str, Settings]:
    if isinstance(config, str | Path | ConfigDict):
        config = [config]
    if not isinstance(config, Mapping):
        names = [f"config {n}" if isinstance(each, ConfigDict) else str(each) for n, each in enumerate(config, 1)]
        config = dict(zip(names, config, strict=True))
    if not (named := {name: opening.load_settings(each) for name, each in config.items()}):
        raise UserError("the list of configs is empty")
    if any(settings.concepts.alone for settings in named.values()):
        raise UserError(
            "compare learns no concepts, which this config needs; use train and evaluate, or compare its other "
            "features with --config.concepts.alone=false"
        )
    return named
