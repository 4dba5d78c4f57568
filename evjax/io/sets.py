"""Reads a set of videos from one video, a folder, a CSV list or an .npz of ready features."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evjax.errors import UserError
from evjax.io.labels import unify_labels
from evjax.io.paths import VIDEO_EXTENSIONS, Locator, find_videos, sub_folders
from evjax.io.ready import read_ready
from evjax.io.tables import read_table
from evjax.records import Clip, VideoSet

__all__ = ["MAX_CLIPS", "read_joined", "read_set", "unify_labels"]

MAX_CLIPS = 1_000_000

_LIST_EXTENSIONS = (".csv", ".tsv", ".txt")
_WORKBOOK_EXTENSIONS = (".xlsx", ".xls", ".ods", ".numbers")


class _Entry(NamedTuple):
    clip: Clip
    exists: bool
    error: Callable[[str], UserError] = UserError  # Says where the entry was written.


def read_set(location: str | Path, *, labels: bool = True, must_exist: bool = True) -> VideoSet:
    """Lists the clips of a set, without opening any video.

    Args:
        location: A video; a folder, whose first-level sub-folders name the events; or a CSV with `path` and
            optional `label`, `group`, `start` and `end`. Rows of one path and span make one clip. Or an .npz.
        labels: False leaves every clip unlabelled, and never reads a label.
        must_exist: False keeps missing videos in the set, for the caller to report one by one.
    """
    name, path = str(location), Path(location)
    if not name:
        raise UserError("the path of a set is empty")
    locator = Locator(Path())
    found, exists = locator.locate(name)
    extension = path.suffix.lower()
    if not exists and (must_exist or extension not in VIDEO_EXTENSIONS):
        raise UserError(f"{name}: {locator.not_found(name, 'file or folder')}")

    if exists and found.is_dir():
        entries = _folder_entries(name, found, labels, locator)
    elif extension == ".npz":
        ready = read_ready(found, name, labels=labels, most=MAX_CLIPS)
        return unify_labels([ready])[0] if labels else ready
    elif extension in _WORKBOOK_EXTENSIONS:
        raise UserError(f'{name}: a workbook cannot be read; save it as "CSV UTF-8"')
    elif extension in _LIST_EXTENSIONS:
        locator = Locator(found.parent)
        entries = _list_entries(path if path.exists() else found, labels, locator)
    else:
        return VideoSet(name, (Clip(name, found),))

    clips, missing = _merge(name, entries)
    if not clips:
        raise UserError(f"{name}: it holds no videos")
    if missing and must_exist:
        first, others = missing[0], len(missing) - 1
        more = f"; {others:,} more {'is' if others == 1 else 'are'} missing" if others else ""
        raise first.error(f"{first.clip.name}: {locator.not_found(first.clip.name)}{more}")
    named = {label for clip in clips for label in clip.labels}
    empty = [folder for folder in sub_folders(found) if folder not in named] if labels and found.is_dir() else []
    return unify_labels([VideoSet(name, clips, tuple(empty))])[0]


def read_joined(locations: str | Path | Sequence[str | Path], *, labels: bool = True) -> VideoSet:
    """One set, or several sets of videos as one."""
    listed = [locations] if isinstance(locations, str | os.PathLike) else locations
    if not (sets := [read_set(location, labels=labels) for location in listed]):
        raise UserError("the list of sets is empty")
    if len(sets) == 1:
        return sets[0]
    if ready := next((each for each in sets if each.clips[0].features), None):
        raise UserError(f"{ready.name}: ready features cannot be joined with another set; save them in one file")
    parts = tuple(each.name for each in sets)
    clips, _ = _merge(name := " + ".join(parts), (_Entry(clip, True) for each in sets for clip in each.clips))
    empty = tuple(folder for each in sets for folder in each.empty_folders)
    return unify_labels([VideoSet(name, clips, empty, parts=parts)])[0]


def _folder_entries(name: str, folder: Path, labels: bool, locator: Locator) -> Iterator[_Entry]:
    prefix = name.rstrip("/" + os.sep)
    for parts in find_videos(folder):
        written = "/".join((prefix, *parts))
        path, exists = locator.locate(written)
        yield _Entry(Clip(written, path, parts[:1] if labels and len(parts) > 1 else ()), exists)


def _list_entries(table: Path, labels: bool, locator: Locator) -> Iterator[_Entry]:
    for row in read_table(table, ["path"], ["group", "start", "end", *(["label"] if labels else [])]):
        written, label = row.cells["path"], row.cells.get("label")
        path, exists = locator.locate(written)
        yield _Entry(Clip(written, path, (label,) if label else (), row.cells["group"], *row.span()), exists, row.error)


def _merge(name: str, entries: Iterator[_Entry]) -> tuple[tuple[Clip, ...], list[_Entry]]:
    """One clip for each path and span, at its first position; and the first entry of each missing file."""
    clips: dict[tuple[str, float, float | None], Clip] = {}
    missing: dict[Path, _Entry] = {}
    for entry in entries:
        clip = entry.clip
        key = (str(clip.path), clip.start, clip.end)
        if (first := clips.setdefault(key, clip)) is not clip:
            if first.group and clip.group and first.group != clip.group:
                raise entry.error(f"{clip.name} is in group {clip.group!r} here, but in {first.group!r} above")
            labels = tuple(dict.fromkeys(first.labels + clip.labels))
            clips[key] = dataclasses.replace(first, labels=labels, group=first.group or clip.group)
        if not entry.exists:
            missing.setdefault(clip.path, entry)
        if len(clips) > MAX_CLIPS:
            raise UserError(f"{name}: it holds more than the limit of {MAX_CLIPS:,} videos; split it")
    return tuple(clips.values()), list(missing.values())
