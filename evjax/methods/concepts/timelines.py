"""Timelines of models that score each clip whole, and the concepts that speak for a prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evjax.methods.moments import cell_edges, runs
from evjax.records import BACKGROUND, Segment

_EVIDENCE = 3  # Concepts.


class WindowScores(NamedTuple):
    """The scores of one video's windows."""

    spans: np.ndarray  # [windows, 2], in seconds from the start of the file.
    scores: np.ndarray  # [windows, names], from 0 to 1.
    is_empty: np.ndarray  # [windows] bool: no feature found anything there.


def timeline(windows: WindowScores, names: Sequence[str], overlap: bool, have_gaps: bool) -> tuple[Segment, ...]:
    """What happens when. Names may `overlap` in time, and may `have_gaps` in which none is likely."""
    spans, scores, is_empty = windows
    is_best, is_likely = np.arange(len(names)) == scores.argmax(1, keepdims=True), scores > 0.5
    active = (is_best & (is_likely | (not have_gaps))) | (is_likely & overlap)
    return tuple(segments(spans, scores * ~is_empty[:, None], active & ~is_empty[:, None], names))


def segments(spans: np.ndarray, scores: np.ndarray, active: np.ndarray, names: Sequence[str]) -> list[Segment]:
    """Merges each run of windows in which a name is active, in time order. Where none is, the label is `background`.

    Shapes: [windows, 2], [windows, names], [windows, names] bool.
    """
    edges = cell_edges(spans).tolist()
    tracks = [*zip(names, active.T, scores.T, strict=True), (BACKGROUND, ~active.any(1), 1 - scores.max(1))]
    return sorted(
        Segment(edges[first], edges[last], name, float(values[first:last].mean()))
        for name, is_on, values in tracks
        for first, last in runs(np.asarray(is_on))
    )


def evidence(spans: np.ndarray, scores: np.ndarray, profile: np.ndarray, names: Sequence[str]) -> list[Segment]:
    """The concepts that speak most for an event, each with the stretch around its peak.

    `profile` [concepts] is how much higher each scores in the event's training videos than in the others.
    """
    peaks = scores.max(0)
    support = peaks * profile
    found = []
    for concept in np.argsort(-support)[:_EVIDENCE]:
        if support[concept] > 0.25 * support.max() > 0:
            column = scores[:, concept, None]
            moment = spans[column.argmax()].mean()
            found_runs = segments(spans, column, column >= peaks[concept] / 2, [names[concept]])
            run = next(run for run in found_runs if run.end >= moment)
            found.append(run._replace(score=float(peaks[concept])))
    return found
