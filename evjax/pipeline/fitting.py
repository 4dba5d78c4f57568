"""Encoded videos to a model."""

import dataclasses
import json
from collections.abc import Mapping, Sequence

import numpy as np

from evjax import methods
from evjax.config.settings import Settings
from evjax.features.ready import CONCEPTS, READY
from evjax.methods import recovery, shards
from evjax.pipeline.checks import check_learnable
from evjax.pipeline.concepts import Detected
from evjax.pipeline.corpus import Corpus
from evjax.pipeline.describing import group_numbers
from evjax.pipeline.distances import all_distances
from evjax.pipeline.embedding import name_weights
from evjax.pipeline.progress import log, progress
from evjax.pipeline.runtime import Runtime
from evjax.pipeline.scoring import linear_outputs, trimmed
from evjax.pipeline.study import label_matrix
from evjax.records import Channels, Fit, Model, Problem, TrainingVideo


def fit_model(
    corpus: Corpus, events: Mapping[str, str], detected: Detected | None, settings: Settings, runtime: Runtime
) -> Model:
    """`events` gives the words that describe each."""
    videos, is_target = corpus.labelled_videos
    check_learnable("the readable videos", [video.clip for video in videos], list(events))
    channels, metrics = _pooled_channels(corpus, detected, settings)
    linear = name_weights(list(events.values()), metrics, settings, runtime.cache)
    fit = _fit_in_shards(corpus, list(events), channels, metrics, linear, settings, runtime)
    for line in (warnings := [*(detected.warnings if detected else ()), *fit.warnings]):
        log.warning(line)
    scorer = trimmed(fit.classifier, channels, metrics)
    if (mixing := fit.name_mixing) is not None:
        linear = {channel: (mixing.T @ weights).astype(np.float32) for channel, weights in linear.items()}
        scorer = dataclasses.replace(scorer, linear=linear)
    return Model(
        settings=json.loads(json.dumps(dataclasses.asdict(settings))),  # As it will come back from a file.
        events=tuple(events),
        vocabularies=corpus.vocabularies,
        scorer=scorer,
        concepts=detected.concepts if detected else None,
        videos=tuple(
            TrainingVideo(clip.name, video.content, clip.start, video.duration, clip.labels, clip.group, own)
            for video, own in zip(videos, is_target.tolist(), strict=True)
            for clip in [video.clip]
        ),
        details={**fit.details, **(detected.details if detected else {})},
        warnings=(*corpus.warnings, *warnings),
    )


def _pooled_channels(corpus: Corpus, detected: Detected | None, settings: Settings) -> tuple[Channels, dict[str, str]]:
    """What the classifier sees of the source, the target and the unlabelled videos in turn, and its metrics."""
    metrics = dict(corpus.metrics)
    if detected:
        metrics.pop(f"{READY}.{CONCEPTS}", None)
        if settings.concepts.alone and not corpus.source:
            metrics.clear()
    sets = [each.channels for each in (*corpus.labelled, corpus.unlabeled) if each]
    channels = {channel: [encoding for each in sets for encoding in each[channel]] for channel in metrics}
    if detected:
        channels[CONCEPTS], metrics[CONCEPTS] = list(recovery.as_feature(detected.cleaned)[:, None]), "euclidean"
    return channels, metrics


def _fit_in_shards(
    corpus: Corpus,
    events: Sequence[str],
    channels: Channels,
    metrics: Mapping[str, str],
    linear: Mapping[str, np.ndarray],
    settings: Settings,
    runtime: Runtime,
) -> Fit:
    videos, is_target = corpus.labelled_videos
    labels, groups = label_matrix([video.clip.labels for video in videos], events), group_numbers(videos)
    total = len(next(iter(channels.values())))
    unlabelled, name_scores = np.arange(len(videos), total), linear_outputs(channels, linear)
    beliefs = np.zeros((len(videos), len(events) + 1), np.float32)
    dealt, fits = shards.deal(labels, is_target, settings.shard, settings.seed), []
    for rows in progress(dealt, len(dealt), "Learning from shards") if len(dealt) > 1 else dealt:
        parts = [part for part in (rows[~is_target[rows]], rows[is_target[rows]], unlabelled) if len(part)]
        sets = [{channel: [channels[channel][row] for row in part.tolist()] for channel in metrics} for part in parts]
        distances = all_distances(sets, metrics, settings.pyramid, runtime.cache)
        names = name_scores[np.concatenate(parts)] if linear else None
        problem = Problem(distances, labels[:, rows], is_target[rows], groups[rows], names)
        fits.append(methods.fit(problem, settings))
        if corpus.source:
            beliefs[rows] = methods.label_beliefs(problem)
    fit = shards.mean_fit(fits, [np.concatenate([rows, unlabelled]) for rows in dealt], total)
    return dataclasses.replace(fit, details={**fit.details, "label_beliefs": beliefs}) if corpus.source else fit
