"""What a model sees in one video: its encodings, its concepts, and what happens when."""

from functools import cached_property

import numpy as np

from evjax.config import to_settings
from evjax.features.ready import CONCEPTS
from evjax.features.windows import window_spans
from evjax.methods import detectors, recovery, timeline
from evjax.pipeline.concepts import given_scores
from evjax.pipeline.describing import Described
from evjax.pipeline.detection import window_encoder
from evjax.pipeline.encoding import VideoEncoder
from evjax.pipeline.runtime import Runtime
from evjax.pipeline.scoring import WindowScoring
from evjax.records import Model, Segment

_WINDOW_SECONDS = (2.0, 6.0)  # The limits of a timeline's windows, which are as long as the labelled videos.


class Watcher:
    def __init__(self, model: Model, runtime: Runtime) -> None:
        self._model, self._runtime, self._settings = model, runtime, to_settings(model.settings)
        self._encoder = VideoEncoder(model.vocabularies, self._settings, runtime.cache)

    @cached_property
    def _windows(self) -> WindowScoring:
        model, settings = self._model, self._settings
        if model.concepts and model.concepts.detectors:
            encoder = window_encoder(model.vocabularies, settings, self._runtime)
            return WindowScoring(model.concepts.detectors, encoder, settings, self._runtime.cache)
        return WindowScoring(model.scorer, self._encoder, settings, self._runtime.cache)

    def _concept_scores(self, video: Described) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The windows' spans in the file's time, their scores, and whether each is empty."""
        if video.clip.features:
            scores = given_scores(video.clip)
            return np.zeros((len(scores), 2)), scores, np.zeros(len(scores), bool)
        spans = window_spans(video.duration, self._settings.concepts.window)
        assert self._model.concepts
        return self._chances(video, spans, len(self._model.concepts.names))

    def _chances(self, video: Described, spans: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        outputs, is_empty = self._windows(video, spans)
        return video.clip.start + spans, detectors.window_chances(outputs, self._windows.link, count), is_empty

    def encodings(self, video: Described) -> dict[str, np.ndarray]:
        encodings = self._encoder(video) if set(self._model.scorer.metrics) - {CONCEPTS} else {}
        if self._model.concepts:
            encodings[CONCEPTS] = recovery.as_feature(self._concept_scores(video)[1].max(0, keepdims=True))
        return encodings

    def evidence(self, video: Described, event: int) -> tuple[Segment, ...]:
        concepts = self._model.concepts
        if not concepts or event >= len(self._model.events):
            return ()
        spans, scores, _ = self._concept_scores(video)
        return tuple(timeline.evidence(spans, scores, self._model.details["concept_profiles"][event], concepts.names))

    def timeline(self, video: Described) -> tuple[Segment, ...]:
        """Of concepts if the model has them, and otherwise of events."""
        if concepts := self._model.concepts:
            spans, scores, is_empty = self._concept_scores(video)
            names, overlap, have_gaps = concepts.names, concepts.overlap, concepts.have_gaps
        else:
            model = self._model
            usual = np.median([each.duration for each in model.videos if each.is_target])
            spans = window_spans(video.duration, float(np.clip(usual, *_WINDOW_SECONDS)))
            spans, scores, is_empty = self._chances(video, spans, len(model.events))
            names, overlap, have_gaps = (
                model.events,
                any(len(each.labels) > 1 for each in model.videos),
                model.knows_background,
            )
        is_best, is_likely = np.arange(len(names)) == scores.argmax(1, keepdims=True), scores > 0.5
        active = (is_best & (is_likely | (not have_gaps))) | (is_likely & overlap)
        return tuple(timeline.segments(spans, scores * ~is_empty[:, None], active & ~is_empty[:, None], names))
