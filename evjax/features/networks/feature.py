"""The feature of any pretrained network: workers cache frames, and the network runs on them later, in JAX."""

from typing import Any

import numpy as np

from evjax.config.settings import Embedding
from evjax.features.networks.frames import FrameExtractor
from evjax.features.protocol import Encoder, ExtractedClip, Extractor, Feature, TrainingSample
from evjax.io.storage.cache import Cache
from evjax.records import Vocabulary

_FRAMES_VERSION = 1  # Part of the cache key: raise it with any change to the frames.


class NetworkFeature(Feature):
    def __init__(self, name: str, settings: Embedding) -> None:
        self.name, self.settings, self.reads_text = name, settings, settings.reads_text

    def extractor(self) -> Extractor:
        return FrameExtractor(self.settings)

    def descriptor_key(self) -> Any:
        """All networks share the frames of one rate."""
        return "frames", _FRAMES_VERSION, self.settings.rate

    def prefetch(self, video: ExtractedClip | None, cache: Cache) -> None:
        from evjax.features.networks import embedding

        network = embedding.open_network(self.settings.model, "")
        assert network.fingerprint  # Downloads the weights, or says why it cannot.
        if video:
            embedding.frame_embeddings(video, self.name, network, cache)

    def fit(self, sample: TrainingSample) -> Vocabulary:
        """A model keeps no weights, only what identifies them."""
        from evjax.features.networks import embedding

        network = embedding.open_network(self.settings.model, "")
        texts = {"fingerprint": network.fingerprint, "revision": network.revision, "location": network.location}
        return {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}

    def encoder(self, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache) -> Encoder:
        from evjax.features.networks.embedding import NetworkEncoder

        return NetworkEncoder(self.name, self.settings, vocabulary, levels, cache)
