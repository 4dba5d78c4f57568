"""Labelled videos to a model."""

import dataclasses
from pathlib import Path

from evjax.errors import UserError
from evjax.features.ready import READY
from evjax.io.annotation import read_descriptions, read_phrases
from evjax.io.labels import unify_labels
from evjax.io.model_file import MODEL, save_model
from evjax.io.outputs import Outputs
from evjax.io.sets import read_joined
from evjax.pipeline.annotation import Annotation, read_concepts
from evjax.pipeline.checks import (
    MAX_LABELLED,
    check_labelled,
    check_learnable,
    check_spans,
    checked_events,
    input_files,
    report_idle_settings,
)
from evjax.pipeline.concepts import detect
from evjax.pipeline.corpus import encode_corpus
from evjax.pipeline.fitting import fit_model
from evjax.pipeline.progress import log
from evjax.pipeline.runtime import Config, Location, Locations, Runtime, settings_of
from evjax.records import Model, VideoSet

_USELESS_TRANSFER = 0.1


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
    cache: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Model:
    """Learns a classifier for every event.

    Args:
        target: The set of your own labelled videos. Like the next two, it may be a list of sets.
        source: A set of plentiful, loosely labelled videos from elsewhere.
        unlabeled: A set of more videos like the target's. Its labels are never read.
        concepts: A CSV of `path,concept,start,end` for some of the labelled videos.
        phrases: Instead, a text file with one concept on each line, for SigLIP to look for.
        descriptions: A CSV of `label,description`, for SigLIP to use in place of the events' names.
        config: A preset's name, a config file, or a ConfigDict from `evjax.config.load`.
        out: Where to save the model.
        cache: The cache folder; by default `EVJAX_CACHE`, or else `~/.cache/evjax`.
        workers: Processes that read videos; by default one for each core.
        cluster: The address of a Dask scheduler, whose workers then read and score the videos.
    """
    settings, runtime = settings_of(config), Runtime.of(cache, workers, cluster)
    others, own = read_labelled(source, target)
    pile = None if unlabeled is None else read_joined(unlabeled, labels=False)
    events = checked_events(others, own)
    if settings.method == "svm_t":
        check_learnable(own.name, own.clips, events)
    if (words := phrases or descriptions) and ("siglip" not in settings.features or own.clips[0].features):
        raise UserError(f"{words}: words need videos and the feature siglip, as in --config best")
    if descriptions and not (settings.method == "auto" and settings.auto.names):
        raise UserError(f"{descriptions}: descriptions have no effect unless the method is auto, with auto.names on")
    if phrases and concepts:
        raise UserError("give the concepts as annotation or as phrases, not both")
    described = {event: event for event in events} | (
        read_descriptions(Path(descriptions), events) if descriptions else {}
    )
    if phrases:
        annotation: Annotation | None = Annotation(read_phrases(Path(phrases)), {})
    else:
        annotation = read_concepts(concepts, [each for each in (own, others) if each], settings, runtime)
    Outputs.at(out, MODEL, input_files([each for each in (others, own, pile) if each]))
    check_spans([others, own, pile], runtime)
    report_idle_settings(
        settings, [settings.method], own, {"source": others, "unlabelled videos": pile, "concepts": annotation}
    )
    is_ready = bool(own.clips[0].features)
    if pile and (others or is_ready) and settings.method not in ("auto", "amkl", "dtsvm"):
        log.warning("--unlabeled has no effect: the method %s does not use such videos", settings.method)
    if others and settings.method == "svm_t":
        log.warning("--source gives only the vocabularies: the method svm_t learns from the target alone")
    corpus = encode_corpus(others, own, pile, settings, runtime)
    detected = detect(corpus, annotation, events, settings, runtime) if annotation else None
    model = fit_model(corpus, described, detected, settings, runtime)
    is_useless = model.details.get("transfer", 1) < _USELESS_TRANSFER
    if others and is_useless and corpus.unlabeled and not (detected or READY in model.vocabularies):
        # Such a source could still do harm through its vocabularies, and the unlabelled videos can give better ones.
        log.warning(line := f"{others.name} does not help with your videos, so the model learned from yours alone")
        alone = fit_model(encode_corpus(None, own, pile, settings, runtime), described, None, settings, runtime)
        details = {**model.details, **alone.details}
        model = dataclasses.replace(alone, videos=model.videos, details=details, warnings=(*model.warnings, line))
    if out is not None:
        save_model(model, out)
    return model


def read_labelled(
    source: Locations | None, target: Locations, most: int = MAX_LABELLED
) -> tuple[VideoSet | None, VideoSet]:
    """Reads both domains, with events spelt as the target spells them."""
    own, *others = unify_labels(
        [read_joined(location, most=most) for location in (target, source) if location is not None]
    )
    for each in (own, *others):
        check_labelled(each)
    return next(iter(others), None), own
