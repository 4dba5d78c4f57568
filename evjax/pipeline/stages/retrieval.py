"""Picks videos out of a set: those nearest to a query, and those most worth labelling."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from evjax.features.protocol import ExtractedClip
from evjax.methods import matching, suggestion
from evjax.pipeline.stages.analysis import VideoAnalyzer
from evjax.pipeline.stages.distances import SupportDistances
from evjax.pipeline.stages.encodings import ClipEncoder, by_channel
from evjax.pipeline.stages.identity import IdentifiedClip
from evjax.pipeline.stages.inference import predict_stream
from evjax.pipeline.stages.opening import ModelJob
from evjax.pipeline.stages.reading import ReadProblems, extract_all
from evjax.pipeline.stages.scoring import BATCH
from evjax.records import Match, Predictions, Suggestion

MAX_CANDIDATES = 2000  # The most doubtful videos, among which suggestions are chosen.


def nearest_videos(
    job: ModelJob, query: ExtractedClip, videos: Iterator[ExtractedClip], count: int
) -> tuple[list[tuple[ExtractedClip, Match]], int]:
    """The videos with the least aligned pyramid distance to the query, nearest first, and how many were searched."""
    encoder = ClipEncoder(job.model.vocabularies, job.settings, job.runtime.cache, levels=(0, 1))
    wanted, seen = encoder.whole(query), list[ExtractedClip]()
    costs: dict[str, list[np.ndarray]] = {channel: [] for channel in wanted}  # Each [videos, query volumes, volumes].
    encoded = ((video, encoder.whole(video)) for video in videos)
    while batch := list(itertools.islice(encoded, BATCH)):
        seen += [video for video, _ in batch]
        for channel, volumes in wanted.items():
            theirs = {channel: [volume[None] for _, encodings in batch for volume in encodings[channel]]}
            measure = SupportDistances(theirs, encoder.metrics(theirs), job.settings.pyramid)
            (cost,) = measure({channel: list(volumes[:, None])}, quiet=True)
            costs[channel].append(cost.reshape(len(volumes), len(batch), -1).swapaxes(0, 1))
    if not seen:
        return [], 0
    ranked = matching.nearest([np.concatenate(each) for each in costs.values()], count)
    return [(seen[each[0]], Match(seen[each[0]].clip, *each[1:])) for each in ranked], len(seen)


def most_worth_labelling(
    job: ModelJob, videos: Sequence[IdentifiedClip], count: int, problems: ReadProblems
) -> list[Suggestion]:
    """Doubtful and varied videos, best first."""
    scorer, predictions = job.model.scorer, Predictions.of(list(predict_stream(job, videos, len(videos), problems)))
    doubt = suggestion.doubts(predictions.scores, scorer.classifier.link)
    if not (rows := [row for row in np.argsort(-doubt, kind="stable")[:MAX_CANDIDATES] if predictions.labels[row]]):
        return []
    analyzer = VideoAnalyzer(job.model, job.settings, job.runtime.cache)
    with extract_all([videos[row] for row in rows], len(rows), job.settings, job.runtime) as outcomes:
        encodings = by_channel([analyzer.encodings(each) for each in outcomes if isinstance(each, ExtractedClip)])
    channels = {channel: encodings[channel] for channel in scorer.metrics}
    distances = SupportDistances(channels, scorer.metrics, job.settings.pyramid)(channels, same=True)
    chosen = (rows[each] for each in suggestion.most_informative(distances, doubt[rows], scorer.classifier, count))
    return [Suggestion(videos[row].clip, predictions.labels[row], float(doubt[row])) for row in chosen]
