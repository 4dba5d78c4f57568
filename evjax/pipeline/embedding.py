"""Runs the pretrained networks on cached frames, and on users' words."""

import functools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from evjax.config.settings import Embedding, Settings
from evjax.errors import UserError
from evjax.features.frames import FRAME_SIDE, spread
from evjax.features.pretrained import Network
from evjax.io.cache import Cache, Entry
from evjax.pipeline.describing import Described
from evjax.records import Descriptors

_VERSION = 1  # Part of the cache key: raise it with any change to the embeddings.
_FRAMES = 16  # Spread out at once.
_PROMPTS = ("{}", "a photo of {}", "a video of people: {}")

network = functools.cache(Network)


def embedding_features(settings: Settings, vocabularies: Mapping[str, Mapping] | None = None) -> dict[str, Network]:
    """The network of each pretrained feature, at the hub revision that the vocabularies record, if any."""
    sections = {feature: getattr(settings, feature) for feature in settings.features}
    return {
        feature: network(section.model, bytes((vocabularies or {}).get(feature, {}).get("revision", b"")).decode())
        for feature, section in sections.items()
        if isinstance(section, Embedding)
    }


def identity(model: Network) -> dict[str, np.ndarray]:
    """What stands for a network's vocabulary. Asking for it downloads the weights, or says why it cannot."""
    texts = {"fingerprint": model.fingerprint, "revision": model.revision}
    return {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}


def check_identity(feature: str, model: Network, vocabulary: Mapping[str, np.ndarray]) -> None:
    if not np.array_equal(identity(model)["fingerprint"], vocabulary["fingerprint"]):
        raise UserError(
            f"{model.location}: these are not the weights that the model was trained with; "
            f"give their folder with --config.{feature}.model=DIR"
        )


def embeddings_entry(video: Described, feature: str, model: Network, cache: Cache) -> Entry:
    return cache.entry("embeddings", video.located.entries[feature].key, model.fingerprint, _VERSION)


def embedded(video: Described, feature: str, model: Network, cache: Cache) -> Iterator[Descriptors]:
    def compute() -> dict[str, np.ndarray]:
        rows = [
            (
                chunk.positions[:, 0],
                chunk.parts["seconds"][:, 0],
                model.embed_frames(chunk.parts["pixels"].reshape(-1, FRAME_SIDE, FRAME_SIDE, 3)),
            )
            for chunk in video.chunks(feature)
        ]
        return dict(zip(("times", "seconds", "embeddings"), map(np.concatenate, zip(*rows, strict=True)), strict=True))

    found = embeddings_entry(video, feature, model, cache).arrays(compute)
    for first in range(0, len(found["times"]), _FRAMES):
        yield spread(*(array[first : first + _FRAMES] for array in found.values()))


def in_words(name: str) -> str:
    """
    >>> in_words("BodyWeightSquats"), in_words("jump_rope-2")
    ('body weight squats', 'jump rope 2')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", name).lower()


def text_weights(phrases: Sequence[str], level: int, settings: Settings, cache: Cache) -> dict[str, np.ndarray]:
    """As `Scorer.linear`, for SigLIP's channel at that level: its log-odds of each phrase, up to a constant."""
    model = network(settings.siglip.model, "")

    def weights(phrase: str) -> np.ndarray:
        prompts = [prompt.format(in_words(phrase)) for prompt in _PROMPTS]
        entry = cache.entry("embeddings", prompts, model.fingerprint, _VERSION)
        mean = entry.arrays(lambda: {"mean": model.embed_texts(prompts).mean(0)})["mean"]
        return model.logit_scale * mean / np.linalg.norm(mean)

    return {f"siglip.frame/L{level}": np.array(list(map(weights, phrases)), np.float32)}


def name_weights(
    phrases: Sequence[str], channels: Collection[str], settings: Settings, cache: Cache
) -> dict[str, np.ndarray]:
    """`text_weights` of the events' names, or nothing when SigLIP is not among the channels or names are not wanted."""
    if settings.auto.names and any(channel.startswith("siglip.") for channel in channels):
        return text_weights(phrases, min(settings.pyramid.levels), settings, cache)
    return {}
