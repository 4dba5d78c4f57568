"""Reads a set of videos from one video, a folder, a list or an .npz of ready features."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evjax.errors import UserError, and_more, log
from evjax.io.paths import FRAME_RATE, Locator, has_video_extension
from evjax.io.sets.folders import FolderContents, check_names_events, walk
from evjax.io.sets.labels import unify_labels
from evjax.io.sets.lists import Listed, read_list
from evjax.io.sets.ready import read_ready
from evjax.records import Clip, VideoSet

MAX_CLIPS = 1_000_000
_LIST_EXTENSIONS = (".csv", ".tsv", ".txt", ".lst", ".list")
_WORKBOOK_EXTENSIONS = (".xlsx", ".xls", ".ods", ".numbers")


def read_set(location: str | Path, *, labels: bool = True, must_exist: bool = True, most: int = MAX_CLIPS) -> VideoSet:
    """Lists the clips of a set, without opening any video.

    Args:
        location: A video; a folder, whose first-level sub-folders name the events; or a CSV with `path` and
            optional `label`, `group`, `start` and `end`. Rows of one path and span make one clip. Or an .npz.
        labels: False leaves every clip unlabelled, and never reads a label.
        must_exist: False keeps missing videos in the set, for the caller to report one by one.
        most: A set of more videos or rows is refused, before they are read.
    """
    name, path = str(location), Path(location)
    if not name:
        raise UserError("the path of a set is empty")
    locator = Locator(Path())
    found, exists = locator.locate(name)
    extension, sub_folders = path.suffix.lower(), []
    if not exists and (must_exist or not has_video_extension(name)):
        raise UserError(f"{name}: {locator.not_found(name, 'file or folder')}")
    if exists and found.is_dir():
        contents = _checked_contents(name, found, labels, most)
        entries, sub_folders = _folder_entries(name, contents, labels, locator), contents.sub_folders
    elif extension == ".npz":
        ready = read_ready(found, name, labels=labels, most=most)
        return unify_labels([ready])[0] if labels else ready
    elif extension in _WORKBOOK_EXTENSIONS:
        raise UserError(f'{name}: a workbook cannot be read; save it as "CSV UTF-8"')
    elif extension in _LIST_EXTENSIONS:
        locator = Locator(found.parent)
        entries = read_list(path if path.exists() else found, labels, locator, most)
    else:
        return VideoSet(name, (Clip(name, found),))
    clips, missing = _merge(entries)
    if not clips:
        raise UserError(f"{name}: it holds no videos")
    if missing and must_exist:
        first, others = missing[0], len(missing) - 1
        more = f"; {others:,} more {'is' if others == 1 else 'are'} missing" if others else ""
        raise first.error(f"{first.clip.name}: {locator.not_found(first.clip.name)}{more}")
    _state_frame_rate(name, clips)
    empty = sorted(set(sub_folders).difference(*(clip.labels for clip in clips))) if labels else []
    return unify_labels([VideoSet(name, clips, tuple(empty))])[0]


def read_joined(
    locations: str | Path | Sequence[str | Path], *, labels: bool = True, most: int = MAX_CLIPS
) -> VideoSet:
    """One set, or several as one. The options are those of `read_set`."""
    listed = [locations] if isinstance(locations, str | os.PathLike) else locations
    if not (sets := [read_set(location, labels=labels, most=most) for location in listed]):
        raise UserError("the list of sets is empty")
    if len(sets) == 1:
        return sets[0]
    for each in sets[1:]:
        if each.clips[0].feature_shapes != sets[0].clips[0].feature_shapes:
            raise UserError(f"{each.name}: it cannot be joined with {sets[0].name}, as their ready features differ")
    parts = tuple(each.name for each in sets)
    clips, _ = _merge(Listed(clip, True) for each in sets for clip in each.clips)
    empty = tuple(folder for each in sets for folder in each.empty_folders)
    concepts = next((each.concept_names for each in sets if each.concept_names), ())
    return unify_labels([VideoSet(" + ".join(parts), clips, empty, concepts, parts)])[0]


def _checked_contents(name: str, folder: Path, labels: bool, most: int) -> FolderContents:
    contents = walk(folder, most)
    if len(contents.videos) > most:
        raise UserError(f"{name}: it holds more than the limit of {most:,} videos; split or sample it")
    if labels:
        check_names_events(name, contents)
    if count := len(contents.passed_over):
        first = "/".join(min(contents.passed_over))
        passed = f"passed over {count:,} file{'s' * (count > 1)} with no video extension: {first}{and_more(count)}"
        if not contents.videos:
            raise UserError(f"{name}: it holds no videos; {passed}; name any videos among them in a list")
        log.warning("%s: %s; name any videos among them in a list", name, passed)
    return contents


def _folder_entries(name: str, contents: FolderContents, labels: bool, locator: Locator) -> Iterator[Listed]:
    prefix = name.rstrip("/" + os.sep)
    for parts, event in contents.videos.items():
        written = "/".join((prefix, *parts))
        path, exists = locator.locate(written)
        yield Listed(Clip(written, path, (event,) if labels and event else ()), exists)


def _state_frame_rate(name: str, clips: Sequence[Clip]) -> None:
    folders = [clip for clip in clips if not (clip.fps or has_video_extension(clip.name)) and clip.path.is_dir()]
    if folders:
        log.warning(
            "%s: reading the numbered pictures in %s%s at %g frames a second; a list's fps column sets another rate",
            *(name, folders[0].name, and_more(len(folders)), FRAME_RATE),
        )


def _merge(entries: Iterable[Listed]) -> tuple[tuple[Clip, ...], list[Listed]]:
    """One clip for each video and span, at its first position; and the first entry of each missing file."""
    clips: dict[tuple[object, ...], Clip] = {}
    missing: dict[Path, Listed] = {}
    for entry in entries:
        clip = entry.clip
        key = (str(clip.path), "" if clip.has_video else clip.name, clip.start, clip.end)
        if (first := clips.setdefault(key, clip)) is not clip:
            if first.group and clip.group and first.group != clip.group:
                raise entry.error(f"{clip.name} is in group {clip.group!r} here, but in {first.group!r} above")
            labels = tuple(dict.fromkeys(first.labels + clip.labels))
            clips[key] = dataclasses.replace(first, labels=labels, group=first.group or clip.group)
        if not entry.exists:
            missing.setdefault(clip.path, entry)
    return tuple(clips.values()), list(missing.values())
