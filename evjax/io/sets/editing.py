"""Changes single rows of a user's list of labels, and leaves the rest of the file as it was written."""

import codecs
import contextlib
import csv
import io
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evjax.errors import UserError
from evjax.io.paths import Locator
from evjax.io.sets.lists import Listed, read_list
from evjax.io.sets.tables import MAX_ROWS, columns_named, find_header, rows_bytes, unguard
from evjax.io.storage.atomic import check_writable, write_files
from evjax.records import Clip

_COLUMNS = ("path", "label", "start", "end", "group", "fps")
_NEW_LIST = "path,label,start,end\n"

Span = tuple[Path, float, float | None]  # A file, a start and an end. The rows of one span make one clip.


def span_of(clip: Clip) -> Span:
    return clip.path, clip.start, clip.end


class Change(NamedTuple):
    """The bytes of a list on both sides of an edit."""

    before: bytes
    after: bytes


class LabelList:
    """A list on disk. Each edit starts from what the file holds now, so it may be edited by hand meanwhile."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise UserError(f"{path}: a list of labels needs a name that ends in .csv")
        check_writable(path)
        self.path = path
        _Table(self._content(), path)
        for row in self._rows():  # Training would refuse these, and that is better known before any answer.
            if not (row.exists and row.clip.labels):
                cause = "it has no label; fill that in, or remove the row" if row.exists else "no such video"
                raise row.error(f"{row.clip.name}: {cause}")

    def clips(self) -> list[Clip]:
        """One for each labelled span, in the order of their first rows."""
        clips: dict[Span, Clip] = {}
        for clip in (each.clip for each in self._rows() if each.clip.labels):
            first = clips.setdefault(span_of(clip), clip)
            clips[span_of(clip)] = replace(first, labels=tuple(dict.fromkeys(first.labels + clip.labels)))
        return list(clips.values())

    def put(self, clip: Clip | None, replaced: Collection[Span] = ()) -> Change:
        """Takes out the rows of these spans and of the clip's own. The clip, if any, gets the first one's place."""
        before, spans = self._content(), {*replaced, *([span_of(clip)] if clip else ())}
        table, rows = _Table(before, self.path), [each.row for each in self._rows() if span_of(each.clip) in spans]
        if clip:
            cells = {"label": clip.labels[0], "start": clip.start if clip.is_span else None, "end": clip.end}
            if not rows:
                cells |= {"path": self._written(clip.path), "group": clip.group, "fps": clip.fps}
            table.set_cells(rows.pop(0) if rows else table.add_row(), cells)
        for row in rows:
            table.clear(row)
        write_files({self.path: (after := table.as_bytes())})
        return Change(before, after)

    def revert(self, change: Change) -> None:
        if self._content() != change.after:
            raise UserError(f"{self.path}: it has been edited since that answer; change the answer in the list below")
        write_files({self.path: change.before or _NEW_LIST.encode()})

    def _content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise UserError(f"{self.path}: cannot be read ({error.strerror})") from None

    def _rows(self) -> list[Listed]:
        if not self._content().removeprefix(codecs.BOM_UTF8).strip():
            return []
        return list(read_list(self.path, True, Locator(self.path.absolute().parent), MAX_ROWS, quiet=True))

    def _written(self, video: Path) -> str:
        """Relative where the video is below the list's folder, so that the two can move together."""
        with contextlib.suppress(ValueError):
            relative = video.relative_to(self.path.absolute().parent).as_posix()
            if Locator(self.path.absolute().parent).locate(relative) == (video, True):
                return relative
        return str(video)


class _Table:
    """The text of each row of a list, which is numbered from 1 as `read_table` does."""

    def __init__(self, content: bytes, path: Path) -> None:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeError:
            raise UserError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from None
        self._has_mark, self._was_ascii = content.startswith(codecs.BOM_UTF8), content.isascii()
        text = text if text.strip() else _NEW_LIST
        self._ending = "\r\n" if "\r\n" in text else "\n"
        if not (found := find_header(io.StringIO(text, newline=None).read(), ["path"], _COLUMNS)):
            raise UserError(f"{path}: it needs a header row, such as {_NEW_LIST.strip()}, for answers to be added")
        self._delimiter, self._top, self._header = found
        if len(self._header) == 1 and "," not in text:  # A lone column has no delimiter to keep.
            self._delimiter = ","
        lines = io.StringIO(text if text.endswith(("\n", "\r")) else text + self._ending, newline="").readlines()
        reader, self._rows, taken = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True), [], 0
        with contextlib.suppress(csv.Error):  # Reading the list's clips says what is wrong, before any edit.
            for _ in reader:
                self._rows.append("".join(lines[taken : reader.line_num]))
                taken = reader.line_num

    def add_row(self) -> int:
        self._rows.append(self._ending)
        return len(self._rows)

    def clear(self, row: int) -> None:
        self._rows[row - 1] = ""

    def set_cells(self, row: int, values: Mapping[str, object]) -> None:
        """A value that needs a column which the list lacks gets one at the end."""
        (cells,) = csv.reader([self._rows[row - 1]], delimiter=self._delimiter, skipinitialspace=True)
        changed: dict[int, object] = dict(enumerate(map(unguard, cells)))
        for name, value in ({"duration": None} | dict(values)).items():  # An end takes the place of any duration.
            if not columns_named(name, self._header) and value not in (None, ""):
                self._header.append(name)
                header = self._rows[self._top - 1].rstrip("\r\n")
                self._rows[self._top - 1] = f"{header}{self._delimiter}{name}{self._ending}"
            changed |= dict.fromkeys(columns_named(name, self._header), value)
        written = rows_bytes([map(changed.get, range(len(self._header)))], self._delimiter, self._ending)
        try:
            self._rows[row - 1] = written.decode()
        except UnicodeError:
            raise UserError(
                f"{values.get('path')!r}: a list cannot hold this name, which is not UTF-8; rename it"
            ) from None

    def as_bytes(self) -> bytes:
        text = "".join(self._rows)
        # Excel reads a list as UTF-8 only if it begins with this mark.
        return text.encode("utf-8-sig" if self._has_mark or (self._was_ascii and not text.isascii()) else "utf-8")
