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
    prompts = [[prompt.format(in_words(phrase)) for prompt in _PROMPTS] for phrase in phrases]
    entries = [cache.entry("embeddings", each, network.fingerprint, _VERSION) for each in prompts]
    stored = [entry.load() for entry in entries]
    missing = [text for each, known in zip(prompts, stored, strict=True) if known is None for text in each]
    embedded = iter(np.split(network.embed_texts(missing), len(missing) // len(_PROMPTS)) if missing else ())
    means = [
        (known or entry.store({"mean": next(embedded).mean(0)}))["mean"]
        for entry, known in zip(entries, stored, strict=True)
    ]
    return np.array([mean / np.linalg.norm(mean) for mean in means], np.float32)


def everyday_embedding(network: Pretrained, cache: Cache) -> np.ndarray:
    """[d]: the mean embedding of forty everyday phrases."""
    entry = cache.entry("embeddings", _EVERYDAY, _PROMPTS, network.fingerprint, _VERSION)
    return entry.arrays(lambda: {"mean": phrase_embeddings(_EVERYDAY, network, cache).mean(0)})["mean"]
