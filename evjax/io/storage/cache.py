"""Results kept on disk under a key made from everything that shaped them."""

import contextlib
import dataclasses
import hashlib
import io
import itertools
import json
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evjax.errors import UserError
from evjax.io.storage.archive import DAMAGE, Archive, ArchiveWriter
from evjax.io.storage.atomic import PARTIAL, Unwritable, blamed_on, replacing

COMPILED = "compiled"  # JAX's own entries.
KINDS = (
    "durations",
    "descriptors",
    "embeddings",
    "vocabularies",
    "encodings",
    "windows",
    "distances",
    "indexes",
    "previews",
    "labelling",
    "runs",
    COMPILED,
)


def cache_folder(given: str | Path | None = None) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(given or os.environ.get("EVJAX_CACHE") or home / "evjax").expanduser().absolute()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.shape, value.dtype.str, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
    return dataclasses.asdict(value)


def digest(*ingredients: Any) -> str:
    """A fingerprint of JSON values, dataclasses and arrays."""
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True, default=_plain).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Entry:
    """One result's place in the cache. A damaged entry counts as absent, and is written again."""

    path: Path
    memory: io.BytesIO | None = None  # Takes the file's place, where the cache cannot be written.

    @property
    def key(self) -> str:
        """Whatever is computed from this entry takes this as an ingredient of its own key."""
        return self.path.stem

    def in_memory(self) -> "Entry":
        """An empty entry of the same key, which is never on disk."""
        return Entry(self.path, io.BytesIO())

    def _open(self) -> Archive:
        if self.memory is not None:
            return Archive(self.memory.getvalue())
        archive = Archive(self.path)
        # The entries that go first are those that were used longest ago, and few systems note every access.
        with contextlib.suppress(OSError):
            os.utime(self.path, ns=(time.time_ns(), self.path.stat().st_mtime_ns))
        return archive

    def header(self) -> dict[str, Any] | None:
        """The header, if the whole entry is there and sound."""
        try:
            with self._open() as archive:
                archive.verify()
                return archive.header()
        except DAMAGE:
            return None

    @contextlib.contextmanager
    def reading(self) -> Iterator[Archive]:
        """For an entry that was sound a moment ago."""
        try:
            with self._open() as archive:
                yield archive
        except DAMAGE:
            raise UserError(f"{self.path}: this part of the cache went away during the run; run it again") from None

    @contextlib.contextmanager
    def writing(self) -> Iterator[ArchiveWriter]:
        if self.memory is not None:
            with ArchiveWriter(self.memory) as writer:
                yield writer
            return
        with blamed_on(self.path):  # The cache's own folder may be one that others can read.
            self.path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(self.path, durable=False) as file, ArchiveWriter(file) as writer:
            yield writer

    def arrays(self, compute: Callable[[], Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """The stored arrays, computed and stored first if need be."""
        stored = self.load()
        return self.store(compute()) if stored is None else stored

    def load(self) -> dict[str, np.ndarray] | None:
        """The stored arrays, or None if they are absent or damaged."""
        with contextlib.suppress(*DAMAGE), self._open() as archive:
            return {name: archive[name] for name in archive.header()["names"]}
        return None

    def store(self, given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Replaces the entry with these arrays, if the cache has room, and returns them."""
        arrays = {name: np.asarray(array) for name, array in given.items()}
        with contextlib.suppress(Unwritable), self.writing() as writer:
            writer.add(arrays)
            writer.add_header({"names": list(arrays)})
        return arrays

    def stream(self, compute: Callable[[], Iterable[Mapping[str, np.ndarray]]]) -> Iterator[dict[str, np.ndarray]]:
        """As `arrays`, for a sequence that need not fit in memory."""
        if not (header := self.header()):
            try:
                with self.writing() as writer:
                    header = {"count": 0, "names": []}
                    for arrays in compute():
                        writer.add({f"{header['count']}/{name}": array for name, array in arrays.items()})
                        header = {"count": header["count"] + 1, "names": list(arrays)}
                    writer.add_header(header)
            except Unwritable:
                yield from map(dict, compute())
                return
        with self.reading() as archive:
            for number in range(header["count"]):
                yield {name: archive[f"{number}/{name}"] for name in header["names"]}


@dataclass(frozen=True)
class Cache:
    folder: Path

    def create(self) -> None:
        """Makes the folder if it is missing, for its owner alone, since entries hold frames of the user's videos."""
        with blamed_on(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def entry(self, kind: str, *ingredients: Any) -> Entry:
        assert kind in KINDS
        key = digest(*ingredients)
        return Entry(self.folder / kind / key[:2] / f"{key}.zip")

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """The place for a file that lasts as long as the block."""
        path = self.entry("runs", secrets.token_hex()).path
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def files(self) -> Iterator[tuple[str, Path]]:
        """Each file that evjax wrote, and its kind. The folder may hold other things too."""
        hexadecimal = "[0-9a-f]"
        patterns = [f"*/{hexadecimal * 2}/{name}" for name in (f"{hexadecimal * 32}.zip", PARTIAL)]
        for path in itertools.chain.from_iterable(map(self.folder.glob, [*patterns, f"{COMPILED}/*-cache"])):
            if (kind := path.relative_to(self.folder).parts[0]) in KINDS:
                yield kind, path
