"""Fits vocabularies on cached descriptors, and pools each window's descriptors into encodings. Both are cached."""

from collections.abc import Iterator, Mapping

import jax
import numpy as np

from evjax.config.settings import Encoding, LocalSettings
from evjax.errors import NothingFound, log
from evjax.features import encodings
from evjax.features.overlapping import encode_overlapping
from evjax.features.protocol import Encoder, Encodings, ExtractedClip, TrainingSample
from evjax.features.windows import in_windows
from evjax.io.storage.cache import Cache, digest
from evjax.records import Descriptors, Vocabulary

_MOST_CACHED = 256  # Windows of one clip. The encodings of more would take far more room than their descriptors.


def _draw(video: ExtractedClip, feature: str, count: int, seed: int) -> Descriptors:
    """Up to `count` of a clip's descriptors at random, in one pass: those that draw the lowest random numbers."""
    rng = np.random.default_rng([seed, int(video.content, 16)])
    kept: list[Descriptors] = []
    draws = np.empty(0)
    for chunk in video.descriptors(feature):
        draws = np.concatenate([draws, rng.random(len(chunk))])
        lowest = np.argsort(draws)[:count]
        kept, draws = [Descriptors.join([*kept, chunk])[lowest]], draws[lowest]
    return kept[0]


def fit_on_sample(feature: str, encoding: Encoding, sample: TrainingSample) -> Vocabulary:
    """Fits a feature's vocabulary on an equal share of descriptors from each video."""

    def compute() -> Vocabulary:
        share = 1 + encodings.KINDS[encoding.kind].sample_size(encoding) // len(sample.videos)
        drawn = Descriptors.join([_draw(video, feature, share, sample.seed) for video in sample.videos])
        if not len(drawn):
            raise NothingFound(sample.name, feature)
        return encodings.fit_vocabulary(drawn, encoding, sample.seed)

    keys = [video.entries[feature].key for video in sample.videos]
    entry = sample.cache.entry("vocabularies", keys, encoding, sample.seed, encodings.VERSION, jax.__version__)
    vocabulary = entry.arrays(compute)
    if not vocabulary.pop("converged"):
        log.warning("the vocabulary of %s had not converged when its steps ran out", feature)
    return vocabulary


class PoolingEncoder(Encoder):
    """Its parts are named `<part of the descriptors>/L<level>`."""

    def __init__(
        self,
        name: str,
        settings: LocalSettings,
        vocabulary: Vocabulary,
        levels: tuple[int, ...],
        cache: Cache,
        prior_weights: Mapping[str, float],
    ) -> None:
        self.name, self.settings, self.levels, self.cache = name, settings, levels, cache
        self._prior_weights = prior_weights
        self._vocabulary = jax.device_put(vocabulary)
        self._key = digest(vocabulary, settings.rate, settings.encoding, levels, encodings.VERSION)

    def descriptors(self, video: ExtractedClip) -> Iterator[Descriptors]:
        return video.descriptors(self.name)

    def descriptors_key(self, video: ExtractedClip) -> str:
        return video.entries[self.name].key

    def metric(self, part: str) -> str:
        return encodings.KINDS[self.settings.encoding.kind].metric

    def prior_weight(self, part: str) -> float:
        return self._prior_weights.get(part.partition("/")[0], 1.0)

    def key(self, video: ExtractedClip) -> str:
        return digest(self.descriptors_key(video), self._key)

    def encode(self, video: ExtractedClip, spans: np.ndarray) -> Iterator[Encodings]:
        def pool(chunks: Iterator[Descriptors] | list[Descriptors], seconds: float) -> Encodings:
            return dict(sorted(encodings.encode(chunks, seconds, self._vocabulary, self.settings, self.levels).items()))

        def compute() -> Iterator[Encodings]:
            if spans.tolist() == [[0, video.duration]]:  # A whole clip may be too long to hold its descriptors.
                yield pool(self.descriptors(video), video.duration)
                return
            if self.levels == (0,) and self.settings.encoding.kind != "blocks":
                yield from encode_overlapping(self.descriptors(video), spans, self._vocabulary, self.settings)
                return
            empty: dict[float, Encodings] = {}  # By length. Nothing moves in most windows of some videos.
            windows = in_windows(self.descriptors(video), spans, self.settings.rate)
            for window, start, seconds in zip(windows, spans[:, 0], np.diff(spans)[:, 0], strict=True):
                window.positions[:, 0] -= start
                if not len(window) and round(seconds, 6) not in empty:
                    empty[round(seconds, 6)] = pool([window], seconds)
                yield pool([window], seconds) if len(window) else empty[round(seconds, 6)]

        if len(spans) > _MOST_CACHED:
            return compute()
        entry = self.cache.entry("encodings", self.key(video), spans)
        # A stream is read back from the cache, which one window can be spared.
        return iter([entry.arrays(lambda: next(compute()))]) if len(spans) == 1 else entry.stream(compute)
