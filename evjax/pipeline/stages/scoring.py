"""Applies a model's classifiers to encodings, and to the windows of a video."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from evjax.config.settings import Settings
from evjax.features.protocol import Encodings, ExtractedClip
from evjax.io.storage.cache import Cache, Entry, digest
from evjax.methods.scoring import decision_values
from evjax.pipeline.stages.distances import SupportDistances, distance_key
from evjax.pipeline.stages.encodings import ClipEncoder, by_channel, is_empty, linear_outputs
from evjax.records import Channels, Classifier, Scorer

BATCH = 128  # Encodings held at once.


def keep_support(classifier: Classifier, videos: Channels, metrics: Mapping[str, str]) -> Scorer:
    """Pairs a classifier with the encodings of only those videos that it gives weight to."""
    used = np.flatnonzero(classifier.coef.any(axis=(0, 1))).tolist() or [0]
    support = {channel: [videos[channel][video] for video in used] for channel in metrics}
    return Scorer(support, metrics, replace(classifier, coef=classifier.coef[:, :, used]))


class BatchClassifier:
    """Gives a scorer's outputs for a stream of encodings, with its support kept on the device."""

    def __init__(self, scorer: Scorer, settings: Settings) -> None:
        self._classifier, self._linear = scorer.classifier, scorer.linear
        self._distances = SupportDistances(scorer.support, scorer.metrics, settings.pyramid)

    def __call__(self, encodings: Iterable[Encodings]) -> np.ndarray:
        """Returns [encodings, outputs]."""
        encodings, scores = iter(encodings), [np.empty((0, len(self._classifier.bias)), np.float32)]
        while batch := list(itertools.islice(encodings, BATCH)):
            channels, outputs = by_channel(batch), np.tile(self._classifier.bias, (len(batch), 1))
            if len(self._classifier.gamma):
                outputs = decision_values(self._classifier, self._distances(channels, quiet=True))
            scores.append(outputs + linear_outputs(channels, self._linear))
        return np.concatenate(scores)


class WindowClassifier:
    """Gives a scorer's outputs for the windows of a video, and caches them."""

    def __init__(self, scorer: Scorer, encoder: ClipEncoder, settings: Settings, cache: Cache) -> None:
        self._classify, self._encoder, self._cache = BatchClassifier(scorer, settings), encoder, cache
        self.link = scorer.classifier.link
        distances = distance_key(scorer.metrics, settings.pyramid)
        self._key = digest(scorer.support, vars(scorer.classifier), scorer.linear, distances)

    def __call__(self, video: ExtractedClip, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs [windows, outputs], and whether each window is empty: no feature found anything in it."""

        def compute() -> dict[str, np.ndarray]:
            empty, rows = list[bool](), list[int]()

            def distinct(windows: Iterable[Encodings]) -> Iterator[Encodings]:
                """A window in which nothing has changed takes the outputs of the one before it."""
                last: Encodings = {}
                for encodings in windows:
                    is_new = not last or not all(map(np.array_equal, encodings.values(), last.values()))
                    empty.append(is_empty(encodings) if is_new else empty[-1])
                    rows.append(rows[-1] + is_new if rows else 0)
                    if is_new:
                        yield (last := encodings)

            scores = self._classify(distinct(self._encoder.windows(video, spans)))
            return {"scores": scores[rows], "empty": np.array(empty)}

        found = self.entry(video, spans).arrays(compute)
        return found["scores"], found["empty"]

    def entry(self, video: ExtractedClip, spans: np.ndarray) -> Entry:
        return self._cache.entry("windows", self._encoder.key(video), spans, self._key)
