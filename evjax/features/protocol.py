"""The one interface of every feature: local descriptors, a network's embeddings, ready arrays, or a user's own.

A `Feature` says what workers extract from the frames, and fits a vocabulary. With that vocabulary it gives an
`Encoder`, which answers two questions: what is this window's encoding, and by which distance is it compared?
"""

import abc
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from evjax.errors import UserError
from evjax.io.storage.cache import Cache, Entry
from evjax.io.video import View
from evjax.records import Clip, Descriptors, VideoSet, Vocabulary

Encodings = dict[str, np.ndarray]  # One window's, by part: [volumes, dim], or [volumes, blocks, dim] for sets.
PIECE, PIECE_OVERLAP = 120.0, 2.0  # Seconds: between the starts of a long clip's pieces, and that each reads on.


class Extractor(Protocol):
    """Turns one clip's frames into descriptors, in time order, holding only a few frames at once.

    If it has an attribute `shown_at`, that is set before each `push` to the time at which the picture came on screen.
    """

    view: View

    def push(self, frame: np.ndarray) -> Descriptors | None:
        """Takes the next frame."""

    def finish(self) -> Descriptors | None:
        """Ends the clip. By now the extractor has returned descriptors at least once, if only an empty set."""


@dataclass(frozen=True)
class ExtractedClip:
    """A clip whose descriptors are in the cache."""

    clip: Clip
    content: str  # A digest of the file, which renaming does not change.
    entries: Mapping[str, Entry]  # Of the descriptors, by feature.
    duration: float
    warning: str | None = None  # Of damage that was read past.
    pieces: Sequence["ExtractedClip"] = ()  # Of a long clip: spans that hold its descriptors, and overlap a little.
    is_fresh: bool = False  # Whether this run extracted it.

    def descriptors(self, feature: str) -> Iterator[Descriptors]:
        """What the feature's extractor returned, in chunks of a few megabytes."""
        if not self.pieces:
            return self._stored(feature)
        return itertools.chain.from_iterable(self._of_piece(feature, number) for number in range(len(self.pieces)))

    def _of_piece(self, feature: str, number: int) -> Iterator[Descriptors]:
        """One piece takes over from another in the middle of their overlap, where neither lacks any context."""
        first = PIECE_OVERLAP / 2 if number else -math.inf
        last = PIECE + PIECE_OVERLAP / 2 if number + 1 < len(self.pieces) else math.inf
        for chunk in self.pieces[number].descriptors(feature):
            is_kept = (chunk.positions[:, 0] >= first) & (chunk.positions[:, 0] < last)
            kept = chunk if is_kept.all() else chunk[is_kept]
            yield Descriptors(kept.positions + np.array([number * PIECE, 0, 0], np.float32), kept.parts)

    def _stored(self, feature: str) -> Iterator[Descriptors]:
        with self.entries[feature].reading() as archive:
            header = archive.header()
            for chunk in range(header["chunks"]):
                yield Descriptors(archive[str(chunk)], {part: archive[f"{chunk}/{part}"] for part in header["parts"]})


class TrainingSample(NamedTuple):
    """What a vocabulary is fitted on."""

    name: str  # Of the set, for messages.
    videos: Sequence[ExtractedClip]  # A few hundred at most, drawn at random.
    domains: Sequence[Sequence[Clip]]  # All the clips of that set, and then those of the other training sets.
    seed: int
    cache: Cache


class Encoder(abc.ABC):
    """A feature with its vocabulary."""

    @abc.abstractmethod
    def metric(self, part: str) -> str:
        """How two volumes of a part are compared: `euclidean`, `chi2` or, for sets of blocks, `emd`."""

    @abc.abstractmethod
    def encode(self, video: ExtractedClip, spans: np.ndarray) -> Iterator[Encodings]:
        """The encodings of each window. `spans` is [windows, 2], in seconds from the clip's start and in time order."""

    @abc.abstractmethod
    def key(self, video: ExtractedClip) -> str:
        """A digest of all that shapes the clip's encodings, for the cache key of whatever is computed from them."""

    def prepare(self, videos: Sequence[ExtractedClip]) -> None:  # noqa: B027
        """Is told of a few clips that are about to be encoded whole, in case work on them is quicker done together."""

    def prior_weight(self, part: str) -> float:
        """How much a part is worth beside the others before any label is seen. About 1 is usual."""
        return 1.0

    def text_weights(self, phrases: Sequence[str]) -> dict[str, np.ndarray]:
        """By part, [phrases, dim] whose product with an encoding is each phrase's log-odds, up to a constant."""
        return {}


class Feature(abc.ABC):
    """Workers get a copy of this object, so it should be small, and should not import JAX until `fit` or `encoder`."""

    name: str  # Begins the names of its channels.
    reads_text = False  # Whether its encoder has `text_weights`.

    def extractor(self) -> Extractor | None:
        """A new extractor for one clip, or None if the feature needs no frames."""
        return None

    def descriptor_key(self) -> Any:
        """JSON values that stand for all that shapes the extractor's output, or None if there is no extractor."""
        return None

    def check(self, videos: VideoSet, owner: str) -> None:
        """Refuses, before any long work, a set that the feature cannot encode. `owner` is what has the feature."""
        if not videos.clips[0].has_video:
            raise UserError(f"{videos.name}: it holds ready features, but {owner} has videos")

    def prefetch(self, video: ExtractedClip | None, cache: Cache) -> None:  # noqa: B027
        """Does the costly work that needs no vocabulary: for a clip or, given None, once for all."""

    @abc.abstractmethod
    def fit(self, sample: TrainingSample) -> Vocabulary:
        """Learns the arrays that a model keeps for this feature."""

    @abc.abstractmethod
    def encoder(self, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache) -> Encoder:
        """An encoder for these levels of the pyramid."""
