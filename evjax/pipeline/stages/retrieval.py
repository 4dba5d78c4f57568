"""Picks videos out of a set: those nearest to a query, and those most worth labelling."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evjax.errors import UserError
from evjax.features.protocol import Encodings, ExtractedClip
from evjax.methods import matching, moments, suggestion
from evjax.methods.scoring import likeliest
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.stages.analysis import VideoAnalyzer
from evjax.pipeline.stages.distances import SupportDistances
from evjax.pipeline.stages.encodings import ClipEncoder, by_channel, is_empty
from evjax.pipeline.stages.identity import IdentifiedClip
from evjax.pipeline.stages.opening import ModelJob
from evjax.pipeline.stages.reading import ReadProblems, extract_all, read_on_cluster
from evjax.pipeline.stages.scoring import BATCH, BatchClassifier
from evjax.records import BACKGROUND, Clip, Match, Suggestion, Windowing

MAX_CANDIDATES = 2000  # The most doubtful clips and moments, among which suggestions are chosen.
_SHORTEST_WINDOW = 0.9  # Seconds.
_APART = 1e6  # Seconds. Laying videos this far apart on one time line keeps their windows from overlapping.


def _as_clip(video: ExtractedClip, span: np.ndarray) -> Clip:
    """A window as a clip of its own. `span` is in the file's time."""
    is_whole = span[1] - span[0] >= video.duration - 1e-6
    return video.clip if is_whole else replace(video.clip, start=round(float(span[0]), 2), end=round(float(span[1]), 2))


def nearest_moments(
    job: ModelJob, query: ExtractedClip, videos: Iterator[ExtractedClip], count: int
) -> tuple[list[tuple[ExtractedClip, Match]], int]:
    """The clips with the least aligned pyramid distance to the query, nearest first; and how many videos were searched.

    A video that is over twice as long as the query is searched in windows of the query's length. A clip with nothing in
    it is as near to everything as to anything, and is never a match.
    """
    encoder = ClipEncoder(job.model.vocabularies, job.settings, job.runtime.cache, levels=(0, 1))
    if is_empty(wanted := encoder.whole(query)):
        raise UserError(f"{query.clip.name}: the model's features find nothing in it to search for")
    windowing, searched = Windowing(max(query.duration, _SHORTEST_WINDOW), 0), list[ExtractedClip]()

    def windows() -> Iterator[tuple[int, np.ndarray, Encodings]]:
        for video in videos:
            searched.append(video)
            spans = windowing.spans(video.duration)
            for span, encodings in zip(spans, encoder.windows(video, spans), strict=True):
                if not is_empty(encodings):
                    yield len(searched) - 1, video.clip.start + span, encodings

    owners, spans, encoded = list[int](), list[np.ndarray](), windows()
    costs: dict[str, list[np.ndarray]] = {channel: [] for channel in wanted}  # Each [windows, query volumes, volumes].
    while batch := list(itertools.islice(encoded, BATCH)):
        owners += [owner for owner, _, _ in batch]
        spans += [span for _, span, _ in batch]
        for channel, volumes in wanted.items():
            theirs = {channel: [volume[None] for *_, encodings in batch for volume in encodings[channel]]}
            measure = SupportDistances(theirs, encoder.metrics(theirs), job.settings.pyramid)
            (cost,) = measure({channel: list(volumes[:, None])}, quiet=True)
            costs[channel].append(cost.reshape(len(volumes), len(batch), -1).swapaxes(0, 1))
    if not owners:
        return [], len(searched)
    found = []
    apart = np.array(spans) + _APART * np.array(owners)[:, None]
    for row, *match in matching.nearest([np.concatenate(each) for each in costs.values()], apart, count):
        video, span = searched[owners[row]], spans[row]
        clip = _as_clip(video, span)
        found.append((replace(video, clip=clip, duration=span[1] - span[0]), Match(clip, *match)))  # type: ignore[arg-type]
    return found, len(searched)


def most_worth_labelling(
    job: ModelJob, videos: Sequence[IdentifiedClip], count: int, problems: ReadProblems
) -> list[Suggestion]:
    """Doubtful and varied clips, or moments of long videos, best first. None overlaps a labelled one."""
    model, link = job.model, job.model.scorer.classifier.link
    analyzer, classify = (
        VideoAnalyzer(model, job.settings, job.runtime.cache),
        BatchClassifier(model.scorer, job.settings),
    )
    labelled = defaultdict(list)
    for known in model.videos:
        labelled[known.content].append((known.start, known.start + known.duration))
    candidates: list[tuple[float, ExtractedClip, np.ndarray, int]] = []

    def consider(video: ExtractedClip, spans: np.ndarray, scores: np.ndarray) -> None:
        doubt = suggestion.doubts(scores[:, :-1], link)
        for start, end in labelled.get(video.content, ()):
            doubt[(spans[:, 0] < end) & (spans[:, 1] > start) | (end == start)] = -np.inf
        predicted = likeliest(scores[:, :-1], link, model.knows_background or model.is_open)
        peaks = moments.spaced_peaks(spans, doubt, MAX_CANDIDATES)
        candidates.extend((doubt[peak], video, spans[peak], predicted[peak]) for peak in peaks)

    read_on_cluster(videos, job.settings, job.runtime)
    with extract_all(videos, len(videos), job.settings, job.runtime) as outcomes:
        readable = problems.readable(progress(analyzer.prepared(outcomes), len(videos), "Scoring videos"))
        while batch := list(itertools.islice(readable, BATCH)):
            short = [video for video in batch if not analyzer.is_long(video)]
            encodings = list(map(analyzer.encodings, short))
            empty = np.array([model.is_open and is_empty(each) for each in encodings], bool)
            for video, scores in zip(short, analyzer.class_scores(classify(encodings), empty), strict=True):
                consider(video, video.clip.start + np.array([[0, video.duration]]), scores[None])
            for video in filter(analyzer.is_long, batch):
                consider(video, *analyzer.window_scores(video))
            candidates[:] = sorted(candidates, key=lambda each: -each[0])[:MAX_CANDIDATES]
    if not candidates:
        return []
    candidates.sort(key=lambda each: (each[1].clip.name, each[1].clip.start, each[2][0]))
    encodings = [
        each
        for _, run in itertools.groupby(candidates, lambda each: id(each[1]))
        for same_video in [list(run)]
        for each in analyzer.window_encodings(same_video[0][1], np.array([span for _, _, span, _ in same_video]))
    ]
    channels = {channel: each for channel, each in by_channel(encodings).items() if channel in model.scorer.metrics}
    distances = SupportDistances(channels, model.scorer.metrics, job.settings.pyramid)(channels, same=True)
    doubts = np.array([each[0] for each in candidates])
    chosen = map(candidates.__getitem__, suggestion.most_informative(distances, doubts, model.scorer.classifier, count))
    names = (*model.events, BACKGROUND)
    return [Suggestion(_as_clip(video, span), names[event], float(doubt)) for doubt, video, span, event in chosen]
