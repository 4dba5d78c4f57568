"""Applies a model's classifiers to whole videos, and to windows."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from evjax import methods
from evjax.config.settings import Settings
from evjax.io.cache import Cache, digest
from evjax.pipeline.describing import Described
from evjax.pipeline.distances import Ruler, distance_key
from evjax.pipeline.encoding import VideoEncoder, by_channel
from evjax.records import Channels, Classifier, Scorer

BATCH = 128  # Encodings held at once.


def trimmed(classifier: Classifier, videos: Channels, metrics: Mapping[str, str]) -> Scorer:
    """Keeps only the videos that the classifier gives weight to."""
    used = np.flatnonzero(classifier.coef.any(axis=(0, 1))).tolist() or [0]
    support = {channel: [videos[channel][video] for video in used] for channel in metrics}
    return Scorer(support, metrics, replace(classifier, coef=classifier.coef[:, :, used]))


def linear_outputs(channels: Channels, linear: Mapping[str, np.ndarray]) -> np.ndarray:
    """[videos, outputs], from the mean of each video's volumes; or 0. One by one, so company changes nothing."""
    products = ([weights @ encoding.mean(0) for encoding in channels[channel]] for channel, weights in linear.items())
    return sum(map(np.array, products), np.zeros((1, 1), np.float32))


class Scoring:
    """A scorer, with its support on the device."""

    def __init__(self, scorer: Scorer, settings: Settings) -> None:
        self._classifier, self._linear = scorer.classifier, scorer.linear
        self._ruler = Ruler(scorer.support, scorer.metrics, settings.pyramid)

    def __call__(self, encodings: Iterable[Mapping[str, np.ndarray]]) -> np.ndarray:
        """[encodings, outputs]."""
        encodings, scores = iter(encodings), [np.empty((0, len(self._classifier.bias)), np.float32)]
        while batch := list(itertools.islice(encodings, BATCH)):
            channels, outputs = by_channel(batch), np.tile(self._classifier.bias, (len(batch), 1))
            if len(self._classifier.gamma):
                outputs = methods.decision_values(self._classifier, self._ruler(channels, quiet=True))
            scores.append(outputs + linear_outputs(channels, self._linear))
        return np.concatenate(scores)


class WindowScoring:
    """Scores the windows of a described video."""

    def __init__(self, scorer: Scorer, encoder: VideoEncoder, settings: Settings, cache: Cache) -> None:
        self._scoring, self._encoder, self._cache = Scoring(scorer, settings), encoder, cache
        self.link = scorer.classifier.link
        self._key = digest(
            scorer.support, vars(scorer.classifier), scorer.linear, distance_key(scorer.metrics, settings.pyramid)
        )

    def __call__(self, video: Described, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores [windows, outputs], and whether each window is empty: no feature found anything in it."""

        def compute() -> dict[str, np.ndarray]:
            is_empty = []

            def noted(encodings: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
                is_empty.append(not any(map(np.any, encodings.values())))
                return encodings

            return {
                "scores": self._scoring(map(noted, self._encoder.windows(video, spans))),
                "empty": np.array(is_empty),
            }

        keys = [self._encoder.key(video, feature) for feature in video.located.entries]
        found = self._cache.entry("windows", keys, spans, self._key).arrays(compute)
        return found["scores"], found["empty"]
