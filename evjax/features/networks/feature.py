"""The features of pretrained networks: workers cache frames, and the network runs on them later, in JAX."""

from typing import Any

import numpy as np

from evjax.config.settings import Embedding, VideoEmbedding
from evjax.features.networks.frames import FrameExtractor
from evjax.features.networks.keyframes import KEYFRAMES_VERSION, KeyframeExtractor
from evjax.features.protocol import Encoder, ExtractedClip, Extractor, Feature, TrainingSample
from evjax.io.storage.cache import Cache
from evjax.records import Vocabulary

_FRAMES_VERSION = 1  # Part of the cache key: raise it with any change to the frames.


class NetworkFeature(Feature):
    """The embeddings of single frames, from DINOv2 or SigLIP."""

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
        from evjax.features.networks.network import identity_of

        return identity_of(embedding.open_network(self.settings.model, ""))

    def encoder(self, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache) -> Encoder:
        from evjax.features.networks.embedding import NetworkEncoder

        return NetworkEncoder(self.name, self.settings, vocabulary, levels, cache)


class VideoNetworkFeature(Feature):
    """The embeddings of snippets of a few frames, from X-CLIP."""

    reads_text = True

    def __init__(self, name: str, settings: VideoEmbedding) -> None:
        self.name, self.settings = name, settings

    def extractor(self) -> Extractor:
        return KeyframeExtractor()

    def descriptor_key(self) -> Any:
        return "keyframes", KEYFRAMES_VERSION

    def prefetch(self, video: ExtractedClip | None, cache: Cache) -> None:
        """Embeds a clip as one window. How a long video is cut depends on windows that are not known yet."""
        encoder = self.encoder(self._identity(), (0,), cache)
        if video:
            list(encoder.encode(video, np.array([[0, video.duration]])))

    def _identity(self) -> Vocabulary:
        """What identifies the weights. This downloads them, or says why it cannot."""
        from evjax.features.networks.network import identity_of
        from evjax.features.networks.xclip import open_xclip

        return identity_of(open_xclip(self.settings.model, ""))

    def fit(self, sample: TrainingSample) -> Vocabulary:
        return self._identity()

    def encoder(self, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache) -> Encoder:
        """The network sees whole frames, so its parts are at level 0 whatever the `levels`."""
        from evjax.features.networks.snippet_encoder import SnippetEncoder

        return SnippetEncoder(self.name, self.settings, vocabulary, cache)
