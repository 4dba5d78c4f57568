"""Reads CSV lists as people and spreadsheets save them, and writes ones that are safe to open."""

import contextlib
import csv
import difflib
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from evjax.errors import UserError
from evjax.io.sets import times

MAX_ROWS = 1_000_000
MAX_BYTES = 250_000_000
_DELIMITERS = "\t,;"  # Tab first: it wins for a lone column, whose cells may then hold commas and semicolons.
_HEADER_WITHIN = 50  # Rows.
_END = "\0"  # Follows the last row, and goes missing if an unclosed quote swallows the rest of the file.
_FILLED_LINE = re.compile(r'[^\s,;"].*')
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_NUMBER = re.compile(rf"[+-]?{times.DECIMAL}", re.IGNORECASE)
# Text that is written behind an apostrophe. Apostrophes before it count too, so that reading can take exactly one off.
_NEEDS_GUARD = re.compile(r"'*[=+\-@\s]")
# What programs leave in a cell: a labelling tool's JSON, or a spreadsheet's error.
NOT_A_NAME = re.compile(r"""[{\[].*["':,].*[}\]]|\[\]|\{\}|#(?:N/A|[A-Z/0]+[!?])""", re.DOTALL)

BareLine = Callable[[str], Mapping[str, str] | None]  # Reads a line of a list that has no header, if it can.


class Row(NamedTuple):
    file: Path
    number: int  # As a spreadsheet counts.
    cells: dict[str, str]  # Every column that was asked for; empty where the file has none.
    thousands_mark: str  # What this file would group digits with, if it did.

    @property
    def place(self) -> str:
        return f"{self.file}, row {self.number}"

    def error(self, cause: str) -> UserError:
        return _row_error(self.file, self.number, cause)

    def name(self, column: str) -> str:
        """A cell that holds the name of one event or concept, or nothing."""
        if NOT_A_NAME.fullmatch(text := self.cells[column]):
            raise self.error(f"the {column} {text[:60]!r} is not a name; write one plain name on each row")
        return text

    def seconds(self, column: str) -> float | None:
        """A time written as 65.5, 65,5, 1:05.5 or 0:01:05; None for an empty cell."""
        text = self.cells[column]
        if not text:
            return None
        if (grouped := _MAYBE_THOUSANDS.fullmatch(text)) and grouped[1] == self.thousands_mark:
            whole = text.replace(self.thousands_mark, "")
            raise self.error(f"{column} {text!r} is ambiguous; write {whole} for thousands, or {text}0 for a decimal")
        seconds = times.parse_time(text)
        if seconds is None:
            raise self.error(f"{column} {text!r} is not a time; write seconds from 0 up, as 65.5, 1:05.5 or 0:01:05")
        return seconds

    def span(self) -> tuple[float, float | None]:
        """The start and end, from those columns or a duration. Empty cells mean the video's own start and end."""
        start, end = self.seconds("start") or 0.0, self.seconds("end")
        if end is None and (duration := self.seconds("duration")) is not None:
            end = round(start + duration, 9)
        times.check_span(self.place, start, end)
        return start, end


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    most: int = MAX_ROWS,
    bare_line: BareLine | None = None,
) -> Iterator[Row]:
    """Yields the rows below the header, with the named columns only. Every row fills the required ones.

    Args:
        path: The list.
        required: Columns that the header must name.
        optional: Other columns. With `start` among them, no column that looks like a time goes unread.
        most: A list of more rows is refused before any is yielded.
        bare_line: Gives the cells of a line, if the list has no header.
    """
    text = read_text(path, most + 1)
    names = [*required, *optional, *["duration"] * ("start" in optional)]
    if found := find_header(text, required, names):
        return _headed_rows(path, text, required, names, *found)
    first_line = text[:10_000].strip().partition("\n")[0]
    if bare_line is None or bare_line(first_line.strip()) is None:
        wanted = " and ".join(map(repr, required))
        raise UserError(f"{path}: no header row names {wanted}; the file begins {first_line[:60]!r}")
    return _bare_rows(path, text, names, bare_line)


def _bare_rows(path: Path, text: str, names: Sequence[str], bare_line: BareLine) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), start=1):
        if _FILLED_LINE.search(line):
            if (cells := bare_line(line.strip())) is None:
                raise _row_error(path, number, "it is not a path and one label; add a header that names the columns")
            yield Row(path, number, {name: cells.get(name, "") for name in names}, "")


def _headed_rows(
    path: Path, text: str, required: Sequence[str], names: Sequence[str], delimiter: str, top: int, header: list[str]
) -> Iterator[Row]:
    columns = {name: columns_named(name, header) for name in names}
    for name, indices in columns.items():
        if len(indices) > 1:
            raise _row_error(path, top, f"{len(indices)} columns are called {name!r}; keep one")
    present = {name: indices[0] for name, indices in columns.items() if indices}
    check_unread = _unread_check(header, present, [name for name in names if name not in present])
    blank = dict.fromkeys(names, "")
    thousands_mark = "," if delimiter != ";" else "." if re.search(r"\d,\d", text) else ""
    for number, record in itertools.islice(_records(path, text, delimiter), top, None):
        cells = blank | {name: unguard(record[at].strip()) for name, at in present.items() if at < len(record)}
        if cells == blank or record == header:  # Lists that were joined repeat their header.
            continue
        row = Row(path, number, cells, thousands_mark)
        if "".join(record[len(header) :]).strip():
            raise row.error(f"it has more cells than the header; put quotes around a cell that holds {delimiter!r}")
        for name in required:
            if not cells[name]:
                raise row.error(f"the {name} is empty")
        check_unread(row, record)
        yield row


def _unread_check(
    header: Sequence[str], present: Mapping[str, int], absent: Sequence[str]
) -> Callable[[Row, Sequence[str]], None]:
    """A check that refuses a row if a column that is not read looks like a time, or like a misspelt column."""
    lacks_times = "start" in absent or ("end" in absent and "duration" in absent)
    unread = [
        (index, title.strip(), _misspelt(title.strip().casefold(), absent), times.suggests_time(title))
        for index, title in enumerate(header)
        if index not in present.values() and not title.startswith("score_")
    ]

    def check(row: Row, record: Sequence[str]) -> None:
        for index, title, meant, suggests_time in unread:
            cell = record[index].strip() if index < len(record) else ""
            is_time = lacks_times and times.looks_like_times(cell)
            if cell and meant and (is_time or meant not in times.TIME_COLUMNS):
                raise row.error(f"the column {title!r} is not known; did you mean {meant}? Rename or remove it")
            if is_time and (suggests_time or re.search(r"\d:\d\d", cell)):
                raise row.error(
                    f"the column {title!r} looks like a time ({cell}); give start and end in seconds, or remove it"
                )

    return check


def _misspelt(title: str, names: Sequence[str]) -> str | None:
    names = [name for name in names if name in ("label", "group", *times.TIME_COLUMNS)]
    swapped = [name for name in names if sorted(name) == sorted(title)]
    return next(iter(swapped or difflib.get_close_matches(title, names, n=1, cutoff=0.75)), None)


def rows_bytes(rows: Iterable[Iterable[object]], delimiter: str = ",", ending: str = "\n") -> bytes:
    """Rows of a CSV. None is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off again.
    """
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(map(_guard, row) for row in rows)
    return text.getvalue().encode(errors="surrogateescape")  # A file's name need not be valid Unicode.


def table_bytes(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    return rows_bytes(itertools.chain([header], rows))


def _guard(value: object) -> str:
    text = "" if value is None else str(value)
    return f"'{text}" if _NEEDS_GUARD.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _NEEDS_GUARD.match(text) else text


def _row_error(path: Path, number: int, cause: str) -> UserError:
    return UserError(f"{path}, row {number}: {cause}")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise UserError(f"{path}: it has {size / 1e6:,.0f} MB, past the limit of {MAX_BYTES / 1e6:.0f}; split it")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeError as error:
        raise UserError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from error
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from error


def read_text(path: Path, most_lines: int = MAX_ROWS) -> str:
    """The text of a file. One with too many lines that hold anything is refused as it streams."""
    pieces, lines = [], 0
    with _opened(path) as file:
        while piece := file.read(1 << 20) + file.readline(1 << 20):
            if _END in piece:
                raise UnicodeError  # UTF-16 with no mark decodes, but is full of zeros.
            pieces.append(piece)
            if (lines := lines + len(_FILLED_LINE.findall(piece))) > most_lines:
                raise UserError(f"{path}: it holds more than the limit of {most_lines - 1:,} rows; split or sample it")
    if not lines:
        raise UserError(f"{path}: the file is empty")
    return "".join(pieces)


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


def columns_named(name: str, header: Sequence[str]) -> list[int]:
    if exact := [index for index, title in enumerate(header) if title.strip().casefold() == name]:
        return exact
    if name in times.TIME_COLUMNS:
        return [index for index, title in enumerate(header) if times.time_column(title) == name]
    return [index for index, title in enumerate(header) if re.fullmatch(rf"{name} ?\(?s\)?", title.strip().casefold())]


def find_header(text: str, required: Sequence[str], names: Sequence[str]) -> tuple[str, int, list[str]] | None:
    """The delimiter, row number and cells of the early row that names the most columns."""
    best, most = None, 0
    top = text[: csv.field_size_limit()]
    for delimiter in _DELIMITERS:
        for number, record in enumerate(itertools.islice(_reader(top, delimiter), _HEADER_WITHIN), start=1):
            if all(columns_named(name, record) for name in required):
                named = sum(bool(columns_named(name, record)) for name in names)
                if (named, len(record)) > (most, len(best[2]) if best else 0):
                    best, most = (delimiter, number, record), named
    return best
