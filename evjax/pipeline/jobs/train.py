"""Labelled videos to a model."""

from pathlib import Path
from typing import Unpack

from evjax.config.effects import check_inputs_used
from evjax.errors import UserError
from evjax.features.choosing import training_features
from evjax.io.sets.annotation import read_descriptions
from evjax.io.storage.model_file import MODEL, save
from evjax.pipeline.execution.runtime import RunOptions, Runtime
from evjax.pipeline.stages import opening
from evjax.pipeline.stages.concepts.annotation import read_concepts
from evjax.pipeline.stages.opening import Config, Location, Locations
from evjax.pipeline.stages.training import learn_model
from evjax.records import Model


def train(
    target: Locations,
    source: Locations | None = None,
    unlabeled: Locations | None = None,
    *,
    concepts: Location | None = None,
    phrases: Location | None = None,
    descriptions: Location | None = None,
    config: Config = "default",
    out: Location | None = None,
    **options: Unpack[RunOptions],
) -> Model:
    """Learns a classifier for every event.

    Args:
        target: The set of your own labelled videos. Like the next two, it may be a list of sets.
        source: A set of plentiful, loosely labelled videos from elsewhere.
        unlabeled: A set of more videos like the target's. Its labels are never read.
        concepts: A CSV of `path,concept,start,end` for some of the labelled videos.
        phrases: Instead, a text file with one concept on each line, for a network to look for.
        descriptions: A CSV of `label,description`, for a network to use in place of the events' names.
        config: A preset's name, a config file, or a ConfigDict from `evjax.config.load`.
        out: Where to save the model.
        options: `cache`, the cache folder, by default `EVJAX_CACHE` or else `~/.cache/evjax`; `workers`, the processes
            that read videos, by default one for each core; and `cluster`, a Dask cluster's address or scheduler file.
    """
    settings, runtime = opening.load_settings(config), Runtime.of(**options)
    sets = opening.read_training_sets(source, target, unlabeled, settings)
    example = sets.target.clips[0]
    if (text := phrases or descriptions) and not any(each.reads_text for each in training_features(settings, example)):
        raise UserError(f"{text}: words need videos and a feature that reads text, as in --config best")
    check_inputs_used(settings, descriptions, bool(source), bool(unlabeled), example.has_video)
    if settings.method == "svm_t":
        opening.check_learnable(sets.target.name, sets.target.clips, sets.events)
    words = dict(zip(sets.events, sets.events, strict=True))
    words |= read_descriptions(Path(descriptions), sets.events) if descriptions else {}
    annotation = read_concepts(concepts, phrases, sets, settings, runtime)
    opening.checked_outputs(sets.given, [(out, MODEL)], runtime)
    opening.report_idle_settings(settings, [settings.method], sets, concepts=annotation)
    model = learn_model(sets, words, annotation, settings, runtime)
    if out is not None:
        save(model, out)
    return model
