"""Runs a pretrained network on cached frames and on users' words, and caches what it gives."""

import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from evjax.config.settings import Embedding
from evjax.errors import UserError
from evjax.features.networks.frames import FRAME_SIDE, tile_embeddings
from evjax.features.networks.network import Network
from evjax.features.pooling import PoolingEncoder
from evjax.features.protocol import ExtractedClip
from evjax.io.storage.cache import Cache, Entry
from evjax.records import Descriptors, Vocabulary

_VERSION = 1  # Part of the cache key: raise it with any change to the embeddings.
_FRAMES = 16  # Tiled at once.
_PROMPTS = ("{}", "a photo of {}", "a video of people: {}")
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


def in_words(name: str) -> str:
    """An event's name as a network's text tower expects it.

    >>> in_words("BodyWeightSquats"), in_words("jump_rope-2")
    ('body weight squats', 'jump rope 2')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", name).lower()


class NetworkEncoder(PoolingEncoder):
    """A volume's encoding is the mean of its frames' embeddings, at unit length."""

    def __init__(
        self, name: str, settings: Embedding, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache
    ) -> None:
        super().__init__(name, settings, {}, levels, cache, {})
        trained = {key: bytes(text).decode() for key, text in vocabulary.items()}
        revision = trained["revision"] if trained.get("location") == settings.model else ""
        self._network, self._reads_text = open_network(settings.model, revision), settings.reads_text
        if self._network.fingerprint != trained["fingerprint"]:
            raise UserError(
                f"{settings.model}: these are not the weights that the model was trained with; "
                f"give their folder with --config.{name}.model=DIR"
            )

    def descriptors(self, video: ExtractedClip) -> Iterator[Descriptors]:
        found = frame_embeddings(video, self.name, self._network, self.cache)
        for first in range(0, len(found["times"]), _FRAMES):
            yield tile_embeddings(*(array[first : first + _FRAMES] for array in found.values()))

    def descriptors_key(self, video: ExtractedClip) -> str:
        return _entry(video, self.name, self._network, self.cache).key

    def text_weights(self, phrases: Sequence[str]) -> dict[str, np.ndarray]:
        def weights(phrase: str) -> np.ndarray:
            prompts = [prompt.format(in_words(phrase)) for prompt in _PROMPTS]
            entry = self.cache.entry("embeddings", prompts, self._network.fingerprint, _VERSION)
            mean = entry.arrays(lambda: {"mean": self._network.embed_texts(prompts).mean(0)})["mean"]
            return self._network.logit_scale * mean / np.linalg.norm(mean)

        if not self._reads_text:
            return {}
        return {f"frame/L{min(self.levels)}": np.array(list(map(weights, phrases)), np.float32)}
