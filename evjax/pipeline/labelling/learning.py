"""One round of learning: from the pool and the answers to what the page offers and reports."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.methods import questions
from evjax.methods.text_ranking import Windows, rank_by_text
from evjax.pipeline.labelling.pile import ReadSoFar
from evjax.pipeline.stages.encodings import linear_outputs
from evjax.records import BACKGROUND

QUESTIONS = 9  # On offer at once: the card, and those that come next.
_FINDS_SHOWN = 12  # Of each event.
_LEADS = 200
_MOST_EXAMPLES = 16  # From one answer, so that an hour of background does not slow the learning.


class Card(NamedTuple):
    """A stretch of a file."""

    file: int
    start: float
    end: float  # Infinite for the whole of a file that has not been read.
    labels: tuple[str, ...] = ()
    score: float | None = None  # If it is set, the label is the model's guess.


class Answers(NamedTuple):
    events: Sequence[str]
    given: Sequence[Card]
    skipped: Collection[Card]
    focus: Card | str | None  # A moment or a sentence that the user wants more like.


class Outlook(NamedTuple):
    """What the page shows of the model."""

    questions: Sequence[Card] = ()
    finds: dict[str, list[Card]] = {}  # noqa: RUF012 By event, its surest moments that have no answer.
    counts: dict[str, int] = {}  # noqa: RUF012 Of all such moments.
    quality: dict[str, list[float]] = {}  # noqa: RUF012 The expected average precision, and the ends of its range.


def _covered(pool: questions.Pool, card: Card) -> np.ndarray:
    """The moments that lie mostly within a card or, if there are none, the one that overlaps it most."""
    rows = np.flatnonzero(pool.files == card.file)
    starts, ends = pool.spans[rows].T
    shares = (np.minimum(ends, card.end) - np.maximum(starts, card.start)) / (ends - starts)
    return rows[(shares > 0) & (shares >= min(0.5, shares.max(initial=0)))]


def _labels(read: ReadSoFar, answers: Answers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each moment is an example of each event, whether it is an example at all, and whether it is answered."""
    labels, is_answered = list(read.source_labels), np.zeros(len(read.pool.files), bool)
    # A later or a shorter answer is the more exact, where two overlap.
    for card in sorted(answers.given, key=lambda each: each.start - each.end):
        rows = _covered(read.pool, card)
        # An event's label on the whole of a long video says only that it is somewhere in it.
        if len(rows) == 1 or np.isfinite(card.end) or card.labels == (BACKGROUND,):
            is_answered[rows] = True
            for row in rows[:: len(rows) // _MOST_EXAMPLES + 1]:
                labels[row] = card.labels
    shown = np.array([[event in each for event in answers.events] for each in labels], bool)
    return shown.reshape(len(labels), -1), np.array(list(map(bool, labels))), is_answered


def _ranked_by_text(read: ReadSoFar, text: str) -> np.ndarray | None:
    """The moments that fit a text, best first; None if no feature reads text."""
    for channel, (weights,) in read.encoder.text_weights([text]).items():
        embeddings = np.array([each.mean(0) for each in read.channels[channel]])
        windows = Windows(read.pool.files, read.pool.files, read.pool.spans, embeddings)
        return np.array([moment.peak for moment in rank_by_text(windows, weights, _LEADS)])
    return None


class Learner:
    """Keeps what is costly to find again for as long as the pool stays the same."""

    def __init__(self, read: ReadSoFar, is_in_pile: np.ndarray, settings: Settings) -> None:
        """`is_in_pile` is [files] bool."""
        self.read, self._is_in_pile, self._settings = read, is_in_pile[read.pool.files], settings
        self._rankings: dict[str, np.ndarray | None] = {}
        self._fitted: tuple[object, questions.PoolFit | None] = None, None

    def __call__(self, answers: Answers) -> Outlook:
        pool, events = self.read.pool, answers.events
        shown, is_labelled, is_answered = _labels(self.read, answers)
        if self._fitted[0] != (taught := (events, answers.given)):
            names = self.read.encoder.text_weights(events) if events and self._settings.auto.names else {}
            name_scores = linear_outputs(self.read.channels, names) if names else None
            self._fitted = taught, questions.fit_pool(pool, shown, is_labelled, name_scores, self._settings)
        found, is_unanswered = self._fitted[1], self._is_in_pile & ~is_answered
        skipped = np.array([row for card in answers.skipped for row in _covered(pool, card)], int)
        is_open = is_unanswered & ~np.isin(np.arange(len(shown)), skipped)

        def card(first: int, last: int) -> Card:
            return Card(int(pool.files[first]), float(pool.spans[first, 0]), float(pool.spans[last, 1]))

        if (ranking := self._like(answers.focus)) is not None:
            asked = questions.in_turn(pool, [ranking[is_open[ranking]].tolist()], QUESTIONS)
        else:
            wanting = questions.lacks_examples(shown, pool.is_target)
            leads = [self._lead(events[event], found.scores[:, event] if found else None) for event in wanting]
            seen = np.append(np.flatnonzero(is_labelled & pool.is_target), skipped)
            asked = questions.next_questions(pool, found, leads, is_open, seen, QUESTIONS)
        if not found:
            return Outlook([card(row, row) for row in asked])
        finds: dict[str, list[Card]] = {event: [] for event in events}
        for event, first, last, score in questions.found_moments(pool, found, is_unanswered):
            finds[events[event]].append(card(first, last)._replace(labels=(events[event],), score=score))
        return Outlook(
            [card(row, row) for row in asked],
            {event: cards[:_FINDS_SHOWN] for event, cards in finds.items()},
            {event: len(cards) for event, cards in finds.items()},
            {event: row.tolist() for event, row in zip(events, found.quality, strict=True) if np.isfinite(row).all()},
        )

    def _ranking(self, text: str) -> np.ndarray | None:
        if text not in self._rankings:
            self._rankings[text] = _ranked_by_text(self.read, text)
        return self._rankings[text]

    def _lead(self, event: str, scores: np.ndarray | None) -> np.ndarray | None:
        """The moments that may show an event: by its examples once it has any, and until then by its name."""
        if scores is not None and scores.any():
            return np.argsort(-scores, kind="stable")[:_LEADS]
        return self._ranking(event) if self._settings.auto.names else None

    def _like(self, focus: Card | str | None) -> np.ndarray | None:
        if isinstance(focus, str):
            return self._ranking(focus)
        if focus is None or not len(rows := _covered(self.read.pool, focus)):
            return None
        ranking = np.argsort(self.read.pool.unlikeness(rows[:8]).mean(0), kind="stable")
        return ranking[~self.read.pool.are_near(ranking, rows)]
