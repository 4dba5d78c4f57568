"""Reads which concepts occur in which videos and when, and the words that describe concepts and events."""

from collections.abc import Sequence
from pathlib import Path

from evjax.errors import UserError, near_match
from evjax.io.paths import Locator, normal_form
from evjax.io.sets.labels import speller
from evjax.io.sets.tables import read_table, read_text
from evjax.io.sets.times import check_span
from evjax.records import Clip, Mention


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


def read_descriptions(path: Path, events: Sequence[str]) -> dict[str, str]:
    spell, descriptions = speller(events), {}
    for row in read_table(path, ["label", "description"]):
        event = spell(row.cells["label"])
        if event not in events:
            raise row.error(f"{event!r} is not an event of the training sets{near_match(event, events)}")
        if event in descriptions:
            raise row.error(f"{event!r} is described twice")
        descriptions[event] = row.cells["description"]
    return descriptions
