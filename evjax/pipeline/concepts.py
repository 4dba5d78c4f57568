"""Concept scores for the training videos: from annotation and detectors, or as the user brings them."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo, UserError, near_match
from evjax.features.ready import CONCEPTS
from evjax.features.windows import window_spans
from evjax.io.annotation import check_within, read_annotation
from evjax.io.video import probe
from evjax.methods import detectors
from evjax.methods.folds import group_folds
from evjax.pipeline.corpus import Corpus
from evjax.pipeline.describing import Described, group_numbers
from evjax.pipeline.distances import all_distances
from evjax.pipeline.embedding import text_weights
from evjax.pipeline.encoding import VideoEncoder, Vocabularies, by_channel
from evjax.pipeline.progress import progress
from evjax.pipeline.runtime import Location, Runtime
from evjax.pipeline.scoring import WindowScoring, trimmed
from evjax.records import BACKGROUND, Classifier, Clip, Concepts, Mention, Scorer, VideoSet

_MOST_WINDOWS = 4000  # That the detectors learn from.


class Annotation(NamedTuple):
    names: tuple[str, ...]
    mentions: Mapping[Path | str, Sequence[Mention]]  # By `Clip.key`.

    def of(self, clip: Clip) -> list[Mention]:
        """The mentions that touch a clip. Times are those of its file."""
        end = clip.end or np.inf
        return [
            each for each in self.mentions.get(clip.key, ()) if each.start < end and (each.end or np.inf) > clip.start
        ]

    def presence(self, clips: Sequence[Clip]) -> np.ndarray:
        """[clips, concepts] bool."""
        return np.array([np.isin(self.names, [each.concept for each in self.of(clip)]) for clip in clips])


class Detected(NamedTuple):
    concepts: Concepts
    scores: np.ndarray  # [videos, concepts], for the labelled videos and then the unlabelled ones.
    presence: np.ndarray  # [labelled videos, concepts] bool.
    warnings: tuple[str, ...]


def read_concepts(location: Location | None, sets: Sequence[VideoSet], settings: Settings) -> Annotation | None:
    """Reads and checks the annotation, before any long work. None means that the model will have no concepts."""
    clips, first = [clip for each in sets for clip in each.clips], sets[0]
    if location is None and not settings.concepts.alone:
        return None
    if clips[0].features:
        if CONCEPTS not in clips[0].features:
            raise UserError(f"{first.name}: concept scores must be in an array named features_{CONCEPTS}")
        names = first.concept_names or tuple(map(str, range(clips[0].features[CONCEPTS].shape[-1])))
        if other := next((each for each in sets if each.concept_names not in ((), names)), None):
            raise UserError(f"{other.name}: its concepts are not those of {first.name}, in the same order")
        mentions = {} if location is None else read_annotation(Path(location), clips, names)
        if stray := next((each for own in mentions.values() for each in own if each.concept not in names), None):
            hint = near_match(stray.concept, names) or "; name the columns in an array called concepts"
            raise UserError(f"{stray.place}: {first.name} has no concept {stray.concept!r}{hint}")
        return Annotation(names, mentions)
    if location is None:
        raise UserError("this config learns from concepts; give their annotation with --concepts")
    mentions = read_annotation(Path(location), clips)
    for path, own in mentions.items():
        try:
            if duration := probe(path).duration:
                check_within(own, Path(path).name, duration)
        except UnreadableVideo:
            continue  # Reported with the other unreadable videos.
    names = tuple(sorted({each.concept for own in mentions.values() for each in own} - {BACKGROUND}))
    if len(mentions) < 2 or not names:
        raise UserError(
            f"{location}: annotate concepts in at least two videos, so that each can be scored by the other"
        )
    return Annotation(names, mentions)


def given_scores(clip: Clip) -> np.ndarray:
    """[windows, concepts] of a clip of ready features, whose volumes count as windows."""
    return clip.features[CONCEPTS]


def window_encoder(vocabularies: Vocabularies, settings: Settings, runtime: Runtime) -> VideoEncoder:
    """Detectors see a window whole, with no pyramid."""
    whole = dataclasses.replace(settings, pyramid=dataclasses.replace(settings.pyramid, levels=(0,)))
    return VideoEncoder(vocabularies, whole, runtime.cache)


def detect(corpus: Corpus, annotation: Annotation, settings: Settings, runtime: Runtime) -> Detected:
    """Trains the detectors, and scores every video. An annotated one gets detectors that never saw its group."""
    labelled, _ = corpus.labelled_videos
    videos = [*labelled, *(corpus.unlabeled.videos if corpus.unlabeled else ())]
    presence = annotation.presence([video.clip for video in labelled])
    if videos[0].clip.features:
        return Detected(
            Concepts(annotation.names), np.array([given_scores(video.clip).max(0) for video in videos]), presence, ()
        )

    encoder, count = window_encoder(corpus.vocabularies, settings, runtime), len(annotation.names)

    def pooled(scorer: Scorer, fold_of: Mapping[Any, int]) -> np.ndarray:
        """The outputs hold one set of detectors for each fold, and last the set for videos of no fold."""
        scoring, scores = WindowScoring(scorer, encoder, settings, runtime.cache), []
        for video in progress(videos, len(videos), "Detecting concepts"):
            outputs, _ = scoring(video, window_spans(video.duration, settings.concepts.window))
            own = outputs.reshape(len(outputs), -1, count)[:, fold_of.get(video.located.identity, -1)]
            scores.append(detectors.window_chances(own, scorer.classifier.link, count).max(0))
        return np.array(scores)

    if not annotation.mentions:
        # The phrases compete for each window, since SigLIP's own probabilities are tiny for so terse a caption.
        none = np.empty(0, np.int32)
        no_kernels = Classifier(none, none, none, np.empty((0, count, 0)), np.zeros(count, np.float32), "softmax")
        scorer = Scorer({}, {}, no_kernels, text_weights(annotation.names, 0, settings, runtime.cache))
        return Detected(Concepts(annotation.names, scorer), pooled(scorer, {}), presence, ())

    annotated = [video for video in labelled if annotation.of(video.clip)]
    if len(annotated) < 2:
        raise UserError("fewer than two of the annotated videos can be read")
    groups = group_numbers(annotated)
    shown = annotation.presence([video.clip for video in annotated]).T
    folds = group_folds(groups if groups.any() else np.arange(len(groups)), shown, detectors.FOLDS, settings.seed)
    scorer, windows, warnings = _fit(annotated, folds, annotation, encoder, settings, runtime)
    fold_of = {video.located.identity: fold for video, fold in zip(annotated, folds, strict=True)}
    final = dataclasses.replace(
        scorer.classifier, coef=scorer.classifier.coef[:, -count:], bias=scorer.classifier.bias[-count:]
    )
    concepts = Concepts(
        annotation.names,
        trimmed(final, scorer.support, scorer.metrics),
        overlap=bool(np.mean(((windows.y > 0) & ~windows.untimed).sum(0) > 1) > 0.05),
        have_gaps=bool(np.mean((windows.y < 0).all(0)) > 0.05),
    )
    return Detected(concepts, pooled(scorer, fold_of), presence, warnings)


def _fit(
    videos: Sequence[Described],
    folds: np.ndarray,
    annotation: Annotation,
    encoder: VideoEncoder,
    settings: Settings,
    runtime: Runtime,
) -> tuple[Scorer, detectors.Windows, tuple[str, ...]]:
    spans, labels = [window_spans(video.duration, settings.concepts.window) for video in videos], []
    for video, own in zip(videos, spans, strict=True):
        clip = video.clip
        if clip.end is None and not video.warning:  # Headers need not state the length, or state it rightly.
            check_within(annotation.mentions[clip.key], clip.name, clip.start + video.duration)
        mentions = [each for each in annotation.of(clip) if each.concept != BACKGROUND]
        labels.append(detectors.window_labels(clip.start + own, mentions, annotation.names))
    y, untimed = (np.hstack(each) for each in zip(*labels, strict=True))
    chosen = detectors.choose_windows(y, _MOST_WINDOWS, settings.seed)
    owner = np.repeat(np.arange(len(videos)), list(map(len, spans)))[chosen]
    windows, kept = detectors.Windows(y[:, chosen], untimed[:, chosen], owner, folds[owner]), np.vstack(spans)[chosen]

    numbered = progress(enumerate(videos), len(videos), "Encoding windows")
    channels = by_channel([each for index, video in numbered for each in encoder.windows(video, kept[owner == index])])
    metrics = {channel: encoder.metric(channel) for channel in channels}
    distances = all_distances([channels], metrics, settings.pyramid, runtime.cache)
    classifier, warnings = detectors.fit_detectors(distances, list(metrics), windows, settings)
    return trimmed(classifier, channels, metrics), windows, warnings
