"""Labelled videos, or words and unlabelled videos, to a model."""

from typing import Unpack

from evjax.config.effects import check_inputs_used
from evjax.errors import NothingFound, UserError, log
from evjax.features.choosing import without_motion
from evjax.io.storage.model_file import MODEL, save
from evjax.pipeline.execution.runtime import RunOptions, Runtime, uses_cache
from evjax.pipeline.stages import opening
from evjax.pipeline.stages.concepts.annotation import read_concepts
from evjax.pipeline.stages.opening import Config, Location, Locations
from evjax.pipeline.stages.training import learn_model
from evjax.records import Model


@uses_cache
def train(
    target: Locations | None = None,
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
        target: The set of your own labelled videos. Like the next two, it may be a list of sets. Without it,
            give `descriptions` and `unlabeled`.
        source: A set of plentiful, loosely labelled videos from elsewhere.
        unlabeled: A set of more videos like the target's. Its labels are never read.
        concepts: A CSV of `path,concept,start,end` for some of the labelled videos.
        phrases: Instead, a text file with one concept on each line, for a network to look for.
        descriptions: A CSV of `label,description`, for a network to use in place of the events' names. An event
            that has no labelled video is learned from its words and the `unlabeled` videos.
        config: A preset's name, a config file, or a ConfigDict from `evjax.config.load`.
        out: Where to save the model.
        options: `cache`, the cache folder, by default `EVJAX_CACHE` or else `~/.cache/evjax`; `workers`, the processes
            that read videos, by default one for each core; and `cluster`, a Dask cluster's address or scheduler file.
    """
    settings, runtime = opening.load_settings(config), Runtime.of(**options)
    sets = opening.read_training_sets(source, target, unlabeled, settings, descriptions=descriptions)
    if phrases:
        opening.check_reads_text(phrases, settings, sets.example)
    if sets.only_described or not sets.target.clips:
        if given := concepts or phrases:
            raise UserError(f"{given}: concepts need --target, and labelled videos of every event")
        if settings.method != "auto":
            raise UserError(f"{descriptions}: only the method auto learns an event from its words alone")
    check_inputs_used(settings, bool(source), bool(unlabeled), sets.example.has_video)
    if settings.method == "svm_t":
        opening.check_learnable(sets.target.name, sets.target.clips, sets.events)
    annotation = read_concepts(concepts, phrases, sets, settings, runtime)
    opening.checked_outputs(sets.given, [(out, MODEL)], runtime)
    opening.report_idle_settings(settings, [settings.method], sets, concepts=annotation)
    try:
        model = learn_model(sets, annotation, settings, runtime)
    except NothingFound as error:
        model = learn_model(sets, annotation, without_motion(settings, error), runtime)
        log.warning(f"{error.videos}: nothing moves in these videos, so the model learned from how they look")
    if out is not None:
        save(model, out)
    return model
