"""Labelled videos to a model."""

import dataclasses
import json
from pathlib import Path

import numpy as np

from evjax import methods
from evjax.config.settings import Settings
from evjax.io.atomic import check_writable
from evjax.io.model_file import save_model
from evjax.io.sets import read_set, unify_labels
from evjax.pipeline.checks import check_labelled, check_learnable, checked_events, input_files
from evjax.pipeline.corpus import Corpus, encode_corpus
from evjax.pipeline.describing import group_numbers
from evjax.pipeline.distances import all_distances
from evjax.pipeline.progress import log
from evjax.pipeline.runtime import Config, Location, Runtime, settings_of
from evjax.pipeline.study import label_matrix
from evjax.records import Model, Problem, TrainingVideo, VideoSet


def train(
    target: Location,
    source: Location | None = None,
    unlabeled: Location | None = None,
    *,
    config: Config = "default",
    out: Location | None = None,
    cache: Location | None = None,
    workers: int | None = None,
) -> Model:
    """Learns a classifier for every event.

    Args:
        target: The set of your own labelled videos.
        source: A set of plentiful, loosely labelled videos from elsewhere.
        unlabeled: A set of more videos like the target's. Its labels are never read.
        config: A preset's name, a config file, or a ConfigDict from `evjax.config.load`.
        out: Where to save the model.
        cache: The cache folder; by default `EVJAX_CACHE`, or else `~/.cache/evjax`.
        workers: Processes that read videos; by default one for each core.
    """
    settings, runtime = settings_of(config), Runtime.of(cache, workers)
    others, own = read_labelled(source, target)
    pile = None if unlabeled is None else read_set(unlabeled, labels=False)
    events = checked_events(others, own)
    if settings.method == "svm_t":
        check_learnable(own.name, own.clips, events)
    if out is not None:
        check_writable(Path(out), input_files([each for each in (others, own, pile) if each]))
    corpus = encode_corpus(others, own, pile, settings, runtime)
    model = _fit(corpus, events, settings, runtime)
    if out is not None:
        save_model(model, out)
    return model


def read_labelled(source: Location | None, target: Location) -> tuple[VideoSet | None, VideoSet]:
    """Reads both domains, with events spelt as the target spells them."""
    own, *others = unify_labels([read_set(location) for location in (target, source) if location is not None])
    for each in (own, *others):
        check_labelled(each)
    return next(iter(others), None), own


def _fit(corpus: Corpus, events: tuple[str, ...], settings: Settings, runtime: Runtime) -> Model:
    videos, is_target = corpus.labelled_videos
    clips = [video.clip for video in videos]
    check_learnable("the readable videos", clips, events)
    labels = label_matrix([clip.labels for clip in clips], events)
    sets = [each.channels for each in (*corpus.labelled, corpus.unlabeled) if each]
    distances = all_distances(sets, corpus.metrics, settings.pyramid, runtime.cache)
    fit = methods.fit(Problem(distances, labels, is_target, group_numbers(videos)), settings)
    for line in fit.warnings:
        log.warning(line)

    pooled = {channel: [encoding for each in sets for encoding in each[channel]] for channel in corpus.metrics}
    used = np.flatnonzero(fit.classifier.coef.any(axis=(0, 1)))
    return Model(
        settings=json.loads(json.dumps(dataclasses.asdict(settings))),  # As it will come back from a file.
        events=events,
        vocabularies=corpus.vocabularies,
        support={channel: [encodings[video] for video in used] for channel, encodings in pooled.items()},
        metrics=corpus.metrics,
        classifier=dataclasses.replace(fit.classifier, coef=fit.classifier.coef[:, :, used]),
        videos=tuple(
            TrainingVideo(clip.name, video.content, clip.start, clip.end, clip.labels, clip.group, bool(own))
            for video, clip, own in zip(videos, clips, is_target, strict=True)
        ),
        details=fit.details,
        warnings=(*corpus.warnings, *fit.warnings),
    )
