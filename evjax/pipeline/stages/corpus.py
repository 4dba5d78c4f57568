"""Reads and encodes the sets that a model is learned from."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.features.choosing import training_features
from evjax.features.protocol import ExtractedClip, TrainingSample
from evjax.methods.rounds import numbered
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.encodings import ClipEncoder, by_channel
from evjax.pipeline.stages.identity import IdentifiedClip, in_random_order
from evjax.pipeline.stages.opening import TrainingSets
from evjax.pipeline.stages.reading import (
    Arrivals,
    ReadProblems,
    extract_all,
    identify_set,
    read_on_cluster,
    try_opening,
)
from evjax.records import Channels

_VOCABULARY_VIDEOS = 200  # Vocabularies are fitted on this many, while the workers go on with the rest.
MAX_UNLABELLED = 2000  # Distances grow with the square of this, and more adds little to a mean.


@dataclass(frozen=True)
class Corpus:
    """The readable videos of the source, the target and the unlabelled set, in that order."""

    videos: Sequence[ExtractedClip]
    channels: Channels
    is_target: np.ndarray  # [labelled] bool.
    encoder: ClipEncoder
    problems: ReadProblems

    @property
    def labelled(self) -> Sequence[ExtractedClip]:
        return self.videos[: len(self.is_target)]

    @property
    def metrics(self) -> Mapping[str, str]:
        return self.encoder.metrics(self.channels)


def group_numbers(videos: Sequence[IdentifiedClip | ExtractedClip]) -> np.ndarray:
    """Numbers the videos' groups. Videos belong together when a chain of shared groups and shared files joins them."""
    joined = DisjointSet(video.content for video in videos)
    for video in (video for video in videos if video.clip.group):
        joined.add(("group", video.clip.group))
        joined.merge(video.content, ("group", video.clip.group))
    return numbered(joined[video.content] for video in videos)


def encode_corpus(sets: TrainingSets, settings: Settings, runtime: Runtime) -> Corpus:
    """Fits the vocabularies, and encodes every video. An unreadable target video is an error; any other is skipped."""
    features = training_features(settings, sets.target.clips[0])
    for feature in features:
        feature.prefetch(None, runtime.cache)  # A missing extra or a failed download is better met now.
    problems, fatal = ReadProblems(), ReadProblems(is_fatal=True)
    target = identify_set(sets.target, settings, runtime, fatal)
    source = identify_set(sets.source, settings, runtime, problems) if sets.source else []
    unlabeled = identify_set(sets.unlabeled, settings, runtime, problems) if sets.unlabeled else []
    unlabeled = in_random_order(unlabeled, settings.seed)[:MAX_UNLABELLED]
    try_opening(target, runtime, fatal)
    if fatal.skipped:
        try_opening(source + unlabeled, runtime, problems)  # So that one run names them all.
        fatal.refuse()

    # Leaving the target out of the vocabularies keeps the cache valid when one more video is labelled.
    teachers = in_random_order(source if sets.source else target + unlabeled, settings.seed)
    queue = list({video.identity: video for video in (*target, *teachers, *unlabeled)}.values())
    read_on_cluster(queue, settings, runtime)
    with extract_all(queue, len(queue), settings, runtime) as outcomes:
        arrivals, name = Arrivals(queue, outcomes), (sets.source or sets.target).name
        target_videos = list(fatal.readable(map(arrivals.of, target)))
        fatal.refuse()
        readable = (each for each in map(arrivals.of, teachers) if isinstance(each, ExtractedClip))
        if not (drawn := list(itertools.islice(readable, _VOCABULARY_VIDEOS))):
            list(problems.readable(map(arrivals.of, source)))
            raise UserError(f"{name}: none of its videos can be read")
        domains = [[video.clip for video in videos] for videos in (source, target, unlabeled) if videos]
        sample = TrainingSample(name, drawn, domains, settings.seed, runtime.cache)
        encoder = ClipEncoder({feature.name: feature.fit(sample) for feature in features}, settings, runtime.cache)
        encodings = {
            video.identity: encoder.whole(outcome)
            for video in queue
            if isinstance(outcome := arrivals.of(video), ExtractedClip)
        }
    source_videos, unlabeled_videos = (list(problems.readable(map(arrivals.of, each))) for each in (source, unlabeled))
    problems.damaged += fatal.damaged
    return Corpus(
        [*source_videos, *target_videos, *unlabeled_videos],
        by_channel([encodings[each.identity] for each in (*source, *target, *unlabeled) if each.identity in encodings]),
        np.arange(len(source_videos) + len(target_videos)) >= len(source_videos),
        encoder,
        problems,
    )
