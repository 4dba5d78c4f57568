"""Concept scores for the training videos, raw and recovered: from detectors, phrases or the user's own array."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.features.protocol import ExtractedClip
from evjax.features.ready import ReadyFeature
from evjax.methods.concepts import detectors, recovery
from evjax.methods.concepts.timelines import WindowScores
from evjax.methods.rounds import label_matrix
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.concepts.annotation import Annotation
from evjax.pipeline.stages.concepts.detection import ConceptWindows, DetectorTraining
from evjax.pipeline.stages.corpus import Corpus, group_numbers
from evjax.records import CONCEPTS, Classifier, Clip, Concepts, Scorer

GIVEN_CHANNEL = f"{ReadyFeature.name}.{CONCEPTS}"  # Of scores that the user brings, which count only once cleaned.


class ConceptScores(NamedTuple):
    concepts: Concepts
    cleaned: np.ndarray  # [videos, concepts]: recovered for the labelled videos, and then raw for the unlabelled ones.
    warnings: tuple[str, ...]


def given_scores(clip: Clip) -> WindowScores:
    """The scores that a clip brings. Its volumes or steps count as windows, which have times only on a time axis."""
    scores = clip.features[CONCEPTS]
    spans = (np.arange(len(scores))[:, None] + np.array([0, 1])) / (clip.feature_rate or np.inf)
    within = (spans[:, 1] >= clip.start) & (spans[:, 0] < (clip.end or np.inf))
    return WindowScores(spans[within], scores[within], np.zeros(within.sum(), bool))


def _phrase_scorer(text_weights: Mapping[str, np.ndarray], count: int) -> Scorer:
    """The phrases compete for each window, since a network's own probabilities are tiny for so terse a caption."""
    none = np.empty(0, np.int32)
    no_kernels = Classifier(none, none, none, np.empty((0, count, 0)), np.zeros(count, np.float32), "softmax")
    return Scorer({}, {}, no_kernels, text_weights)


def score_concepts(
    corpus: Corpus, annotation: Annotation, events: Sequence[str], settings: Settings, runtime: Runtime
) -> ConceptScores:
    """Learns detectors if need be, scores every video with them, and cleans the labelled videos' scores."""
    videos, clips, count = corpus.videos, [video.clip for video in corpus.labelled], len(annotation.names)
    raw = np.empty((len(videos), count), np.float32)
    known = recovery.ScoredVideos(
        raw[: len(clips)],  # A view, which follows the scores as they are filled in.
        annotation.presence(clips),
        label_matrix([clip.labels for clip in clips], events),
        group_numbers(corpus.labelled),
    )
    is_annotated = np.array([row < len(clips) and bool(annotation.of(clips[row])) for row in range(len(videos))])

    def where(mask: np.ndarray) -> list[ExtractedClip]:
        return list(itertools.compress(videos, mask))

    def pool(mask: np.ndarray, outputs: Iterable[np.ndarray], link: str) -> None:
        for row, each in zip(np.flatnonzero(mask), outputs, strict=True):
            raw[row] = detectors.window_chances(each, link, count).max(0)

    def score_unannotated(concepts: Concepts) -> None:
        assert concepts.detectors
        outputs = windows.outputs(concepts.detectors, where(~is_annotated))
        pool(~is_annotated, outputs, concepts.detectors.classifier.link)

    training = None
    if annotation.are_given:
        concepts = Concepts(annotation.names)
        raw[:] = [given_scores(video.clip).scores.max(0) for video in videos]
    else:
        windows = ConceptWindows(corpus.encoder.vocabularies, settings, runtime.cache)
        if annotation.mentions:
            training = DetectorTraining(where(is_annotated), annotation, windows)
            concepts = training.concepts
            pool(is_annotated, training.held_out(), "sigmoid")
        else:
            concepts = Concepts(annotation.names, _phrase_scorer(windows.encoder.text_weights(annotation.names), count))
        score_unannotated(concepts)

    weights = recovery.choose_weights(known, settings)
    # Where an event has no annotation, nothing corrects the detectors, and they would only learn their own errors.
    shown, noted = known.labels > 0, is_annotated[: len(clips)]
    can_guess = ~noted & shown[(shown & noted).any(1)].any(0)
    if training and settings.concepts.relearn and can_guess.any():
        training.relearn(where(can_guess), recovery.clean(known, 1.0, weights).scores[can_guess])
        score_unannotated(concepts := training.concepts)
    cleaned = recovery.clean(known, settings.concepts.blend, weights)
    concepts = dataclasses.replace(
        concepts,
        training_scores=known.scores,
        recovered_scores=cleaned.scores,
        recovery_weights=np.array([cleaned.sparsity, cleaned.pull]),
        profiles=np.array([known.scores[y > 0].mean(0) - known.scores[y < 0].mean(0) for y in known.labels]),
    )
    warnings = (*(training.warnings if training else ()), *cleaned.warnings)
    return ConceptScores(concepts, np.vstack([cleaned.scores, raw[len(clips) :]]), warnings)
