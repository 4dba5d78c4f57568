"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from evjax.errors import UserError


@contextlib.contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}") from None


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Opens a hidden file that takes the place of `path` once the block ends well.

    Without `durable`, a power cut may leave it damaged, which suits files that are checked and can be remade.
    """
    final = path.resolve()  # Writes through a symbolic link, as `open` would.
    partial = final.with_name(f".evjax-{secrets.token_hex(6)}.partial")
    with _blamed_on(path):
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replaces no file until all are written."""
    with contextlib.ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(content)
            file.flush()


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuses, before any long work, an output that cannot be written or that would replace an input."""
    with _blamed_on(path):
        if path.exists():
            if not path.is_file():
                raise UserError(f"{path}: is {'a folder' if path.is_dir() else 'not a plain file'}; name a file")
            if any(given.exists() and path.samefile(given) for given in inputs):
                raise UserError(f"{path}: is an input of this run; write the output somewhere else")
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir():
            raise UserError(f"{path}: cannot be written: {folder} is not a folder")
        if not os.access(folder, os.W_OK):
            raise UserError(f"{path}: cannot be written: no permission for {folder}")


def check_writable_in(folder: Path, names: Iterable[str], inputs: Sequence[Path]) -> None:
    for name in names:
        check_writable(folder / name, inputs)
