"""Files that appear whole or not at all."""

import contextlib
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, Self

from evjax.errors import UserError

PARTIAL = ".evjax-*.partial"  # A file that is being written, or was when its process was killed.


class Unwritable(UserError):
    """A place that is full, read-only or otherwise closed to us."""


@contextlib.contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unwritable(f"{path}: cannot be written: {error.strerror or error}") from None


def _identity(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _copy_permissions(earlier: Path, draft: Path) -> None:
    # Only root may give a file away, and some file systems have no permissions at all.
    with contextlib.suppress(OSError):
        status = earlier.stat()
        shutil.copymode(earlier, draft)
        if os.name == "posix":
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Opens a hidden file that takes the place of `path` once the block ends well.

    Without `durable`, a power cut may leave it damaged, which suits files that are checked and can be remade.
    """
    final = path.resolve()  # Writes through a symbolic link, as `open` would.
    drafts = PARTIAL.replace("*", f"{hashlib.sha256(os.fsencode(final.name)).hexdigest()[:16]}-*")
    partial = final.with_name(drafts.replace("*", secrets.token_hex(6)))
    with blamed_on(path):
        final.parent.mkdir(parents=True, exist_ok=True)
        earlier = _identity(final)
        try:
            with partial.open("xb") as file:
                if earlier:
                    _copy_permissions(final, partial)
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            # Left by runs that were killed. A draft that begins after this file is in place is somebody's live work.
            abandoned = list(final.parent.glob(drafts))
            try:
                partial.replace(final)
            except FileNotFoundError:
                if _identity(final) in (None, earlier):  # Otherwise another run finished it first, and tidied up.
                    raise
        finally:
            partial.unlink(missing_ok=True)
    for draft in abandoned:
        with contextlib.suppress(OSError):
            draft.unlink()


class Spool:
    """Holds an output while it grows, in a file with no name, of which a kill leaves nothing."""

    def __init__(self, path: Path, beginning: bytes) -> None:
        self._path = path
        with blamed_on(path):
            self._file = tempfile.TemporaryFile(dir=nearest_folder(path), buffering=0)  # noqa: SIM115
        self.write(beginning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, content: bytes) -> None:
        with blamed_on(self._path):
            while content:
                content = content[self._file.write(content) :]

    def copy_to(self, file: BinaryIO) -> None:
        self._file.seek(0)
        shutil.copyfileobj(self._file, file)


def write_files(contents: Mapping[Path, bytes | Spool]) -> None:
    """Replaces no file until all are written."""
    with contextlib.ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(replacing(path))
            if isinstance(content, Spool):
                content.copy_to(file)
            else:
                file.write(content)
            file.flush()


def nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.resolve().parents if parent.exists())


def check_writable(path: Path) -> None:
    """Refuses, before any long work, a place where no file can be written."""
    with blamed_on(path):
        final = path.resolve()
        if final.exists() and not final.is_file():
            raise UserError(f"{path}: is {'a folder' if final.is_dir() else 'not a plain file'}; name a file")
        folder = nearest_folder(path)
        if not folder.is_dir():
            raise UserError(f"{path}: cannot be written: {folder} is not a folder")
        if not os.access(folder, os.W_OK):
            raise Unwritable(f"{path}: cannot be written: no permission for {folder}")
