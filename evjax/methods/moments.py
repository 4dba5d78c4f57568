"""Finds the moments of a long video from the probabilities of its windows, and measures them against true spans."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from evjax.records import BACKGROUND, MomentMetrics, Segment, Windowing

_SURE = 0.5  # The probability from which a window shows an event.
_CORE = 0.5  # A moment reaches as far as its windows keep this share of its peak's log-odds.
LEAST_OVERLAP = 0.3  # Intersection over union, at which a moment counts as a true span.


class Findings(NamedTuple):
    """What a video's windows add up to."""

    segments: tuple[Segment, ...]  # In time order, with `background` between the events.
    scores: np.ndarray  # [events]: each one's at its best moment.
    background: float  # The probability of no event, where that is lowest.
    label: str


def runs(flags: np.ndarray) -> np.ndarray:
    """[runs, 2]: the first index of each run of True, and one past its last.

    >>> runs(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def cell_edges(spans: np.ndarray) -> np.ndarray:
    """[windows + 1] times. A window speaks for the time that is nearer to its centre than to any other's."""
    centres = spans.mean(1)
    return np.concatenate([spans[:1, 0], (centres[:-1] + centres[1:]) / 2, spans[-1:, 1]])


def find_moments(
    spans: np.ndarray, chances: np.ndarray, events: Sequence[str], windowing: Windowing, exclusive: bool
) -> Findings:
    """Joins the windows that show an event into moments, whose score is that of their best window.

    Args:
        spans: [windows, 2], in time order.
        chances: [windows, events + 1], with `background` last.
        events: Their names.
        windowing: Gives a moment its least length.
        exclusive: Whether only one event can happen at a time.
    """
    scores, none, edges = chances[:, :-1], chances[:, -1], cell_edges(spans)
    is_active = scores >= _SURE
    best = np.unravel_index(scores.argmax(), scores.shape)
    is_active[best] |= exclusive and scores[best] > none[best[0]]  # A video's likeliest event always has a moment.
    is_active[1:-1] |= is_active[:-2] & is_active[2:]  # One doubtful window does not split a moment.
    candidates = []
    for event, column in enumerate(scores.T):
        for first, last in runs(is_active[:, event]):
            odds = logit(column[first:last].clip(1e-9, 1 - 1e-9))
            core = first + np.flatnonzero(odds >= min(_CORE * odds.max(), odds.max()))
            start, end = edges[core[0]], edges[core[-1] + 1]
            # A single window may be all that shows it, but a moment lasts as long as the labelled ones.
            length = min(max(end - start, windowing.usual_moment), edges[-1] - edges[0])
            start = np.clip((start + end - length) / 2, edges[0], edges[-1] - length)
            candidates.append(
                Segment(float(start), float(start + length), events[event], float(column[first:last].max()))
            )
    moments = _without_flanks(candidates, windowing.seconds / 2, exclusive)

    # Outside its own moments, an event scores as it does where no other was found.
    centres = spans.mean(1)
    is_free: np.ndarray = ~np.any(is_active, 1) if moments else np.ones(len(spans), bool)
    totals = scores.max(0, where=is_free[:, None], initial=0) if is_free.any() else np.minimum(scores.min(0), _SURE)
    totals = np.maximum(totals, np.where(np.any(is_active, 0), 0, scores.max(0)))
    for moment in moments:
        totals[events.index(moment.label)] = max(totals[events.index(moment.label)], moment.score)
    gaps, reached = [], float(edges[0])
    for start, end in [*sorted(each[:2] for each in moments), (float(edges[-1]), float(edges[-1]))]:
        if start > reached + 1e-6:
            within = none[(centres >= reached) & (centres <= start)]
            gaps.append(Segment(reached, start, BACKGROUND, float(within.mean()) if len(within) else _SURE))
        reached = max(reached, end)
    return Findings(
        tuple(sorted(moments + gaps)), totals, float(none.min()), moments[0].label if moments else BACKGROUND
    )


def _without_flanks(candidates: Sequence[Segment], reach: float, exclusive: bool) -> list[Segment]:
    """The moments, best first. A window on the flank of an event sees only a part of it, which can pass for another."""
    kept: list[Segment] = []
    for moment in sorted(candidates, key=lambda each: -each.score):
        start, end = moment[:2]
        for rival in (each for each in kept if exclusive or each.label == moment.label):
            if rival.start - reach < end and start < rival.end + reach:
                if moment.end - moment.start <= 2 * reach + 1e-6 and rival.start <= end and start <= rival.end:
                    start = end
                elif start < rival.start:
                    end = min(end, rival.start)
                else:
                    start = max(start, rival.end)
        if end - start >= min(reach, moment.end - moment.start) - 1e-6:
            kept.append(moment._replace(start=start, end=end))
    return kept


def measure_moments(
    found: Mapping[Hashable, Sequence[Segment]], truth: Mapping[Hashable, Sequence[Segment]]
) -> MomentMetrics:
    """Surest first, a moment is right if it overlaps a true span of its event and its video that none has claimed.

    >>> truth = {"a.mp4": [Segment(1, 2, "fall", 1), Segment(8, 9, "fall", 1)]}
    >>> measure_moments({"a.mp4": [Segment(1.2, 2.2, "fall", 0.9), Segment(4, 5, "fall", 0.6)]}, truth)
    MomentMetrics(spans=2, found=1, false_alarms=1, ap=0.5)
    """
    unclaimed = {video: list(spans) for video, spans in truth.items()}
    ranked = [(video, each) for video, moments in found.items() for each in moments if each.label != BACKGROUND]
    hits = []
    for video, moment in sorted(ranked, key=lambda pair: -pair[1].score):
        overlaps = [_overlap(moment, span) for span in unclaimed.get(video, [])]
        hits.append(max(overlaps, default=0) >= LEAST_OVERLAP)
        if hits[-1]:
            del unclaimed[video][int(np.argmax(overlaps))]
    spans, precisions = sum(map(len, truth.values())), np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return MomentMetrics(spans, sum(hits), len(hits) - sum(hits), float(precisions @ hits) / max(spans, 1))


def _overlap(a: Segment, b: Segment) -> float:
    shared = min(a.end, b.end) - max(a.start, b.start)
    return shared / (max(a.end, b.end) - min(a.start, b.start)) if a.label == b.label else 0.0


def spaced_peaks(spans: np.ndarray, values: np.ndarray, most: int) -> list[int]:
    """Up to `most` windows that do not overlap, taken from the highest value down."""
    chosen: list[int] = []
    is_free = np.isfinite(values)
    while is_free.any() and len(chosen) < most:
        chosen.append(best := int(np.where(is_free, values, -np.inf).argmax()))
        is_free &= (spans[:, 1] <= spans[best, 0] + 1e-6) | (spans[:, 0] >= spans[best, 1] - 1e-6)
        is_free[best] = False
    return chosen
