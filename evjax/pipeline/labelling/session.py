"""The state of labelling. The pile is read in one thread and the model relearned in another, so answers never wait."""

import contextlib
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import NothingFound, UserError, log
from evjax.features.choosing import video_features, without_motion
from evjax.features.networks.network import GIVE_WAY
from evjax.io.sets.editing import Change, LabelList, Span, span_of
from evjax.io.sets.labels import speller
from evjax.io.sets.tables import NOT_A_NAME
from evjax.io.sets.times import check_span
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.labelling.learning import Answers, Card, Learner, Outlook
from evjax.pipeline.labelling.pile import Files, PileReader, ReadSoFar
from evjax.pipeline.stages.opening import events_of
from evjax.records import BACKGROUND, Clip, VideoSet

_MOST_EVENTS, _LONGEST_TEXT = 100, 300
_MOST_UNDONE, _MOST_LISTED = 200, 500
_ROUNDING = 0.011  # Seconds. Times are written to a hundredth.


class Session:
    """Its methods may be called from any thread. One that cannot do as it is asked raises `UserError`."""

    def __init__(
        self, pile: VideoSet, source: Sequence[Clip], labels: LabelList, settings: Settings, runtime: Runtime
    ) -> None:
        self.files, self.labels = Files(), labels
        self._name, self._settings = pile.name, settings
        self._lock = threading.Condition()
        self._undoable: deque[Change | Sequence[Card]] = deque(maxlen=_MOST_UNDONE)
        self._skipped: dict[Card, None] = {}
        self._focus: Card | str | None = None
        self._read: ReadSoFar | None = None
        self._outlook, self._changes, self._learned_from = Outlook(), 0, 0
        self._heard: set[Card] = set()  # The answers and skips that the outlook knows of.
        self._is_reading, self._is_closed = True, False
        self.failure: BaseException | None = None
        # An event that has no answer yet is in no row of the list, so the names are kept apart too.
        self._names = runtime.cache.entry("labelling", str(labels.path.resolve()))
        kept = (self._names.load() or {}).get("events", np.array([])).tolist()
        self._events: list[str] = list(dict.fromkeys([*kept, *events_of(source)]))
        self._reader = PileReader(pile.clips, labels.clips(), source, self.files, runtime)
        self._reload()

    @contextlib.contextmanager
    def running(self, on_failure: Callable[[], None]) -> Iterator[None]:
        """Reads and learns for as long as the block lasts."""

        def guarded(work: Callable[[], None]) -> None:
            try:
                work()
            except Exception as error:
                if not self._is_closed:  # Reading that is cut off may end with nothing read.
                    self.failure = error
                    on_failure()

        threads = [threading.Thread(target=guarded, args=[each], daemon=True) for each in (self._fill, self._learn)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            with self._changing():
                self._is_closed = True
        for thread in threads:
            thread.join()

    def add_event(self, name: str) -> None:
        with self._changing():
            event = speller(self._events)(_checked_text(name))
            if event == BACKGROUND or NOT_A_NAME.fullmatch(event):
                raise UserError(f"{event!r} cannot be the name of an event")
            if len(self._events) >= _MOST_EVENTS:
                raise UserError(f"the page takes at most {_MOST_EVENTS} events")
            self._events = list(dict.fromkeys([*self._events, event]))
            self._names.store({"events": np.array(self._events)})

    def remove_event(self, event: str) -> None:
        with self._changing():
            if event in events_of(self._answers):
                raise UserError(f"{event!r} has answers; change or remove those first")
            self._events = [each for each in self._events if each != event]
            self._names.store({"events": np.array(self._events)})

    def answer(self, card: Card, label: str, replaced: Card | None = None) -> None:
        """Labels a stretch of a file, perhaps in place of an earlier answer. It is on disk when this returns."""
        with self._changing():
            if label not in (*self._events, BACKGROUND):
                raise UserError(f"there is no event {label!r}")
            earlier = [] if replaced is None else [self._answered(replaced)]
            clip = self.files.files[card.file].clip
            start, end = earlier[0][1:] if card == replaced else self._written_span(card)
            self._undoable.append(self.labels.put(replace(clip, start=start, end=end, labels=(label,)), earlier))
            self._reload()

    def remove_answer(self, card: Card) -> None:
        with self._changing():
            self._undoable.append(self.labels.put(None, [self._answered(card)]))
            self._reload()

    def skip(self, cards: Sequence[Card]) -> None:
        with self._changing():
            self._skipped |= dict.fromkeys(cards)
            self._undoable.append(cards)

    def undo(self) -> Card | None:
        """Takes back the last answer or skip, and returns the card that it was about."""
        with self._changing():
            if not self._undoable:
                raise UserError("there is nothing to undo")
            if not isinstance(last := self._undoable.pop(), Change):
                self._skipped = {card: None for card in self._skipped if card not in last}
                return last[0]
            before = self._given()
            self.labels.revert(last)
            self._reload()
            restored = [card for card in self._given() if card not in before]
            taken_back = [card._replace(labels=()) for card in before if card not in self._given()]
            return next(iter(restored + taken_back), None)

    def focus_on(self, focus: Card | str | None) -> None:
        """Offers the moments that are most like a card or a sentence. With None, goes back to asking."""
        with self._changing():
            if isinstance(focus, str) and not self._reads_text:
                raise UserError("to search by words, start again with --config best")
            self._focus = _checked_text(focus) if isinstance(focus, str) else focus
            self._outlook = self._outlook._replace(questions=())

    def state(self) -> dict[str, Any]:
        """All that the page shows, as JSON values."""
        with self._lock:
            outlook, given = self._outlook, self._given()

            unheard = {*given, *self._skipped} - self._heard

            def unanswered(cards: Sequence[Card]) -> list[dict[str, Any]]:
                """The model may not have caught up with the last answers."""
                return [self.as_json(each) for each in cards if not any(_settles(other, each) for other in unheard)]

            events = [
                {
                    "name": event,
                    "answers": sum(event in card.labels for card in given),
                    "quality": outlook.quality.get(event),
                    "found": outlook.counts.get(event, 0),
                    "finds": unanswered(outlook.finds.get(event, ())),
                }
                for event in self._events
            ]
            return {
                "version": self._changes,
                "events": events,
                "questions": unanswered(outlook.questions),
                "answers": list(map(self.as_json, given[::-1][:_MOST_LISTED])),
                "answer_count": len(given),
                "focus": self._focus if isinstance(self._focus, str) else self._focus and self.as_json(self._focus),
                "can_undo": bool(self._undoable),
                "reads_text": self._reads_text,
                "is_learning": self._learned_from != self._changes,
                "is_reading": self._is_reading,
                "moments": len(self._read.pool.files) if self._read else 0,
                "seconds": self._read.seconds if self._read else 0,
                "is_sample": bool(self._read and self._read.is_sample),
                "unreadable": self._reader.problems.lines[:_MOST_LISTED],
            }

    def as_json(self, card: Card) -> dict[str, Any]:
        footage = self.files.files[card.file]
        is_playable = footage.is_in_pile and bool(footage.content)
        known = {"name": footage.clip.name, "length": footage.end if is_playable else None}
        return card._asdict() | {"end": card.end if math.isfinite(card.end) else None} | known

    @property
    def _reads_text(self) -> bool:
        return any(feature.reads_text for feature in video_features(self._settings))

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            self._changes += 1
            self._lock.notify_all()

    def _reload(self) -> None:
        spell = speller(self._events)
        self._answers = [replace(clip, labels=tuple(map(spell, clip.labels))) for clip in self.labels.clips()]
        self._events = list(dict.fromkeys([*self._events, *events_of(self._answers)]))

    def _given(self) -> list[Card]:
        return [Card(self.files.number(clip), clip.start, clip.end or math.inf, clip.labels) for clip in self._answers]

    def _answered(self, card: Card) -> Span:
        for clip, given in zip(self._answers, self._given(), strict=True):
            if given[:3] == card[:3]:
                return span_of(clip)
        raise UserError(f"{self.labels.path}: that answer is no longer in it")

    def _written_span(self, card: Card) -> tuple[float, float | None]:
        """A short clip that is taken whole gets no span, as it would not in a list written by hand."""
        footage = self.files.files[card.file]
        if not (footage.is_in_pile and footage.content):
            raise UserError(f"{footage.clip.name}: it is not among the videos that have been read")
        start, end = round(card.start, 2), round(min(card.end, footage.end), 2)
        if start == 0 and end > footage.end - _ROUNDING:
            return 0.0, None
        check_span(footage.clip.name, start, end)
        return start, end

    def _fill(self) -> None:
        def take_in(settings: Settings) -> None:
            for read in self._reader.read(settings, self._name, lambda: not self._is_closed):
                with self._changing():
                    self._read = read

        def give_way() -> None:
            """A network fills JAX's queue, and relearning would wait behind it for many seconds."""
            with self._lock:
                self._lock.wait_for(lambda: not self._must_learn() or self._is_closed or self.failure, timeout=30)

        GIVE_WAY.set(give_way)
        try:
            take_in(self._settings)
        except NothingFound as error:
            if self._is_closed:
                return
            take_in(without_motion(self._settings, error))
            log.warning("%s: nothing moves in these videos, so the model learns from how they look", self._name)
        with self._changing():
            self._is_reading = False

    def _must_learn(self) -> bool:
        return self._read is not None and self._learned_from != self._changes

    def _learn(self) -> None:
        learner = None
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._is_closed or self._must_learn())
                if self._is_closed:
                    return
                read, changes = self._read, self._changes
                answers = Answers(self._events, self._given(), list(self._skipped), self._focus)
            if read and not (learner and learner.read is read):
                learner = Learner(read, np.array([each.is_in_pile for each in self.files.files]), self._settings)
            assert learner
            outlook = learner(answers)
            with self._lock:
                is_wanted = answers.focus == self._focus
                self._outlook, self._learned_from = outlook if is_wanted else outlook._replace(questions=()), changes
                self._heard = {*answers.given, *answers.skipped}
                self._lock.notify_all()


def _settles(answer: Card, card: Card) -> bool:
    """Whether an answer or a skip is about this card, though its edges may have been moved."""
    return answer.file == card.file and min(answer.end, card.end) - max(answer.start, card.start) > _ROUNDING


def _checked_text(text: str) -> str:
    words = " ".join(text.split())
    if not words or not words.isprintable() or len(words) > _LONGEST_TEXT:
        raise UserError(f"write from 1 to {_LONGEST_TEXT} printable characters")
    return words
