"""Encodes windows with a video network, embedding only the snippets that the cache lacks."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from evjax.config.settings import VideoEmbedding
from evjax.features.networks.keyframes import list_keyframes, read_snippets
from evjax.features.networks.network import open_as_trained
from evjax.features.networks.phrases import everyday_embedding, phrase_embeddings
from evjax.features.networks.precision import resolve_precision
from evjax.features.networks.snippets import FRAMES, covering_snippets, keyframes_of
from evjax.features.networks.xclip import open_xclip
from evjax.features.protocol import Encoder, Encodings, ExtractedClip
from evjax.io.storage.cache import Cache, Entry
from evjax.records import Vocabulary

_VERSION = 1  # Part of the cache key: raise it with any change to the embeddings.
_HELD = 64  # Snippets whose pixels are in memory at once.
VIDEO, CLASS_TOKEN = "video/L0", "class_token/L0"


class SnippetEncoder(Encoder):
    """A window's encoding is the mean of its snippets' embeddings, weighted by overlap, at unit length.

    Its parts are the pooled embedding, which shares a space with text, and the mean class token. A snippet is known by
    its keyframes, so those in which nothing changes share one embedding. A blank snippet's is zero.
    """

    def __init__(self, name: str, settings: VideoEmbedding, vocabulary: Vocabulary, cache: Cache) -> None:
        self._name, self._cache, self._precision = name, cache, resolve_precision(settings.precision)
        self._network = open_as_trained(open_xclip, name, settings.model, vocabulary)

    def metric(self, part: str) -> str:
        return "euclidean"

    def key(self, video: ExtractedClip) -> str:
        return self._entry(video).key

    def encode(self, video: ExtractedClip, spans: np.ndarray) -> Iterator[Encodings]:
        covers = [covering_snippets(start, end, video.duration) for start, end in spans.tolist()]
        if not covers:
            return
        embeddings, rows = self._embed(video, np.concatenate([snippets for snippets, _ in covers]))
        ends = np.cumsum([len(shares) for _, shares in covers])
        for (_, shares), own in zip(covers, np.split(rows, ends[:-1]), strict=True):
            parts = np.split(shares.astype(np.float32) @ embeddings[own], self._network.widths[:1])
            yield {
                name: (part / (np.linalg.norm(part) or 1))[None]
                for name, part in zip((VIDEO, CLASS_TOKEN), parts, strict=True)
            }

    def text_weights(self, phrases: Sequence[str]) -> dict[str, np.ndarray]:
        """Some videos are near to all text, so a phrase counts only as far as it fits better than everyday ones."""
        baseline = everyday_embedding(self._network, self._cache)
        return {VIDEO: self._network.logit_scale * (phrase_embeddings(phrases, self._network, self._cache) - baseline)}

    def _entry(self, video: ExtractedClip) -> Entry:
        frames = video.entries[self._name].key
        return self._cache.entry("embeddings", frames, self._network.fingerprint, self._precision, _VERSION)

    def _embed(self, video: ExtractedClip, snippets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All of the video's cached embeddings, once they include these snippets', and the row of each snippet."""
        entry, width = self._entry(video), sum(self._network.widths)
        table = entry.load() or list_keyframes(video.descriptors(self._name)) | {
            "keyframes": np.empty((0, FRAMES), np.int64),
            "embeddings": np.empty((0, width), np.float32),
        }
        wanted = list(map(tuple, keyframes_of(snippets, table["times"]).tolist()))
        if missing := sorted(set(wanted).difference(map(tuple, table["keyframes"].tolist()))):
            keyframes, embeddings = np.array(missing), np.zeros((len(missing), width), np.float32)
            shown = np.flatnonzero(~table["is_blank"][keyframes].all(1))
            pixels = read_snippets(video.descriptors(self._name), keyframes[shown])
            for first in range(0, len(shown), _HELD):
                batch = itertools.islice(pixels, _HELD)
                embeddings[shown[first : first + _HELD]] = self._network.embed_snippets(batch, self._precision)
            added = {"keyframes": keyframes, "embeddings": embeddings}
            table = entry.store(table | {name: np.concatenate([table[name], added[name]]) for name in added})
        rows = {tuple(each): row for row, each in enumerate(table["keyframes"].tolist())}
        return table["embeddings"], np.array([rows[each] for each in wanted])
