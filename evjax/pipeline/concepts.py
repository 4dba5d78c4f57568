"""Concept scores for the training videos, raw and recovered: from detectors, phrases or the user's own array."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.features.ready import CONCEPTS
from evjax.methods import detectors, recovery
from evjax.pipeline.annotation import Annotation
from evjax.pipeline.corpus import Corpus
from evjax.pipeline.describing import Described, group_numbers
from evjax.pipeline.detection import Detection, Windowing
from evjax.pipeline.embedding import text_weights
from evjax.pipeline.runtime import Runtime
from evjax.pipeline.study import label_matrix
from evjax.records import Classifier, Clip, Concepts, Scorer


class Detected(NamedTuple):
    concepts: Concepts
    raw: np.ndarray  # [videos, concepts], for the labelled videos and then the unlabelled ones.
    cleaned: np.ndarray  # The same, with those of the labelled videos recovered.
    details: Mapping[str, np.ndarray]  # For the model.
    warnings: tuple[str, ...]


def given_scores(clip: Clip) -> np.ndarray:
    """[windows, concepts] of a clip of ready features, whose volumes count as windows."""
    return clip.features[CONCEPTS]


def _phrase_scorer(phrases: Sequence[str], settings: Settings, runtime: Runtime) -> Scorer:
    """The phrases compete for each window, since SigLIP's own probabilities are tiny for so terse a caption."""
    none, count = np.empty(0, np.int32), len(phrases)
    no_kernels = Classifier(none, none, none, np.empty((0, count, 0)), np.zeros(count, np.float32), "softmax")
    return Scorer({}, {}, no_kernels, text_weights(phrases, 0, settings, runtime.cache))


def detect(
    corpus: Corpus, annotation: Annotation, events: Sequence[str], settings: Settings, runtime: Runtime
) -> Detected:
    labelled, _ = corpus.labelled_videos
    videos = [*labelled, *(corpus.unlabeled.videos if corpus.unlabeled else ())]
    clips, count = [video.clip for video in labelled], len(annotation.names)
    raw = np.empty((len(videos), count), np.float32)
    known = recovery.ScoredVideos(
        raw[: len(labelled)],  # A view, which follows the scores as they are filled in.
        annotation.presence(clips),
        label_matrix([clip.labels for clip in clips], events),
        group_numbers(labelled),
    )
    is_annotated = np.array([row < len(clips) and bool(annotation.of(clips[row])) for row in range(len(videos))])

    def where(mask: np.ndarray) -> list[Described]:
        return list(itertools.compress(videos, mask))

    def pool(mask: np.ndarray, outputs: Iterable[np.ndarray], link: str) -> None:
        for row, windows in zip(np.flatnonzero(mask), outputs, strict=True):
            raw[row] = detectors.window_chances(windows, link, count).max(0)

    def score_the_rest(concepts: Concepts) -> None:
        assert concepts.detectors
        outputs = windowing.outputs(concepts.detectors, where(~is_annotated))
        pool(~is_annotated, outputs, concepts.detectors.classifier.link)

    detection = None
    if clips[0].features:
        concepts = Concepts(annotation.names)
        raw[:] = [given_scores(video.clip).max(0) for video in videos]
    else:
        windowing = Windowing(corpus.vocabularies, settings, runtime)
        if annotation.mentions:
            detection = Detection(where(is_annotated), annotation, windowing)
            concepts = detection.concepts
            pool(is_annotated, detection.held_out(), "sigmoid")
        else:
            concepts = Concepts(annotation.names, _phrase_scorer(annotation.names, settings, runtime))
        score_the_rest(concepts)

    weights = recovery.choose_weights(known, settings)
    # Where an event has no annotation, nothing corrects the detectors, and they would only learn their own errors.
    shown, noted = known.labels > 0, is_annotated[: len(clips)]
    is_plain = ~noted & shown[(shown & noted).any(1)].any(0)
    if detection and settings.concepts.relearn and is_plain.any():
        detection.relearn(where(is_plain), recovery.clean(known, 1.0, weights).scores[is_plain])
        score_the_rest(concepts := detection.concepts)
    cleaned = recovery.clean(known, settings.concepts.blend, weights)
    details = {
        "concept_scores": known.scores,
        "recovered_scores": cleaned.scores,
        "recovery_weights": np.array([cleaned.sparsity, cleaned.pull]),
        "concept_profiles": np.array([known.scores[y > 0].mean(0) - known.scores[y < 0].mean(0) for y in known.labels]),
    }
    warnings = (*(detection.warnings if detection else ()), *cleaned.warnings)
    return Detected(concepts, raw, np.vstack([cleaned.scores, raw[len(clips) :]]), details, warnings)
