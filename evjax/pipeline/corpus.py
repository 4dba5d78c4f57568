"""Encodes the sets that a model is learned from."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo, UserError
from evjax.features.ready import READY, fit_ready
from evjax.io.cache import digest
from evjax.pipeline.checks import check_same_kind, located_clips, refuse, unopenable
from evjax.pipeline.describing import Described, Located
from evjax.pipeline.embedding import embedding_features, identity
from evjax.pipeline.encoding import VideoEncoder, Vocabularies, by_channel, fit_vocabularies
from evjax.pipeline.extract import fill_cache
from evjax.pipeline.progress import log
from evjax.pipeline.reading import Arrivals, describe_all
from evjax.pipeline.runtime import Runtime
from evjax.records import SKIPPED, Channels, VideoSet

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


def _shuffled(videos: Sequence[Located], seed: int) -> list[Located]:
    """A random order, without copies, that depends on content alone: not on the videos' names, order or labels."""
    distinct = {video.identity: video for video in videos}
    return [distinct[identity] for identity in sorted(distinct, key=lambda identity: digest(seed, identity))]


def encode_corpus(
    source: VideoSet | None, target: VideoSet, unlabeled: VideoSet | None, settings: Settings, runtime: Runtime
) -> Corpus:
    """An unreadable target video is an error. Any other is skipped, with a warning."""
    warnings: list[str] = []

    def warn(line: str) -> None:
        log.warning(line)
        warnings.append(line)

    def skip(error: UnreadableVideo) -> None:
        warn(f"{SKIPPED}{error}")

    shapes = {name: volumes.shape for name, volumes in target.clips[0].features.items()}
    check_same_kind([each for each in (source, unlabeled) if each], shapes, target.name)
    for model in () if shapes else embedding_features(settings).values():
        identity(model)  # A missing extra or a failed download is better met now.
    others, own, pile = _located(source, target, unlabeled, skip, settings, runtime)
    # Leaving the target out of the vocabularies keeps the cache valid when one more video is labelled.
    teachers = _shuffled(others if source else own + pile, settings.seed)
    queue = list({video.identity: video for video in (*own, *teachers, *pile)}.values())
    if runtime.cluster and not shapes:
        fill_cache(queue, settings, runtime)

    with describe_all(queue, len(queue), settings, runtime) as outcomes:
        arrivals = Arrivals(queue, outcomes)
        refuse(arrivals.unreadable(own))
        if not (sample := list(itertools.islice(arrivals.readable(teachers), _VOCABULARY_VIDEOS))):
            for error in arrivals.unreadable(others):
                skip(error)
            raise UserError(f"{(source or target).name}: none of its videos can be read")
        vocabularies: Vocabularies
        if shapes:
            first, second = ([video.clip for video in each] for each in ((others, own) if others else (own, pile)))
            vocabularies = {READY: fit_ready(first, second, list(shapes), settings.ready)}
        else:
            vocabularies = fit_vocabularies(sample, (source or target).name, settings, runtime.cache)
        encoder = VideoEncoder(vocabularies, settings, runtime.cache)
        encodings = {video.located.identity: encoder(video) for video in arrivals.readable(queue)}

    def gather(videos: Sequence[Located]) -> Encoded | None:
        for error in arrivals.unreadable(videos):
            skip(error)
        for video in (read := tuple(arrivals.readable(videos))):
            if video.warning:
                warn(f"{video.clip.path}: {video.warning}")
        return Encoded(read, by_channel([encodings[video.located.identity] for video in read])) if read else None

    encoded = gather(own)
    assert encoded
    metrics = {channel: encoder.metric(channel) for channel in encoded.channels}
    return Corpus(gather(others), encoded, gather(pile), vocabularies, metrics, tuple(warnings))


def _located(
    source: VideoSet | None,
    target: VideoSet,
    unlabeled: VideoSet | None,
    skip: Callable[[UnreadableVideo], None],
    settings: Settings,
    runtime: Runtime,
) -> tuple[list[Located], list[Located], list[Located]]:
    """The videos of each set that will be used. A target video that does not open is refused before any long work."""
    errors: list[UnreadableVideo] = []
    own = located_clips(target, settings, runtime, errors.append)
    others = located_clips(source, settings, runtime, skip) if source else []
    pile = located_clips(unlabeled, settings, runtime, skip) if unlabeled else []
    pile = _shuffled(pile, settings.seed)[:MAX_UNLABELLED]
    if errors := errors + unopenable(own, runtime):
        for error in unopenable(others + pile, runtime):  # So that one run names them all.
            skip(error)
        refuse(errors)
    return others, own, pile
