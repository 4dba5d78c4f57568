"""Writes a job's files, and destroys nothing of the user's.

The rule: an output replaces only an empty file, or an earlier output of its own kind that nobody has edited.
"""

import contextlib
import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from evjax.errors import UserError
from evjax.io.storage.archive import DAMAGE
from evjax.io.storage.atomic import Spool, check_writable, write_files
from evjax.io.storage.cache import file_digest

_SEAL = "user.evjax.digest"  # An extended attribute. It gives away edits that leave a table looking like our own.


class Edited(Exception):
    """The file is of the right kind, but somebody has worked on it."""


class OutputKind(NamedTuple):
    name: str  # For messages: "a model".
    recognises: Callable[[Path], bool]  # Whether a file is an earlier output of this kind. It may raise `Edited`.


def table_kind(name: str, header: str, is_untouched: Callable[[Mapping[str, str]], bool]) -> OutputKind:
    """A CSV whose first line matches the pattern `header`, and whose rows are all as evjax would write them."""

    def recognises(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            first = file.readline(1 << 20)
            if not re.match(header, first.replace(";", ",")):
                return False
            file.seek(0)
            # A spreadsheet ends lines in another way, and a column of notes lengthens the header.
            if not re.fullmatch(f"(?:{header})\n", first) or "\r" in first or _seal_is_broken(path):
                raise Edited
            for row in csv.DictReader(file):
                with contextlib.suppress(ValueError):
                    if None not in row and None not in row.values() and is_untouched(row):
                        continue
                raise Edited
        return True

    return OutputKind(name, recognises)


def page_kind(title: str) -> OutputKind:
    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return f"<title>evjax: {title}</title>".encode() in file.read(1024)

    return OutputKind(f"a page of {title.lower()}", recognises)


def json_kind(name: str, recognises: Callable[[dict], bool]) -> OutputKind:
    return OutputKind(name, lambda path: path.stat().st_size < 1e8 and recognises(dict(json.loads(path.read_bytes()))))


def _seal_is_broken(path: Path) -> bool:
    try:
        return os.getxattr(path, _SEAL).decode() != file_digest(path)
    except (OSError, AttributeError):  # It has no seal, or the system has no extended attributes.
        return False


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every spelling of one file, even one that goes through a missing folder and back."""
    with contextlib.suppress(OSError, ValueError):
        status = (path if path.exists() else path.resolve()).stat()
        return status.st_dev, status.st_ino
    return None


def check_output(path: Path, kind: OutputKind) -> None:
    """Refuses a place that cannot be written, or that holds something which would be lost."""
    check_writable(path)
    final = path.resolve()
    if not final.exists() or not final.stat().st_size:
        return
    try:
        if kind.recognises(final):
            return
    except Edited:
        raise UserError(f"{path}: it has been edited since evjax wrote it; name another file, or move it") from None
    except (*DAMAGE, csv.Error, TypeError):
        pass
    raise UserError(f"{path}: it exists, and is not {kind.name} from evjax; name another file, or move it")


class Outputs:
    """A job's files. They are checked now, before any long work, and again when they are written."""

    def __init__(self, kinds: Iterable[tuple[Path, OutputKind]], inputs: Iterable[Path] = ()) -> None:
        self._kinds: dict[Path, OutputKind] = {}
        taken: set[Path] = set()
        for path, kind in kinds:
            if (final := path.resolve()) in taken:
                raise UserError(f"{path}: it is named for two outputs, which need a file each")
            taken.add(final)
            self._kinds[path] = kind
        if existing := [path for path in self._kinds if path.resolve().is_file()]:
            by_identity = {_identity(path): path for path in existing}
            if same := next(filter(None, map(by_identity.get, map(_identity, inputs))), None):
                raise UserError(f"{same}: is an input of this run; write the output somewhere else")
        self._check()

    @classmethod
    def at(cls, path: str | Path | None, kind: OutputKind) -> "Outputs":
        """One file, or none."""
        return cls([] if path is None else [(Path(path), kind)])

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def write(self, *contents: bytes | Spool) -> None:
        """Takes the content of each file, in order, and replaces none until all are written."""
        self._check()
        write_files(dict(zip(self._kinds, contents, strict=True)))
        for path in self._kinds:
            with contextlib.suppress(OSError, AttributeError):
                os.setxattr(path, _SEAL, file_digest(path).encode())

    def _check(self) -> None:
        for path, kind in self._kinds.items():
            check_output(path, kind)
