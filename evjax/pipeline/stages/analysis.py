"""What a model sees in one video: its encodings, its concepts, and what happens when."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from evjax.config.settings import Settings
from evjax.features.protocol import Encodings, ExtractedClip
from evjax.io.storage.cache import Cache
from evjax.methods import moments
from evjax.methods.concepts import detectors, recovery, timelines
from evjax.methods.scoring import class_scores
from evjax.pipeline.stages.concepts.scores import given_scores
from evjax.pipeline.stages.encodings import ClipEncoder, T
from evjax.pipeline.stages.scoring import WindowClassifier
from evjax.pipeline.stages.windows import is_long
from evjax.records import CONCEPTS, Model, Segment, window_spans

_WINDOW_SECONDS = (2.0, 6.0)  # The limits of a timeline's windows, which are as long as the labelled videos.


class VideoAnalyzer:
    def __init__(self, model: Model, settings: Settings, cache: Cache) -> None:
        self._model, self._settings, self._cache = model, settings, cache
        self._encoder = ClipEncoder(model.vocabularies, settings, cache)

    @cached_property
    def _window_classifier(self) -> WindowClassifier:
        model, settings = self._model, self._settings
        if model.concepts and model.concepts.detectors:
            encoder = ClipEncoder(model.vocabularies, settings, self._cache, levels=(0,))
            return WindowClassifier(model.concepts.detectors, encoder, settings, self._cache)
        return WindowClassifier(model.scorer, self._encoder, settings, self._cache)

    def _window_chances(self, video: ExtractedClip, seconds: float, count: int) -> timelines.WindowScores:
        spans = window_spans(video.duration, seconds)
        outputs, is_empty = self._window_classifier(video, spans)
        chances = detectors.window_chances(outputs, self._window_classifier.link, count)
        return timelines.WindowScores(video.clip.start + spans, chances, is_empty)

    def is_long(self, video: ExtractedClip) -> bool:
        """Whether the model sees a clip as many windows."""
        return is_long(video, self._model.windowing)

    def prepared(self, outcomes: Iterable[T]) -> Iterator[T]:
        """See `ClipEncoder.prepared`."""
        return self._encoder.prepared(outcomes, lambda video: not self.is_long(video))

    def window_encodings(self, video: ExtractedClip, spans: np.ndarray) -> Iterator[Encodings]:
        """The encodings of some of the windows that `window_scores` gave."""
        return (
            self._encoder.windows(video, spans - video.clip.start)
            if self.is_long(video)
            else iter([self.encodings(video)])
        )

    def has_window_scores(self, video: ExtractedClip) -> bool:
        """Whether `window_scores` would find them in the cache, and so need no descriptors."""
        assert self._model.windowing
        return bool(self._window_classifier.entry(video, self._model.windowing.spans(video.duration)).header())

    def window_scores(self, video: ExtractedClip) -> tuple[np.ndarray, np.ndarray]:
        """The spans of a clip's windows in the file's time, and their scores [windows, events + 1]."""
        assert self._model.windowing
        spans = self._model.windowing.spans(video.duration)
        outputs, is_empty = self._window_classifier(video, spans)
        if self._settings.auto.pile == "closed" and is_empty.all():  # It is stated to show an event all the same.
            is_empty = np.zeros_like(is_empty)
        return video.clip.start + spans, self.class_scores(outputs, is_empty)

    def class_scores(self, outputs: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
        """[windows, events + 1], with `background` for a window that has nothing in it."""
        classifier = self._model.scorer.classifier
        scores = class_scores(outputs, classifier.link, len(self._model.events), classifier.tail)
        scores[is_empty] = np.eye(scores.shape[1])[-1]
        return scores

    def findings(self, spans: np.ndarray, scores: np.ndarray) -> moments.Findings:
        """The moments of a clip whose windows have these scores, and what they make of the whole."""
        model = self._model
        assert model.windowing
        return moments.find_moments(
            spans, scores, model.events, model.windowing, model.scorer.classifier.link == "softmax"
        )

    def concept_scores(self, video: ExtractedClip) -> timelines.WindowScores:
        concepts = self._model.concepts
        assert concepts
        if not concepts.detectors:
            return given_scores(video.clip)
        return self._window_chances(video, self._settings.concepts.window, len(concepts.names))

    def encodings(self, video: ExtractedClip) -> Encodings:
        """What the event classifier sees of the whole clip."""
        encodings = self._encoder.whole(video) if set(self._model.scorer.metrics) - {CONCEPTS} else {}
        if self._model.concepts:
            encodings = encodings | {CONCEPTS: recovery.as_feature(self.concept_scores(video).scores.max(0)[None])}
        return encodings

    def evidence(self, video: ExtractedClip, event: int) -> tuple[Segment, ...]:
        """The concepts that speak most for an event."""
        concepts = self._model.concepts
        if not concepts or event >= len(self._model.events):
            return ()
        spans, scores, _ = self.concept_scores(video)
        return tuple(timelines.evidence(spans, scores, concepts.profiles[event], concepts.names))

    def timeline(self, video: ExtractedClip) -> tuple[Segment, ...]:
        """For a model that scores clips whole, what happens when: concepts if it has them, and otherwise events."""
        model = self._model
        if concepts := model.concepts:
            return timelines.timeline(self.concept_scores(video), concepts.names, concepts.overlap, concepts.have_gaps)
        seconds = np.clip(np.median([each.duration for each in model.videos if each.is_target]), *_WINDOW_SECONDS)
        windows = self._window_chances(video, float(seconds), len(model.events))
        overlap = any(len(each.labels) > 1 for each in model.videos)
        return timelines.timeline(windows, model.events, overlap, model.knows_background)
