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
from evjax.features.protocol import PIECE, Encoder, Encodings, ExtractedClip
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

    def prepare(self, videos: Sequence[ExtractedClip]) -> None:
        self._embed([(video, covering_snippets(0, video.duration, video.duration)[0]) for video in videos])

    def encode(self, video: ExtractedClip, spans: np.ndarray) -> Iterator[Encodings]:
        covers = [covering_snippets(start, end, video.duration) for start, end in spans.tolist()]
        if not covers:
            return
        embeddings, rows = self._embed_by_piece(video, np.concatenate([snippets for snippets, _ in covers]))
        ends = np.cumsum([len(shares) for _, shares in covers])
        for (_, shares), own in zip(covers, np.split(rows, ends[:-1]), strict=True):
            # Windows of a still scene come out equal to the last bit, and so are scored only once.
            mean = shares.astype(np.float32) @ embeddings[own] if np.ptp(own) else embeddings[own[0]]
            parts = np.split(mean, self._network.widths[:1])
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

    def _embed_by_piece(self, video: ExtractedClip, snippets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Embeddings, and the row of each snippet. They are cached by piece, for jobs that read only some pieces."""
        pieces = video.pieces or [video]
        owners = np.minimum(snippets[:, 0] // PIECE, len(pieces) - 1).astype(int)
        tables, rows = list[np.ndarray](), np.empty(len(snippets), int)
        for number in np.unique(owners):
            ((embeddings, own),) = self._embed([(pieces[number], snippets[owners == number] - number * PIECE)])
            rows[owners == number] = own + sum(map(len, tables))
            tables.append(embeddings)
        return np.concatenate(tables), rows

    def _embed(self, requests: Sequence[tuple[ExtractedClip, np.ndarray]]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each video and its snippets: all its cached embeddings, once they include those, and each one's row."""
        tables = [self._table(video, snippets) for video, snippets in requests]
        pixels = itertools.chain.from_iterable(
            read_snippets(video.descriptors(self._name), table.missing[table.is_shown])
            for (video, _), table in zip(requests, tables, strict=True)
        )
        batches = iter(lambda: list(itertools.islice(pixels, _HELD)), [])
        embedded = (row for batch in batches for row in self._network.embed_snippets(batch, self._precision))
        return [table.completed(embedded) for table in tables]

    def _table(self, video: ExtractedClip, snippets: np.ndarray) -> "_Table":
        entry = self._entry(video)
        stored = entry.load() or list_keyframes(video.descriptors(self._name)) | {
            "keyframes": np.empty((0, FRAMES), np.int64),
            "embeddings": np.empty((0, sum(self._network.widths)), np.float32),
        }
        return _Table(entry, stored, snippets)


class _Table:
    """The cached embeddings of one video, and the keyframes [n, FRAMES] of the snippets that are `missing` there."""

    def __init__(self, entry: Entry, stored: dict[str, np.ndarray], snippets: np.ndarray) -> None:
        self._entry, self._stored = entry, stored
        self._wanted = list(map(tuple, keyframes_of(snippets, stored["times"]).tolist()))
        missing = sorted(set(self._wanted).difference(map(tuple, stored["keyframes"].tolist())))
        self.missing = np.array(missing, np.int64).reshape(-1, FRAMES)
        self.is_shown = ~stored["is_blank"][self.missing].all(1)

    def completed(self, embedded: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Takes an embedding for each missing snippet that is not blank. Returns all, and the wanted ones' rows."""
        stored = self._stored
        if len(self.missing):
            embeddings = np.zeros((len(self.missing), stored["embeddings"].shape[1]), np.float32)
            for row in np.flatnonzero(self.is_shown):
                embeddings[row] = next(embedded)
            added = {"keyframes": self.missing, "embeddings": embeddings}
            stored = self._entry.store(stored | {name: np.concatenate([stored[name], added[name]]) for name in added})
        rows = {tuple(each): row for row, each in enumerate(stored["keyframes"].tolist())}
        return stored["embeddings"], np.array([rows[each] for each in self._wanted])
