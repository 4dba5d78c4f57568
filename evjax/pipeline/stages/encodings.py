"""Encodes clips and their windows with all of a model's features."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from evjax.config.settings import Settings
from evjax.features.choosing import model_features
from evjax.features.protocol import Encodings, ExtractedClip
from evjax.io.storage.cache import Cache
from evjax.records import Channels, Vocabulary

T = TypeVar("T")

_TOGETHER = 32  # Short clips that are prepared at once.


class ClipEncoder:
    """Its encodings are by channel, which is named `<feature>.<part>`."""

    def __init__(
        self,
        vocabularies: Mapping[str, Vocabulary],
        settings: Settings,
        cache: Cache,
        levels: tuple[int, ...] | None = None,
    ) -> None:
        """`levels` are those of the pyramid, and by default the settings'."""
        self.vocabularies = vocabularies
        self._encoders = {
            feature.name: feature.encoder(vocabularies[feature.name], levels or settings.pyramid.levels, cache)
            for feature in model_features(settings, vocabularies)
        }

    def prepared(self, outcomes: Iterable[T], is_whole: Callable[[ExtractedClip], bool]) -> Iterator[T]:
        """Passes the outcomes on, a few at a time, once the encoders are prepared for the clips that will be whole.

        Any other clip goes on at once, so that it is encoded while the next is decoded.
        """
        held, whole = list[T](), list[ExtractedClip]()

        def release() -> Iterator[T]:
            for encoder in self._encoders.values():
                encoder.prepare(whole)
            yield from held
            held.clear()
            whole.clear()

        for outcome in outcomes:
            held.append(outcome)
            if isinstance(outcome, ExtractedClip) and is_whole(outcome):
                whole.append(outcome)
            if len(whole) in (len(held) - 1, _TOGETHER):
                yield from release()
        yield from release()

    def whole(self, video: ExtractedClip) -> Encodings:
        """The encodings of a clip as one window."""
        (encodings,) = self.windows(video, np.array([[0, video.duration]]))
        return encodings

    def windows(self, video: ExtractedClip, spans: np.ndarray) -> Iterator[Encodings]:
        """The encodings of each span, in seconds from the clip's start, as if it were a clip of its own."""
        for by_feature in zip(*(encoder.encode(video, spans) for encoder in self._encoders.values()), strict=True):
            yield self._as_channels(by_feature)

    def metrics(self, channels: Mapping[str, object]) -> dict[str, str]:
        """How two volumes of each of these channels are compared."""
        names = {channel: channel.split(".", 1) for channel in channels}
        return {channel: self._encoders[feature].metric(part) for channel, (feature, part) in names.items()}

    def prior_weight(self, channel: str) -> float:
        feature, _, part = channel.partition(".")
        return self._encoders[feature].prior_weight(part) if feature in self._encoders else 1.0

    def key(self, video: ExtractedClip) -> list[str]:
        """Stands for a clip's encodings in the cache key of whatever is computed from them."""
        return [encoder.key(video) for encoder in self._encoders.values()]

    def text_weights(self, phrases: Sequence[str]) -> dict[str, np.ndarray]:
        """[phrases, dim] for each channel that can be compared with text; see `Scorer.linear`."""
        return self._as_channels([encoder.text_weights(phrases) for encoder in self._encoders.values()])

    def _as_channels(self, by_feature: Sequence[Encodings]) -> Encodings:
        named = zip(self._encoders, by_feature, strict=True)
        return {f"{feature}.{part}": array for feature, parts in named for part, array in parts.items()}


def is_empty(encodings: Encodings) -> bool:
    """Whether no feature found anything in a window."""
    return not any(map(np.any, encodings.values()))


def by_channel(encodings: Sequence[Mapping[str, np.ndarray]]) -> Channels:
    """Regroups the encodings of several windows."""
    return {channel: [each[channel] for each in encodings] for channel in encodings[0]}


def linear_outputs(channels: Channels, linear: Mapping[str, np.ndarray]) -> np.ndarray:
    """[videos, outputs], from the mean of each video's volumes; or 0. One by one, so company changes nothing."""
    products = ([weights @ encoding.mean(0) for encoding in channels[channel]] for channel, weights in linear.items())
    return sum(map(np.array, products), np.zeros((1, 1), np.float32))
