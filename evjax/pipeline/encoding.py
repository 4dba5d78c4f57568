"""Descriptors to encodings, through vocabularies. Both are cached."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import jax
import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.features import encoders
from evjax.features.ready import READY, encode_ready, ready_metric
from evjax.features.windows import in_windows
from evjax.io.cache import Cache, digest
from evjax.pipeline.describing import Described
from evjax.pipeline.embedding import check_identity, embedded, embedding_features, embeddings_entry, identity
from evjax.pipeline.progress import log
from evjax.records import Channels, Descriptors

Vocabularies = Mapping[str, Mapping[str, np.ndarray]]


def _sample(video: Described, feature: str, count: int, seed: int) -> Descriptors:
    """Up to `count` of a clip's descriptors: those that draw the lowest random tickets."""
    rng = np.random.default_rng([seed, int(video.content, 16)])
    kept: list[Descriptors] = []
    tickets = np.empty(0)
    for chunk in video.chunks(feature):
        tickets = np.concatenate([tickets, rng.random(len(chunk))])
        lowest = np.argsort(tickets)[:count]
        kept, tickets = [Descriptors.join([*kept, chunk])[lowest]], tickets[lowest]
    return kept[0]


def fit_vocabularies(videos: Sequence[Described], set_name: str, settings: Settings, cache: Cache) -> Vocabularies:
    """Fits each feature's vocabulary on an equal share of descriptors from each video."""

    def fit(feature: str) -> Mapping[str, np.ndarray]:
        if model := embedding_features(settings).get(feature):
            return identity(model)
        encoding = getattr(settings, feature).encoding

        def compute() -> Mapping[str, np.ndarray]:
            share = 1 + encoders.ENCODERS[encoding.kind].sample_size(encoding) // len(videos)
            sample = Descriptors.join([_sample(video, feature, share, settings.seed) for video in videos])
            if not len(sample):
                raise UserError(f"{set_name}: the feature {feature} finds nothing in these videos")
            return encoders.fit_vocabulary(sample, encoding, settings.seed)

        keys = [video.located.entries[feature].key for video in videos]
        entry = cache.entry("vocabularies", keys, encoding, settings.seed, encoders.VERSION, jax.__version__)
        vocabulary = entry.arrays(compute)
        if not vocabulary.pop("converged"):
            log.warning("the vocabulary of %s had not converged when its steps ran out", feature)
        return vocabulary

    return {feature: fit(feature) for feature in settings.features}


class VideoEncoder:
    """Encodes described clips with fixed vocabularies."""

    def __init__(self, vocabularies: Vocabularies, settings: Settings, cache: Cache) -> None:
        self._settings, self._cache, self._ready = settings, cache, vocabularies.get(READY)
        self._vocabularies = jax.device_put({name: arrays for name, arrays in vocabularies.items() if name != READY})
        self._networks = {} if self._ready else embedding_features(settings, vocabularies)
        for feature, model in self._networks.items():
            check_identity(feature, model, vocabularies[feature])
        self._keys = {
            name: digest(vocabularies[name], getattr(settings, name), settings.pyramid.levels, encoders.VERSION)
            for name in self._vocabularies
        }

    def __call__(self, video: Described) -> dict[str, np.ndarray]:
        """The encoding of each channel, which is named `<feature>.<part>/L<level>`."""
        if self._ready:
            return {f"{READY}.{name}": each for name, each in encode_ready(video.clip, self._ready).items()}
        return _as_channels({feature: self._encode(video, feature) for feature in self._settings.features})

    def windows(self, video: Described, spans: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
        """The encodings of each span, in seconds from the clip's start, as if it were a clip of its own."""
        features = self._settings.features
        for encodings in zip(*(self._windows(video, spans, feature) for feature in features), strict=True):
            yield _as_channels(dict(zip(features, encodings, strict=True)))

    def key(self, video: Described, feature: str) -> str:
        """The key of a video's encodings, which follows from that of its descriptors or embeddings."""
        model = self._networks.get(feature)
        source = embeddings_entry(video, feature, model, self._cache) if model else video.located.entries[feature]
        return digest(source.key, self._keys[feature])

    def metric(self, channel: str) -> str:
        feature, _, name = channel.partition(".")
        if self._ready:
            return ready_metric(self._ready, name)
        return encoders.ENCODERS[getattr(self._settings, feature).encoding.kind].metric

    def _encode(self, video: Described, feature: str) -> dict[str, np.ndarray]:
        entry = self._cache.entry("encodings", self.key(video, feature))
        return entry.arrays(lambda: self._fresh(self._chunks(video, feature), video.duration, feature))

    def _windows(self, video: Described, spans: np.ndarray, feature: str) -> Iterator[dict[str, np.ndarray]]:
        def compute() -> Iterator[dict[str, np.ndarray]]:
            windows = in_windows(self._chunks(video, feature), spans, getattr(self._settings, feature).rate)
            empty: dict[float, dict[str, np.ndarray]] = {}  # By length. Nothing moves in most windows of some videos.
            for window, (start, end) in zip(windows, spans, strict=True):
                if not len(window) and (length := round(end - start, 6)) not in empty:
                    empty[length] = self._fresh([window], end - start, feature)
                yield self._fresh([window], end - start, feature) if len(window) else empty[length]

        return self._cache.entry("encodings", self.key(video, feature), spans).stream(compute)

    def _chunks(self, video: Described, feature: str) -> Iterator[Descriptors]:
        model = self._networks.get(feature)
        return embedded(video, feature, model, self._cache) if model else video.chunks(feature)

    def _fresh(self, chunks: Iterable[Descriptors], duration: float, feature: str) -> dict[str, np.ndarray]:
        section, levels = getattr(self._settings, feature), self._settings.pyramid.levels
        return encoders.encode(chunks, duration, self._vocabularies[feature], section, levels)


def _as_channels(by_feature: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {
        f"{feature}.{name}": encodings[name] for feature, encodings in by_feature.items() for name in sorted(encodings)
    }


def by_channel(encodings: Sequence[Mapping[str, np.ndarray]]) -> Channels:
    return {channel: [each[channel] for each in encodings] for channel in encodings[0]}
