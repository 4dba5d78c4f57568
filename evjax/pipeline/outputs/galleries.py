"""Chooses the videos that a report shows, and gives them previews."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.outputs.previews import filmstrips, highlight, ranked_moments, shot_around
from evjax.records import BACKGROUND, Model, Prediction
from evjax.report.pages import render
from evjax.report.views import Card, Moment, Shelf, Timeline

_CARDS, _ROW = 600, 6  # About the most on a page, which keeps it near 13 MB; and the most in a row.
_SPARE_PREVIEWS = 60  # For moments, on a page that is full of cards.
_TIMELINES, _MOST_MOMENTS = 3, 12  # The most on a shelf, and the most previews under one of them.
_MOST_NAMED = 200  # Unreadable videos.


def _row_length(events: int, rows: int) -> int:
    return int(np.clip(_CARDS // (events * rows), 1, _ROW))


def filmed_timelines(predictions: Sequence[Prediction], previews: int, runtime: Runtime) -> list[Timeline]:
    """The timelines of these videos, which share at most so many previews among their surest moments."""
    each_has = min(previews // max(len(predictions), 1), _MOST_MOMENTS)
    ranked = list(map(ranked_moments, predictions))
    shots = [
        {moment: shot_around(prediction, moment.start, moment.end) for moment in sorted(moments[:each_has])}
        for prediction, moments in zip(predictions, ranked, strict=True)
    ]
    films = filmstrips([shot for chosen in shots for shot in chosen.values()], runtime)
    return [
        Timeline(prediction, [Moment(each, films.get(shot)) for each, shot in chosen.items()], len(moments[each_has:]))
        for prediction, moments, chosen in zip(predictions, ranked, shots, strict=True)
    ]


def _with_films(shelves: Sequence[Shelf], model: Model, runtime: Runtime) -> list[Shelf]:
    """Gives the cards their previews, and each shelf the timelines of its first videos."""
    shots = [highlight(card.prediction, each.event) for each in shelves for row in each.rows.values() for card in row]
    films = filmstrips(shots, runtime)

    def timed(shelf: Shelf) -> list[Prediction]:
        # A clip that is scored as one window has no more to show than its card does.
        first_row = (card.prediction for card in next(iter(shelf.rows.values())) if card.prediction.timeline)
        return [each for each in first_row if not model.windowing or model.windowing.is_long(each.duration)][
            :_TIMELINES
        ]

    previews = max(_CARDS - len(shots), _SPARE_PREVIEWS)
    timelines = iter(filmed_timelines([each for shelf in shelves for each in timed(shelf)], previews, runtime))

    def filmed(shelf: Shelf) -> Shelf:
        rows = {
            name: [card._replace(film=films.get(highlight(card.prediction, shelf.event))) for card in row]
            for name, row in shelf.rows.items()
            if row
        }
        return shelf._replace(rows=rows, timelines=[next(timelines) for _ in timed(shelf)])

    return list(map(filmed, shelves))


def labelled_shelves(
    predictions: Sequence[Prediction], events: Sequence[str], model: Model, runtime: Runtime
) -> list[Shelf]:
    """For each of these events, its top-ranked videos and its worst mistakes of both kinds."""
    scores, length = np.array([each.scores for each in predictions]), _row_length(len(events), rows=3)

    def shelf(event: str) -> Shelf:
        column = scores[:, predictions[0].events.index(event)]
        order = np.argsort(-column, kind="stable")
        shown = np.array([event in each.clip.labels for each in predictions])[order]
        named = np.array([each.label == event for each in predictions])[order]
        outranks_some = column[order] > column[order][shown][-1]
        is_wrong = np.array([each.label not in each.clip.labels for each in predictions])[order]
        rows = {
            "Top-ranked": order,
            "Worst false alarms": order[~shown & (named | outranks_some)],
            "Worst misses": order[shown & is_wrong][::-1],
        }
        cards = {name: [Card(predictions[row], column[row]) for row in found[:length]] for name, found in rows.items()}
        return Shelf(event, int(shown.sum()), cards)

    return _with_films(list(map(shelf, events)), model, runtime)


class PredictionReport:
    """Keeps the surest and the least sure videos of each label, out of a stream of any length."""

    def __init__(self, model: Model) -> None:
        self._model, self._length = model, _row_length(len(model.events), rows=2)
        self._counts, self._unreadable = Counter[str](), list[str]()
        self._heaps: dict[tuple[str, int], list[tuple[float, int, Card]]] = defaultdict(list)

    def add(self, prediction: Prediction) -> None:
        self._counts[prediction.label] += 1
        if prediction.unreadable:
            self._unreadable += [prediction.unreadable][: _MOST_NAMED - len(self._unreadable)]
            return
        card = Card(prediction, float(prediction.scores.max()))
        sureness = -card.score if prediction.label == BACKGROUND else card.score
        for sign in (1, -1):
            heap = self._heaps[prediction.label, sign]
            push = heapq.heappush if len(heap) < self._length else heapq.heappushpop
            push(heap, (sign * sureness, -self._counts[prediction.label], card))

    def page(self, set_names: Sequence[str], runtime: Runtime) -> bytes:
        def shelf(label: str) -> Shelf:
            surest, least = ([card for *_, card in sorted(self._heaps[label, sign], reverse=True)] for sign in (1, -1))
            count = self._counts[label]
            return Shelf(label, count, {"Surest": surest, "Least sure": least[: count - len(surest)]})

        shelves = [shelf(label) for label in (*self._model.events, BACKGROUND) if self._counts[label]]
        return render(
            "predictions",
            model=self._model,
            set_names=set_names,
            shelves=_with_films(shelves, self._model, runtime),
            total=self._counts.total(),
            unread=self._counts[""],
            unreadable=self._unreadable,
        )
