"""Reads CSV lists as people and spreadsheets save them, and writes ones that are safe to open."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evjax.errors import UserError

_DELIMITERS = "\t,;"  # Tab first: it wins for a lone column, whose cells may then hold commas and semicolons.
_HEADER_WITHIN = 50  # Rows.
_END = "\0"  # Follows the last row, and goes missing if an unclosed quote swallows the rest of the file.

# What may follow a column's name: "labels", "start_time", "End (s)".
_HEADER_SUFFIX = r"(?:[ _-]?time)?[ _-]?[(\[]?(?:s|secs?|seconds)?[)\]]?"
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?"
_TIME = re.compile(rf"(?:(?:(\d+):)?(\d+):)?({_DECIMAL})\s*(?:s|secs?|seconds)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_THOUSANDS_AND_DECIMALS = re.compile(r"\d{1,3}([.,\s])\d{3}(?!\1)[.,]\d+")  # 1,234.5 and 1.234,5 are plain enough.
_NUMBER = re.compile(rf"[+-]?{_DECIMAL}", re.IGNORECASE)
# Text that is written behind an apostrophe. Apostrophes before it count too, so that reading can take exactly one off.
_NEEDS_GUARD = re.compile(r"'*[=+\-@\s]")


class Row(NamedTuple):
    file: Path
    number: int  # As a spreadsheet counts.
    cells: dict[str, str]  # Every column that was asked for; empty where the file has none.
    thousands_mark: str  # What this file would group digits with, if it did.

    def error(self, cause: str) -> UserError:
        return _row_error(self.file, self.number, cause)

    def seconds(self, column: str) -> float | None:
        """A time written as 65.5, 65,5, 1:05.5 or 0:01:05; None for an empty cell."""
        text = self.cells[column]
        if not text:
            return None
        if (grouped := _MAYBE_THOUSANDS.fullmatch(text)) and grouped[1] == self.thousands_mark:
            whole = text.replace(self.thousands_mark, "")
            raise self.error(f"{column} {text!r} is ambiguous; write {whole} for thousands, or {text}0 for a decimal")
        seconds = _parse_time(text)
        if seconds is None:
            raise self.error(f"{column} {text!r} is not a time; write seconds from 0 up, as 65.5, 1:05.5 or 0:01:05")
        return seconds

    def span(self) -> tuple[float, float | None]:
        """The `start` and `end` columns. Empty cells mean the video's own start and end."""
        start, end = self.seconds("start") or 0.0, self.seconds("end")
        if end is not None and end <= start:
            raise self.error(f"end ({end:g} s) is not after start ({start:g} s)")
        return start, end


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Yields the rows below the header, with the named columns only. Every row fills the required ones."""
    text = read_text(path)
    names = [*required, *optional]
    delimiter, header_number, header = _find_header(path, text, required, names)
    columns = {name: _columns_named(name, header) for name in names}
    for name, indices in columns.items():
        if len(indices) > 1:
            raise _row_error(path, header_number, f"{len(indices)} columns are called {name!r}; keep one")
    present = [(name, indices[0]) for name, indices in columns.items() if indices]
    blank = dict.fromkeys(names, "")
    thousands_mark = "," if delimiter != ";" else "." if re.search(r"\d,\d", text) else ""

    for number, record in itertools.islice(_records(path, text, delimiter), header_number, None):
        cells = blank | {name: _unguard(record[index].strip()) for name, index in present if index < len(record)}
        if cells == blank or record == header:  # Lists that were joined repeat their header.
            continue
        row = Row(path, number, cells, thousands_mark)
        if "".join(record[len(header) :]).strip():
            raise row.error(f"it has more cells than the header; put quotes around a cell that holds {delimiter!r}")
        for name in required:
            if not cells[name]:
                raise row.error(f"the {name} is empty")
        yield row


def rows_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Rows of a CSV. None is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off again.
    """
    text = io.StringIO(newline="")
    csv.writer(text, lineterminator="\n").writerows(map(_guard, row) for row in rows)
    return text.getvalue().encode(errors="surrogateescape")  # A file's name need not be valid Unicode.


@functools.lru_cache(maxsize=4096)  # Long lists repeat their times.
def _parse_time(text: str) -> float | None:
    if grouped := _THOUSANDS_AND_DECIMALS.fullmatch(text):
        text = text.replace(grouped[1], "")
    match = _TIME.fullmatch(text.replace(",", "."))
    if match is None:
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    if (match[2] and seconds >= 60) or (match[1] and minutes >= 60):
        return None
    return round(3600 * hours + 60 * minutes + seconds, 9)  # So that 1:05.1 equals 65.1.


def table_bytes(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    return rows_bytes(itertools.chain([header], rows))


def _guard(value: object) -> str:
    text = "" if value is None else str(value)
    return f"'{text}" if _NEEDS_GUARD.match(text) and not _NUMBER.fullmatch(text) else text


def _unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _NEEDS_GUARD.match(text) else text


def _row_error(path: Path, number: int, cause: str) -> UserError:
    return UserError(f"{path}, row {number}: {cause}")


def read_text(path: Path) -> str:
    not_utf8 = UserError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"')
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8 from error
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from error
    if _END in text:
        raise not_utf8
    if not text.strip():
        raise UserError(f"{path}: the file is empty")
    return text


def _reader(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    unclosed = 'a quote (") opens here and never closes'
    number = 0
    try:
        for number, record in enumerate(_reader(f"{text}\n{_END}", delimiter), start=1):
            if record and record[-1].endswith(_END):
                if record != [_END]:
                    raise _row_error(path, number, unclosed)
                return
            yield number, record
    except csv.Error as error:  # A cell outgrew the csv module's limit.
        raise _row_error(path, number + 1, unclosed) from error


def _columns_named(name: str, header: Sequence[str]) -> list[int]:
    titles = [title.strip().casefold() for title in header]
    exact = [index for index, title in enumerate(titles) if title == name]
    return exact or [index for index, title in enumerate(titles) if re.fullmatch(name + _HEADER_SUFFIX, title)]


def _find_header(path: Path, text: str, required: Sequence[str], names: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, row number and cells of the early row that names the most columns."""
    best, most = None, 0
    top = text[: csv.field_size_limit()]
    for delimiter in _DELIMITERS:
        for number, record in enumerate(itertools.islice(_reader(top, delimiter), _HEADER_WITHIN), start=1):
            named = {name for name in names if _columns_named(name, record)}
            if named.issuperset(required) and len(named) > most:
                best, most = (delimiter, number, record), len(named)
    if best is None:
        wanted, first_line = " and ".join(map(repr, required)), top.strip().partition("\n")[0]
        raise UserError(f"{path}: no header row names {wanted}; the file begins {first_line[:60]!r}")
    return best
