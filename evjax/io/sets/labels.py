"""Gives each event one spelling."""

import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Sequence

from evjax.errors import UserError
from evjax.records import BACKGROUND, Clip, VideoSet


def speller(known: Sequence[str] = ()) -> Callable[[str], str]:
    """Respells names that differ only in case or spacing as in `known`, or else as they first appear."""
    spellings = {_essence(label): label for label in reversed([BACKGROUND, *known])}
    return lambda label: spellings.setdefault(_essence(label), " ".join(unicodedata.normalize("NFC", label).split()))


def unify_labels(sets: Sequence[VideoSet], known: Sequence[str] = ()) -> list[VideoSet]:
    """Gives the sets' labels one spelling; see `speller`."""
    spell = speller(known)

    @functools.cache
    def respell(labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(spell, labels))))

    def unify(clip: Clip, set_name: str) -> Clip:
        labels = respell(clip.labels)
        if len(labels) > 1 and BACKGROUND in labels:
            event = next(label for label in labels if label != BACKGROUND)
            raise UserError(f"{set_name}: {clip.name} is labelled both {event!r} and {BACKGROUND!r}, meaning no event")
        return clip if labels == clip.labels else dataclasses.replace(clip, labels=labels)

    return [
        dataclasses.replace(
            each, clips=tuple(unify(clip, each.name) for clip in each.clips), empty_folders=respell(each.empty_folders)
        )
        for each in sets
    ]


def _essence(label: str) -> str:
    return "".join(unicodedata.normalize("NFKC", label).casefold().split())
