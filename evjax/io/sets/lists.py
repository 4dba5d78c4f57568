"""Reads a list of clips: a CSV with a header, or bare lines of paths as `find` and MMAction2 write them."""

import csv
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evjax.errors import UserError, log, near_match
from evjax.io.paths import Locator, has_video_extension, normal_form, numbered_frames
from evjax.io.sets.ready import read_ready
from evjax.io.sets.tables import MAX_ROWS, Row, read_table
from evjax.io.sets.times import looks_like_times, parse_time
from evjax.records import Clip

_LABEL_SEPARATORS = re.compile(r"\s*[,;|]\s*")


class Listed(NamedTuple):
    """A clip as a list or a folder gives it."""

    clip: Clip
    exists: bool
    error: Callable[[str], UserError] = UserError  # Says where it was written.
    row: int = 0  # Of a list, as a spreadsheet counts.


def read_list(table: Path, labels: bool, locator: Locator, most: int, *, quiet: bool = False) -> Iterator[Listed]:
    """One entry for each row. In the list that `suggest` writes, rows that are still unlabelled are left out."""
    columns = ["group", "start", "end", "fps", "features", *["label", "predicted"] * labels]
    ready = functools.cache(functools.partial(_ready_clips, locator))
    first_rows: dict[str, Row] = {}
    unanswered = 0
    for row in read_table(table, ["path"], columns, most=most, bare_line=functools.partial(_bare_line, locator)):
        written, label = row.cells["path"], row.name("label") if labels else ""
        if labels and not label and row.cells["predicted"]:
            unanswered += 1
            continue
        first_rows.setdefault(label, row)
        if row.cells["features"].lower().endswith(".npz"):
            clip, exists = _ready_clip(row, ready(row.cells["features"])), True
        else:
            (path, exists), (start, end) = locator.locate(written), row.span()
            clip = Clip(written, path, start=start, end=end, fps=_frame_rate(row, path))
        group, place = normal_form(row.cells["group"]) or clip.group, row.place if clip.is_span else ""
        clip = replace(clip, labels=(label,) if label else (), group=group, place=place)
        yield Listed(clip, exists, row.error, row.number)
    if unanswered and not first_rows:
        raise UserError(f"{table}: its label column is still empty; fill in some of it, and save it")
    if unanswered and not quiet:
        log.warning("%s: left out %s rows whose label is not filled in yet", table, f"{unanswered:,}")
    for label, row in first_rows.items():
        if len(parts := _LABEL_SEPARATORS.split(label)) > 1 and all(part and part in first_rows for part in parts):
            raise row.error(f"the label {label!r} names several events; repeat the row for each of them")


def _bare_line(locator: Locator, line: str) -> dict[str, str] | None:
    """The path and the label on a line, if it holds no more than those. Paths may hold spaces and commas."""

    def is_video(written: str) -> bool:
        path, exists = locator.locate(written)
        return bool(written) and (exists or has_video_extension(written)) and path.name != "path"

    if is_video(line):
        return {"path": line}
    for delimiter in "\t,; ":
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        for split in range(len(cells), 0, -1) if delimiter == " " else [1]:
            path, rest = " ".join(cells[:split]), list(filter(None, cells[split:]))
            if not is_video(path):
                continue
            if len(rest) == 2 and rest[0] == str(len(numbered_frames(locator.locate(path)[0])) or None):
                rest = rest[1:]  # MMAction2 gives the number of frames before the label.
            is_number = len(rest) == 1 and rest[0].isdigit()
            if not is_number and (any(map(looks_like_times, rest)) or (len(rest) > 1 and delimiter != " ")):
                return None
            return {"path": path, "label": " ".join(rest)}
    return None


def _frame_rate(row: Row, path: Path) -> float | None:
    """A video file has a clock of its own, so the column counts only for a folder of frames."""
    if not (text := row.cells["fps"]) or not path.is_dir():
        return None
    if ":" in text or not (rate := parse_time(text)):
        raise row.error(f"fps {text!r} is not a number above 0")
    return rate


def _ready_clips(locator: Locator, written: str) -> dict[str, Clip]:
    path, exists = locator.locate(written)
    if not exists:
        raise UserError(f"{written}: {locator.not_found(written)}")
    clips = list(read_ready(path, written, labels=False, most=MAX_ROWS).clips)
    # A spreadsheet takes the zeros off the front of an id such as 007.
    numbers = {clip.name.lstrip("0") or "0": clip for clip in clips if clip.name.isdigit()}
    is_unambiguous = len(numbers) == sum(clip.name.isdigit() for clip in clips)
    return (numbers if is_unambiguous else {}) | {normal_form(clip.name): clip for clip in clips}


def _ready_clip(row: Row, clips: dict[str, Clip]) -> Clip:
    if (clip := clips.get(normal_form(written := row.cells["path"]))) is None:
        raise row.error(f"{row.cells['features']} has no id {written!r}{near_match(written, clips)}")
    start, end = row.span()
    if (start or end) and not clip.feature_rate:
        raise row.error(f"{row.cells['features']} has no time axis, so its rows can have no span")
    return replace(clip, start=start, end=end)
