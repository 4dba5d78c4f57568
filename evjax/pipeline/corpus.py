"""Encodes the sets that a model is learned from."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo, UserError
from evjax.features.ready import READY, fit_ready
from evjax.io.cache import digest
from evjax.pipeline.checks import check_same_kind, located_clips
from evjax.pipeline.describing import Described, Located
from evjax.pipeline.embedding import embedding_features, identity
from evjax.pipeline.encoding import VideoEncoder, Vocabularies, by_channel, fit_vocabularies
from evjax.pipeline.progress import log, progress
from evjax.pipeline.runtime import Runtime
from evjax.pipeline.workers import describe_all
from evjax.records import Channels, VideoSet

_VOCABULARY_VIDEOS = 200  # Vocabularies are fitted on this many, while the workers go on with the rest.
MAX_UNLABELLED = 2000  # Distances grow with the square of this, and more adds little to a mean.


@dataclass(frozen=True)
class Encoded:
    videos: tuple[Described, ...]
    channels: Channels


@dataclass(frozen=True)
class Corpus:
    source: Encoded | None
    target: Encoded
    unlabeled: Encoded | None
    vocabularies: Vocabularies
    metrics: Mapping[str, str]
    warnings: tuple[str, ...]

    @property
    def labelled(self) -> list[Encoded]:
        return [each for each in (self.source, self.target) if each]

    @property
    def labelled_videos(self) -> tuple[list[Described], np.ndarray]:
        """The source's and then the target's, and whether each is the target's."""
        videos = [video for each in self.labelled for video in each.videos]
        return videos, np.arange(len(videos)) >= len(videos) - len(self.target.videos)


def _draw(videos: Sequence[Located], count: int, seed: int) -> list[Located]:
    """A random choice that depends on the videos' content alone: not on their names, order or labels."""
    distinct = {video.identity: video for video in videos}
    return [distinct[identity] for identity in sorted(distinct, key=lambda identity: digest(seed, identity))[:count]]


def encode_corpus(
    source: VideoSet | None, target: VideoSet, unlabeled: VideoSet | None, settings: Settings, runtime: Runtime
) -> Corpus:
    """An unreadable target video is an error. Any other is skipped, with a warning."""
    warnings: list[str] = []

    def warn(line: str) -> None:
        log.warning(line)
        warnings.append(line)

    def skip(error: UnreadableVideo) -> None:
        warn(f"skipped {error}")

    shapes = {name: volumes.shape for name, volumes in target.clips[0].features.items()}
    check_same_kind([each for each in (source, unlabeled) if each], shapes, target.name)
    for model in () if shapes else embedding_features(settings).values():
        identity(model)  # A missing extra or a failed download is better met now.
    own = located_clips(target, settings, runtime)
    others = located_clips(source, settings, runtime, skip) if source else []
    pile = located_clips(unlabeled, settings, runtime, skip) if unlabeled else []
    pile = _draw(pile, MAX_UNLABELLED, settings.seed)
    # Leaving the target out of the vocabularies keeps the cache valid when one more video is labelled.
    sample = _draw(others or own + pile, _VOCABULARY_VIDEOS, settings.seed)
    queue = {video.identity: video for video in (*sample, *own, *others, *pile)}
    required = {video.identity for video in own}

    def usable(outcomes: Iterator[Described | UnreadableVideo]) -> Iterator[Described | None]:
        for video, outcome in zip(queue.values(), progress(outcomes, len(queue), "Reading videos"), strict=True):
            if isinstance(outcome, Described):
                if outcome.warning:
                    warn(f"{video.clip.path}: {outcome.warning}")
                yield outcome
            elif video.identity in required:
                raise outcome
            else:
                skip(outcome)
                yield None

    with contextlib.closing(describe_all(queue.values(), len(queue), settings, runtime)) as outcomes:
        described = usable(outcomes)
        first = list(filter(None, itertools.islice(described, len(sample))))
        if not first or (source and not others):
            raise UserError(f"{(source or target).name}: none of its videos can be read")
        vocabularies: Vocabularies
        if target.clips[0].features:
            vocabularies = {READY: fit_ready([video.clip for video in others or own], list(shapes), settings.ready)}
        else:
            vocabularies = fit_vocabularies(first, (source or target).name, settings, runtime.cache)
        encoder = VideoEncoder(vocabularies, settings, runtime.cache)
        encodings = {each.located.identity: (each, encoder(each)) for each in itertools.chain(first, described) if each}

    def gather(videos: Sequence[Located]) -> Encoded | None:
        read = [(video, *encodings[video.identity]) for video in videos if video.identity in encodings]
        own_names = tuple(replace(described, located=video) for video, described, _ in read)  # Copies were read once.
        return Encoded(own_names, by_channel([encoding for *_, encoding in read])) if read else None

    encoded = gather(own)
    assert encoded
    metrics = {channel: encoder.metric(channel) for channel in encoded.channels}
    return Corpus(gather(others), encoded, gather(pile), vocabularies, metrics, tuple(warnings))
