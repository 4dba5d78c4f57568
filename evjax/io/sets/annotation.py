"""Reads which concepts occur in which videos and when, and the words that describe concepts and events."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from evjax.errors import UserError, near_match
from evjax.io.paths import Locator, normal_form
from evjax.io.sets.labels import speller
from evjax.io.sets.tables import Row, read_table, read_text
from evjax.io.sets.times import check_span
from evjax.records import BACKGROUND, Clip, Mention

_TYPO = 0.7  # The likeness of two names from which one is taken for a misspelling of the other.


def read_annotation(path: Path, clips: Sequence[Clip], known: Sequence[str] = ()) -> dict[Path | str, list[Mention]]:
    """The mentions of each video, under its `Clip.key`. Concepts are spelt as in `known`, or as they first appear."""
    keys, locator, spell = {clip.key for clip in clips}, Locator(path.parent), speller(known)
    ids = {normal_form(key): key for key in keys if isinstance(key, str)}
    mentions: dict[Path | str, list[Mention]] = {}
    for row in read_table(path, ["path", "concept"], ["start", "end"]):
        written = row.cells["path"]
        key = ids.get(normal_form(written)) or locator.locate(written)[0]
        if key not in keys:
            hint = near_match(written, (clip.name for clip in clips))
            raise row.error(f"{written} is not one of the labelled training videos{hint}")
        is_timed = any(row.cells[column] for column in ("start", "end", "duration"))
        mention = Mention(spell(row.name("concept")), *row.span(), is_timed, row.place)
        mentions.setdefault(key, []).append(mention)
    if not mentions:
        raise UserError(f"{path}: it names no concepts")
    return mentions


def check_within(mentions: Sequence[Mention], name: str, duration: float) -> None:
    for mention in mentions:
        check_span(mention.place, mention.start, mention.end, name, duration)


def read_phrases(path: Path) -> tuple[str, ...]:
    """One on each line."""
    phrases = tuple(dict.fromkeys(filter(None, map(speller(), read_text(path).splitlines()))))
    if len(phrases) < 2:
        raise UserError(f"{path}: write at least two phrases, one on each line")
    return phrases


def read_descriptions(path: Path, labelled: Sequence[str], has_unlabelled: bool) -> dict[str, str]:
    """The words for each event. One that is not among the `labelled` is new, and needs unlabelled videos."""
    spell, rows = speller(labelled), dict[str, Row]()
    for row in read_table(path, ["label", "description"]):
        event = spell(row.name("label"))
        if event == BACKGROUND:
            raise row.error(f"{BACKGROUND!r} means none of the events, and cannot be described")
        if event in rows:
            raise row.error(f"{event!r} is described twice")
        if not any(map(str.isalnum, row.cells["description"])):
            raise row.error("the description has no words")
        rows[event] = row
    if not rows:
        raise UserError(f"{path}: it describes no event")
    # A labelled event with a row of its own cannot be what another row meant.
    undescribed = {event.casefold(): event for event in labelled if event not in rows}
    for event, row in (each for each in rows.items() if each[0] not in labelled):
        if near := difflib.get_close_matches(event.casefold(), undescribed, n=1, cutoff=_TYPO):
            meant = undescribed[near[0]]
            raise row.error(f"{event!r} has no labelled video; did you mean {meant}? If not, describe {meant} too")
        if not has_unlabelled:
            raise row.error(f"{event!r} has no labelled video; add --unlabeled videos in which to look for it")
    return {event: row.cells["description"] for event, row in rows.items()}
