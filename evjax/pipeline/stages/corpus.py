"""Reads and encodes the sets that a model is learned from."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.features.choosing import training_features
from evjax.features.protocol import Encodings, ExtractedClip, TrainingSample
from evjax.methods.rounds import numbered
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.distances import import_solver
from evjax.pipeline.stages.encodings import ClipEncoder, by_channel, is_empty
from evjax.pipeline.stages.identity import IdentifiedClip, in_random_order
from evjax.pipeline.stages.opening import TrainingSets, events_of
from evjax.pipeline.stages.reading import (
    Arrivals,
    ReadProblems,
    extract_all,
    identify_set,
    read_on_cluster,
    try_opening,
)
from evjax.pipeline.stages.windows import (
    MOST_LABELLED,
    MOST_UNLABELLED,
    choose_windowing,
    excerpts,
    is_long,
    pile_windowing,
    training_spans,
    widened,
)
from evjax.records import BACKGROUND, Channels, Windowing

_VOCABULARY_VIDEOS = 200  # Vocabularies are fitted on this many, while the workers go on with the rest.
_QUICKLY_READ = 20e6  # Bytes.
NEAR_COPIES = 30.0  # Seconds within which the windows of an unlabelled video are held out together.


@dataclass(frozen=True)
class Corpus:
    """The readable videos of the source, the target and the unlabelled set, in that order, and their rows."""

    videos: Sequence[ExtractedClip]
    is_target: np.ndarray  # [labelled videos] bool.
    channels: Channels  # Of each row: a whole clip, or a window of a long one.
    owners: np.ndarray  # [rows]: the video of each.
    spans: np.ndarray  # [rows, 2], in seconds from the clip's start.
    windowing: Windowing | None
    encoder: ClipEncoder
    problems: ReadProblems

    @property
    def labelled(self) -> Sequence[ExtractedClip]:
        return self.videos[: len(self.is_target)]

    @property
    def metrics(self) -> Mapping[str, str]:
        return self.encoder.metrics(self.channels)

    @property
    def is_somewhere(self) -> np.ndarray:
        """[rows] bool: it is one of many windows of a whole video, whose label says only that an event is in it."""
        is_vague = np.array([not (each.clip.is_span or each.clip.labels == (BACKGROUND,)) for each in self.videos])
        return (is_vague & (np.bincount(self.owners, minlength=len(self.videos)) > 1))[self.owners]

    @property
    def near_copies(self) -> np.ndarray:
        """[rows] int: the same for short clips of one group, and for windows of a long video that are close in time."""
        groups = group_numbers(self.videos)[self.owners]
        starts = self.spans[:, 0] + np.array([each.clip.start for each in self.videos])[self.owners]
        return numbered(zip(groups.tolist(), (starts // NEAR_COPIES).tolist(), strict=True))


def group_numbers(videos: Sequence[IdentifiedClip | ExtractedClip]) -> np.ndarray:
    """Numbers the videos' groups. Videos belong together when a chain of shared groups and shared files joins them."""
    from scipy.cluster.hierarchy import DisjointSet  # It takes a while to import, and only training needs it.

    joined = DisjointSet(video.content for video in videos)
    for video in (video for video in videos if video.clip.group):
        joined.add(("group", video.clip.group))
        joined.merge(video.content, ("group", video.clip.group))
    return numbered(joined[video.content] for video in videos)


def encode_corpus(sets: TrainingSets, settings: Settings, runtime: Runtime, *, in_windows: bool = False) -> Corpus:
    """Fits the vocabularies, and encodes every video. An unreadable target video is an error; any other is skipped."""
    features = training_features(settings, sets.example)
    for feature in features:
        feature.prefetch(None, runtime.cache)  # A failed download is better met now.
    problems, fatal = ReadProblems(), ReadProblems(is_fatal=True)
    stated = sets.target.clips
    if in_windows:
        given = sets.source and replace(sets.source, clips=tuple(map(widened, sets.source.clips)))
        sets = sets._replace(source=given, target=replace(sets.target, clips=tuple(map(widened, stated))))
    target = identify_set(sets.target, settings, runtime, fatal)
    source = identify_set(sets.source, settings, runtime, problems) if sets.source else []
    unlabeled = identify_set(sets.unlabeled, settings, runtime, problems) if sets.unlabeled else []
    unlabeled = in_random_order(unlabeled, settings.seed)[:MOST_UNLABELLED]
    unlabeled = excerpts(unlabeled, settings, runtime) if in_windows else unlabeled

    def refuse_unreadable_target() -> None:
        if fatal.skipped:
            try_opening(source + unlabeled, runtime, problems)  # So that one run names them all.
            fatal.refuse()

    # The target is read first, so small files show their faults as soon that way, and with no more workers to start.
    if fatal.skipped or sum(video.stamp[0] for video in target) > _QUICKLY_READ:
        try_opening(target, runtime, fatal)
        refuse_unreadable_target()

    # Leaving the target out of the vocabularies keeps the cache valid when one more video is labelled.
    teachers = in_random_order(source if sets.source else target + unlabeled, settings.seed)
    queue = list({video.identity: video for video in (*target, *teachers, *unlabeled)}.values())
    read_on_cluster(queue, settings, runtime)
    with extract_all(queue, len(queue), settings, runtime) as outcomes:
        arrivals, name = Arrivals(queue, outcomes), (sets.source or sets.target).name
        target_videos = list(fatal.readable(map(arrivals.of, target)))
        refuse_unreadable_target()
        import_solver(settings.pyramid)
        readable = (each for each in map(arrivals.of, teachers) if isinstance(each, ExtractedClip))
        if not (drawn := list(itertools.islice(readable, _VOCABULARY_VIDEOS))):
            list(problems.readable(map(arrivals.of, source or unlabeled)))
            raise UserError(f"{name}: none of its videos can be read")
        domains = [[video.clip for video in videos] for videos in (source, target, unlabeled) if videos]
        sample = TrainingSample(name, drawn, domains, settings.seed, runtime.cache)
        encoder = ClipEncoder({feature.name: feature.fit(sample) for feature in features}, settings, runtime.cache)
        if in_windows and sets.descriptions and not events_of(stated):
            some = map(arrivals.of, unlabeled[:_VOCABULARY_VIDEOS])
            windowing = pile_windowing([each for each in some if isinstance(each, ExtractedClip)], settings)
        else:
            windowing = choose_windowing(target_videos, stated, drawn, settings) if in_windows else None
        roles = (source, MOST_LABELLED), (target, MOST_LABELLED), (unlabeled, 2 * MOST_UNLABELLED)
        quotas = {video.identity: max(most // len(videos), 2) for videos, most in roles[::-1] for video in videos}
        arrived = encoder.prepared(map(arrivals.of, queue), lambda each: not is_long(each, windowing))
        rows = {
            video.identity: _encode_rows(outcome, encoder, windowing, quotas[video.identity], settings.seed)
            for video, outcome in zip(queue, arrived, strict=True)
            if isinstance(outcome, ExtractedClip)
        }
    source_videos, unlabeled_videos = (list(problems.readable(map(arrivals.of, each))) for each in (source, unlabeled))
    problems.damaged += fatal.damaged
    labelled = len(source_videos) + len(target_videos)
    by_video = [rows[each.identity] for each in (*source, *target, *unlabeled) if each.identity in rows]
    owners = np.repeat(np.arange(len(by_video)), list(map(len, by_video)))
    spans, encodings = zip(*itertools.chain.from_iterable(by_video), strict=True)
    # A window in which nothing is found is background without being asked, and would only distort what is ordinary.
    spare = [row for row in np.flatnonzero(owners >= labelled) if not (windowing and is_empty(encodings[row]))]
    drawn_rows = np.sort(np.random.default_rng(settings.seed).permutation(spare)[:MOST_UNLABELLED]).astype(int)
    kept = np.append(np.flatnonzero(owners < labelled), drawn_rows)
    if not len(kept):
        raise UserError(f"{name}: the features find nothing in its videos")
    return Corpus(
        [*source_videos, *target_videos, *unlabeled_videos],
        np.arange(labelled) >= len(source_videos),
        by_channel([encodings[row] for row in kept]),
        *(owners[kept], np.array(spans)[kept], windowing, encoder, problems),
    )


def _encode_rows(
    video: ExtractedClip, encoder: ClipEncoder, windowing: Windowing | None, most: int, seed: int
) -> list[tuple[np.ndarray, Encodings]]:
    """The span and the encodings of each of a video's rows. Its empty windows are left out, unless all are empty."""
    spans = training_spans(video, windowing, most, seed)
    rows = list(zip(spans, encoder.windows(video, spans), strict=True))
    return [row for row in rows if not is_empty(row[1])] or rows[:1]
