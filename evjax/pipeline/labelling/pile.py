"""Reads a pile into a pool of moments, a piece at a time from all through it, so that the first show at once."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import NothingFound, UserError
from evjax.features.choosing import video_features
from evjax.features.protocol import PIECE, PIECE_OVERLAP, Encodings, ExtractedClip, TrainingSample
from evjax.methods.questions import Pool
from evjax.methods.rounds import features_of, numbered
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.corpus import NEAR_COPIES
from evjax.pipeline.stages.distances import SupportDistances
from evjax.pipeline.stages.encodings import ClipEncoder, by_channel, is_empty
from evjax.pipeline.stages.identity import IdentifiedClip, identify_each
from evjax.pipeline.stages.pieces import plan_reading
from evjax.pipeline.stages.reading import ReadProblems, extract_all
from evjax.pipeline.stages.windows import LONG_VIDEO
from evjax.records import Channels, Clip

MOST_MOMENTS = 6000  # Their distances grow with the square of this. Of a larger pile, the pool is a sample.
_MOMENT = 2.0  # Seconds, unless `auto.window` says otherwise.
_MOST_SOURCE, _MOST_OF_ONE = 256, 16  # Source videos, and moments from any one video that is not in the pile.
_VOCABULARY_SECONDS = 100.0
_BETWEEN_UPDATES = 4.0  # Seconds.


@dataclass
class Footage:
    """What is known of one file."""

    clip: Clip  # All of it, with no label.
    is_in_pile: bool
    content: str = ""  # Set once some of it has been read.
    end: float = 0.0  # The latest time that it is known to reach.


class Files:
    """Numbers the files, in the order in which they become known."""

    def __init__(self) -> None:
        self.files: list[Footage] = []
        self._numbers: dict[Path, int] = {}

    def number(self, clip: Clip, is_in_pile: bool = False) -> int:
        if clip.path not in self._numbers:
            self._numbers[clip.path] = len(self.files)
            self.files.append(Footage(replace(clip, labels=(), start=0.0, end=None, place=""), is_in_pile))
        return self._numbers[clip.path]


class ReadSoFar(NamedTuple):
    pool: Pool
    channels: Channels
    encoder: ClipEncoder
    source_labels: Sequence[tuple[str, ...]]  # Of each moment; empty unless it is from the source.
    seconds: float  # Of the pile.
    is_sample: bool = False  # Whether the pool was full before all of the pile had been read.


class _Moment(NamedTuple):
    clip: Clip
    span: np.ndarray
    encodings: Encodings


class PileReader:
    """`answered` are the labelled spans so far. They are read first, whether or not their files are in the pile."""

    def __init__(
        self, pile: Sequence[Clip], answered: Sequence[Clip], source: Sequence[Clip], files: Files, runtime: Runtime
    ) -> None:
        self._answered, self._files, self._runtime = answered, files, runtime
        self._pile = [replace(clip, labels=()) for clip in pile]
        in_pile, named = {clip.path for clip in pile}, {clip.path for clip in answered}
        self._others = [replace(clip, labels=()) for clip in answered if clip.path not in in_pile]
        self._source = [clip for clip in source if clip.path not in in_pile | named]
        self.problems = ReadProblems()
        for clip in (*self._pile, *self._others, *self._source):
            files.number(clip, clip.path in in_pile)

    def read(self, settings: Settings, name: str, goes_on: Callable[[], bool]) -> Generator[ReadSoFar]:
        """Yields the growing pool every few seconds, for as long as it `goes_on`. `name` is the pile's."""
        for feature in video_features(settings):
            feature.prefetch(None, self._runtime.cache)
        count = len(self._pile) + len(self._others) + len(self._source)
        with (
            contextlib.closing(self._in_order(settings)) as parts,
            extract_all(parts, max(count, self._runtime.workers * 8), settings, self._runtime) as outcomes,
        ):
            videos = itertools.takewhile(lambda _: goes_on(), self.problems.readable(outcomes))
            encoder, first = self._fit_encoder(videos, settings, name)
            growing, waiting, updated = _GrowingPool(encoder, self._files, settings), list[_Moment](), -np.inf
            for video in encoder.prepared(itertools.chain(first, videos), lambda each: each.duration <= LONG_VIDEO):
                waiting += self._moments(video, encoder, settings)
                if growing.size + len(waiting) > MOST_MOMENTS:
                    yield growing.add(waiting[: MOST_MOMENTS - growing.size])._replace(is_sample=True)
                    return
                if waiting and (len(waiting) > growing.size / 2 or time.monotonic() - updated > _BETWEEN_UPDATES):
                    yield growing.add(waiting)
                    waiting, updated = [], time.monotonic()
            if not growing.size + len(waiting):
                raise UserError(f"{name}: the features find nothing in its videos")
            yield growing.add(waiting)

    def _in_order(self, settings: Settings) -> Generator[IdentifiedClip]:
        """Whatever has an answer, then one piece of each video, and then a second piece of each, and so on."""
        rng, cache = np.random.default_rng(settings.seed), self._runtime.cache

        def shuffled(items: Sequence) -> list:
            return [items[place] for place in rng.permutation(len(items))]

        def has_answer(clip: Clip) -> bool:
            end = clip.end or np.inf
            return any(each.start < end and clip.start < (each.end or np.inf) for each in answers.get(clip.path, ()))

        answers: dict[Path, list[Clip]] = {}
        for clip in self._answered:
            answers.setdefault(clip.path, []).append(clip)
        pile = sorted(shuffled(self._pile), key=lambda clip: clip.path not in answers)
        # The source is mixed in, so that the pile's first moments need not wait for all of it.
        mixed = itertools.chain.from_iterable(itertools.zip_longest(pile, shuffled(self._source)[:_MOST_SOURCE]))
        identified = identify_each(itertools.chain(self._others, filter(None, mixed)), settings, cache)
        later = []
        with contextlib.closing(plan_reading(self.problems.readable(identified), settings, cache)) as plans:
            for video, pieces, duration in plans:
                assert isinstance(video, IdentifiedClip)
                footage = self._files.files[self._files.number(video.clip)]
                footage.end = max(footage.end, duration)
                parts = sorted(shuffled(pieces or [video]), key=lambda part: not has_answer(part.clip))
                now = max(sum(has_answer(part.clip) for part in parts), 1) if footage.is_in_pile else 1
                yield from parts[:now]
                later.append(parts[now:] if footage.is_in_pile else [])
        yield from filter(None, itertools.chain.from_iterable(itertools.zip_longest(*later)))

    def _fit_encoder(
        self, videos: Iterable[ExtractedClip], settings: Settings, name: str
    ) -> tuple[ClipEncoder, list[ExtractedClip]]:
        """Fits vocabularies on the first minutes in which the features find something, and returns those videos too."""
        first: list[ExtractedClip] = []
        wanted, cache = _VOCABULARY_SECONDS, self._runtime.cache

        def fitted() -> ClipEncoder:
            sample = TrainingSample(name, first, [[each.clip for each in first]], settings.seed, cache)
            return ClipEncoder({each.name: each.fit(sample) for each in video_features(settings)}, settings, cache)

        for video in videos:
            first.append(video)
            if sum(each.duration for each in first) >= wanted:
                with contextlib.suppress(NothingFound):
                    return fitted(), first
                wanted *= 2
        if not first:
            raise UserError(f"{name}: none of its videos can be read")
        return fitted(), first

    def _moments(self, video: ExtractedClip, encoder: ClipEncoder, settings: Settings) -> list[_Moment]:
        """A short clip is one moment. Moments tile a long one, less those in which nothing is found or has changed."""
        clip, footage = video.clip, self._files.files[self._files.number(video.clip)]
        footage.content, footage.end = video.content, max(footage.end, clip.start + video.duration)
        seconds, length = video.duration, settings.auto.window or _MOMENT
        if clip.end is not None and np.isclose(clip.end - clip.start, PIECE + PIECE_OVERLAP):
            seconds = min(seconds, PIECE)  # The rest belongs to the next piece.
        count = 1 if seconds <= max(LONG_VIDEO, 2 * length) else round(seconds / length)
        if count > 1 and clip.labels and not clip.is_span:
            return []  # A source's event is only somewhere in it. Finding where is left to the final training.
        edges = np.append(length * np.arange(count), seconds)
        spans = np.column_stack([edges[:-1], edges[1:]])[:: 1 if footage.is_in_pile else -(-count // _MOST_OF_ONE)]
        moments: list[_Moment] = []
        for span, encodings in zip(spans, encoder.windows(video, spans), strict=True):
            is_repeat = moments and all(map(np.array_equal, encodings.values(), moments[-1].encodings.values()))
            if not (is_empty(encodings) or is_repeat):
                moments.append(_Moment(clip, clip.start + span, encodings))
        return moments


class _GrowingPool:
    """Rows are only ever added, so each pool that was handed out stays valid."""

    def __init__(self, encoder: ClipEncoder, files: Files, settings: Settings) -> None:
        self._encoder, self._files, self._pyramid = encoder, files, settings.pyramid
        self._moments: list[_Moment] = []

    @property
    def size(self) -> int:
        return len(self._moments)

    def add(self, moments: Sequence[_Moment]) -> ReadSoFar:
        old, self._moments = self.size, [*self._moments, *moments]
        channels, n = by_channel([each.encodings for each in self._moments]), self.size
        metrics = self._encoder.metrics(channels)
        if not old:  # The system gives it memory only as it fills.
            self._distances = np.zeros((len(channels), MOST_MOMENTS, MOST_MOMENTS), np.float16)
        for matrix, (channel, rows) in zip(self._distances, channels.items(), strict=True) if moments else ():
            (block,) = SupportDistances({channel: rows}, metrics, self._pyramid)({channel: rows[old:]}, quiet=True)
            block[:, old:][np.diag_indices(n - old)] = 0
            matrix[old:n, :n], matrix[:n, old:n] = block, block.T
        clips, spans = [each.clip for each in self._moments], np.array([each.span for each in self._moments])
        files = np.array(list(map(self._files.number, clips)))
        groups = numbered(clip.group or clip.path for clip in clips)
        pool = Pool(
            self._distances[:, :n, :n],
            np.array(list(map(self._encoder.prior_weight, channels))),
            features_of(channels),
            *(files, spans, groups),
            numbered(zip(groups.tolist(), (spans[:, 0] // NEAR_COPIES).tolist(), strict=True)),
            np.array([not clip.labels for clip in clips]),
        )
        is_in_pile = np.array([self._files.files[number].is_in_pile for number in files])
        seconds = float(np.diff(spans[is_in_pile]).sum())
        return ReadSoFar(pool, channels, self._encoder, [clip.labels for clip in clips], seconds)
