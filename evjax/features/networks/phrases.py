"""Embeds users' words with a network's text tower, and caches the results."""

import re
from collections.abc import Sequence

import numpy as np

from evjax.features.networks.network import Pretrained
from evjax.io.storage.cache import Cache

_VERSION = 1  # Part of the cache key: raise it with any change to the embeddings.
_PROMPTS = ("{}", "a photo of {}", "a video of people: {}")
# What a video might show when nothing is known of it. Their mean is the baseline that a phrase has to beat.
_EVERYDAY = (
    *("a person", "people talking", "a man", "a woman", "a child playing", "a crowd", "a face", "hands"),
    *("cooking", "eating", "drinking", "reading", "writing", "cleaning", "shopping", "working", "sleeping"),
    *("dancing", "singing", "playing music", "playing a game", "doing sport", "exercising", "swimming"),
    *("driving a car", "riding a bike", "travelling", "watching television", "using a phone", "a party"),
    *("a room", "a street", "a field", "a building", "the sky", "water", "an animal", "food", "a machine", "a sign"),
)


def in_words(name: str) -> str:
    """An event's name as a network's text tower expects it.

    >>> in_words("BodyWeightSquats"), in_words("jump_rope-2")
    ('body weight squats', 'jump rope 2')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", name).lower()


def phrase_embeddings(phrases: Sequence[str], network: Pretrained, cache: Cache) -> np.ndarray:
    """[phrases, d]: the mean embedding of each phrase in a few prompts, at unit length."""

    def embed(phrase: str) -> np.ndarray:
        prompts = [prompt.format(in_words(phrase)) for prompt in _PROMPTS]
        entry = cache.entry("embeddings", prompts, network.fingerprint, _VERSION)
        mean = entry.arrays(lambda: {"mean": network.embed_texts(prompts).mean(0)})["mean"]
        return mean / np.linalg.norm(mean)

    return np.array(list(map(embed, phrases)), np.float32)


def everyday_embedding(network: Pretrained, cache: Cache) -> np.ndarray:
    """[d]: the mean embedding of forty everyday phrases."""
    entry = cache.entry("embeddings", _EVERYDAY, _PROMPTS, network.fingerprint, _VERSION)
    return entry.arrays(lambda: {"mean": phrase_embeddings(_EVERYDAY, network, cache).mean(0)})["mean"]
