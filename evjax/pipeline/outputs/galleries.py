"""Chooses the videos that a report shows, and gives them previews."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.outputs.previews import filmstrips, highlight
from evjax.records import BACKGROUND, Model, Prediction
from evjax.report.pages import render
from evjax.report.views import Card, Shelf

_CARDS, _ROW = 600, 6  # About the most on a page, which keeps it near 13 MB; and the most in a row.
_MOST_NAMED = 200  # Unreadable videos.


def _row_length(events: int, rows: int) -> int:
    return int(np.clip(_CARDS // (events * rows), 1, _ROW))


def _with_films(shelves: Sequence[Shelf], runtime: Runtime) -> list[Shelf]:
    cards = [card for shelf in shelves for row in shelf.rows.values() for card in row]
    films = filmstrips([highlight(card.prediction) for card in cards], runtime)

    def filmed(row: Sequence[Card]) -> list[Card]:
        return [card._replace(film=films.get(highlight(card.prediction))) for card in row]

    return [each._replace(rows={name: filmed(row) for name, row in each.rows.items() if row}) for each in shelves]


def labelled_shelves(predictions: Sequence[Prediction], events: Sequence[str], runtime: Runtime) -> list[Shelf]:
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

    return _with_films(list(map(shelf, events)), runtime)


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
            shelves=_with_films(shelves, runtime),
            total=self._counts.total(),
            unread=self._counts[""],
            unreadable=self._unreadable,
        )
