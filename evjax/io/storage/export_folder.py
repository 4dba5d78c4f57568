"""A folder of exported files. A new export replaces those of the last, and nothing that the user made or changed."""

import contextlib
import itertools
import json
import os
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from evjax.errors import UserError
from evjax.io.storage.atomic import blamed_on, check_writable, write_files
from evjax.io.storage.cache import file_digest

_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[-. ]|[. ]$')  # By some system, or else hidden or like a flag.
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # Names that Windows keeps for itself.
_LONGEST_NAME = 150  # Bytes. Most systems allow 255, and callers add to a name.


def safe_name(text: str) -> str:
    """The text as one part of a path, on any system.

    >>> safe_name("../up"), safe_name("fall: bad"), safe_name("café")
    ('_._up', 'fall_ bad', 'café')
    """
    name = _FORBIDDEN.sub("_", text.encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore"))
    return f"_{name}" if not name or _DEVICE.fullmatch(name) else name


def _variants(path: Path) -> Iterator[Path]:
    return itertools.chain([path], (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2)))


def distinct(paths: Iterable[Path]) -> list[Path]:
    """Numbers the paths that would be one file, as they are on a system that ignores case and composition."""

    def essence(path: Path) -> str:
        return unicodedata.normalize("NFC", str(path)).casefold()

    taken, variants = dict[str, Path](), dict[str, Iterator[Path]]()
    for path in paths:
        free = next(each for each in variants.setdefault(str(path), _variants(path)) if essence(each) not in taken)
        taken[essence(free)] = free
    return list(taken.values())


def _fingerprint(path: Path) -> str | None:
    return f"link to {path.readlink()}" if path.is_symlink() else file_digest(path) if path.is_file() else None


class ExportFolder:
    """A hidden list in the folder has the fingerprint of each file that the last export of this kind wrote."""

    def __init__(self, folder: Path, kind: str) -> None:
        self.folder, self._list = folder, folder / f".evjax-{kind}.json"
        check_writable(self._list)

    def check(self, names: Iterable[Path]) -> None:
        """Refuses names that a file of the user's has, or that a link would lead out of the folder."""
        own = self._own_files()
        for name in names:
            self._check_inside(name)
            if os.path.lexists(self.folder / name) and name not in own:
                cause = "it exists, and is not as evjax wrote it; name another folder, or move it"
                raise UserError(f"{self.folder / name}: {cause}")

    @contextlib.contextmanager
    def drafts(self) -> Iterator[Path]:
        """A hidden folder in which to make the files."""
        with blamed_on(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", ".evjax-", self.folder) as name:
                yield Path(name)

    def replace(self, drafts: Mapping[Path, Path]) -> None:
        """Moves in the draft for each name. If the user has a file of that name, the draft gets a number."""
        for name in drafts:
            self._check_inside(name)
        earlier, written = self._own_files(), dict[str, str | None]()
        for name in earlier:
            (self.folder / name).unlink()
        try:
            for name, draft in drafts.items():
                fingerprint = _fingerprint(draft)
                free = next(
                    each
                    for each in _variants(name)
                    if not os.path.lexists(path := self.folder / each)
                    # An equal file is from a run that was killed before it could list it.
                    or (each.as_posix() not in written and _fingerprint(path) == fingerprint)
                )
                (self.folder / free).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(self.folder / free)
                written[free.as_posix()] = fingerprint
        finally:
            write_files({self._list: json.dumps(written, indent=0).encode()})
        for parent in sorted({parent for name in earlier for parent in name.parents[:-1]}, reverse=True):
            with contextlib.suppress(OSError):  # Unless it is empty.
                (self.folder / parent).rmdir()

    def _is_inside(self, name: Path) -> bool:
        return (self.folder / name).parent.resolve().is_relative_to(self.folder.resolve())

    def _check_inside(self, name: Path) -> None:
        if not self._is_inside(name):
            raise UserError(f"{(self.folder / name).parent}: it is a link that leads out of {self.folder}; move it")

    def _own_files(self) -> set[Path]:
        """Those of the last export that are still as it wrote them."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            listed = {Path(name): mark for name, mark in dict(json.loads(self._list.read_bytes())).items()}
            return {
                name
                for name, mark in listed.items()
                if mark and self._is_inside(name) and _fingerprint(self.folder / name) == mark
            }
        return set()
