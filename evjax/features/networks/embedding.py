"""Runs a pretrained network on cached frames, and caches what it gives."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from evjax.config.settings import Embedding
from evjax.features.networks.frames import FRAME_SIDE, tile_embeddings
from evjax.features.networks.network import Network, open_as_trained
from evjax.features.networks.phrases import phrase_embeddings
from evjax.features.pooling import PoolingEncoder
from evjax.features.protocol import ExtractedClip
from evjax.io.storage.cache import Cache, Entry
from evjax.records import Descriptors, Vocabulary

_VERSION = 1  # Part of the cache key: raise it with any change to the embeddings.
_FRAMES = 16  # Tiled at once.
open_network = functools.cache(Network)


def _entry(video: ExtractedClip, feature: str, network: Network, cache: Cache) -> Entry:
    return cache.entry("embeddings", video.entries[feature].key, network.fingerprint, _VERSION)


def frame_embeddings(video: ExtractedClip, feature: str, network: Network, cache: Cache) -> dict[str, np.ndarray]:
    """The `times` of a clip's frames, the `seconds` that each stands for, and their `embeddings`."""

    def compute() -> dict[str, np.ndarray]:
        rows = [
            (
                chunk.positions[:, 0],
                chunk.parts["seconds"][:, 0],
                network.embed_frames(chunk.parts["pixels"].reshape(-1, FRAME_SIDE, FRAME_SIDE, 3)),
            )
            for chunk in video.descriptors(feature)
        ]
        return dict(zip(("times", "seconds", "embeddings"), map(np.concatenate, zip(*rows, strict=True)), strict=True))

    return _entry(video, feature, network, cache).arrays(compute)


class NetworkEncoder(PoolingEncoder):
    """A volume's encoding is the mean of its frames' embeddings, at unit length."""

    def __init__(
        self, name: str, settings: Embedding, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache
    ) -> None:
        super().__init__(name, settings, {}, levels, cache, {})
        self._network = open_as_trained(open_network, name, settings.model, vocabulary)
        self._reads_text = settings.reads_text

    def descriptors(self, video: ExtractedClip) -> Iterator[Descriptors]:
        found = frame_embeddings(video, self.name, self._network, self.cache)
        for first in range(0, len(found["times"]), _FRAMES):
            yield tile_embeddings(*(array[first : first + _FRAMES] for array in found.values()))

    def descriptors_key(self, video: ExtractedClip) -> str:
        return _entry(video, self.name, self._network, self.cache).key

    def text_weights(self, phrases: Sequence[str]) -> dict[str, np.ndarray]:
        if not self._reads_text:
            return {}
        embeddings = phrase_embeddings(phrases, self._network, self.cache)
        return {f"frame/L{min(self.levels)}": self._network.logit_scale * embeddings}
