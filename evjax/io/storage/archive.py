"""Zip files of named arrays and one JSON header. They hold no code, and every member has a checksum."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, BinaryIO, Self

import numpy as np

# What reading a damaged or foreign file can raise.
DAMAGE = (zipfile.BadZipFile, zlib.error, TokenError, OSError, EOFError, KeyError, ValueError, RuntimeError)
MAX_EXPANSION = 300  # Sparse word counts shrink about 50 times, and nothing but zeros 1,000 times.
_SMALL = 50 << 20  # Bytes that any archive may unpack to.
_READ_AT_ONCE = 8 << 20  # Bytes of an array, under which a passing copy does not matter.
_HEADER = "header.json"


class Oversized(ValueError):
    """An archive that is small on disk, but would fill the memory."""


class ArchiveWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._zip = zipfile.ZipFile(file, "w")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def add(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            # A bare ZipInfo has a fixed date, so equal content gives equal bytes.
            with self._zip.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                if (array := np.asarray(array)).flags.c_contiguous and array.size and array.dtype.kind in "uif":
                    # `write_array` gives the same bytes, but copies them twice for anything but a plain file.
                    np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
                    member.write(array.reshape(-1).view(np.uint8).data)
                else:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    def add_header(self, header: Mapping[str, Any]) -> None:
        self._zip.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))


class Archive(Mapping[str, np.ndarray]):
    """Reads each array when it is asked for."""

    def __init__(self, source: Path | bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
        size = len(source) if isinstance(source, bytes) else source.stat().st_size
        stated = sum(member.file_size for member in self._zip.infolist())
        if stated > max(_SMALL, MAX_EXPANSION * size):
            self._zip.close()
            raise Oversized(
                f"it would unpack to {stated / 1e9:,.1f} GB, past the limit of {MAX_EXPANSION} times its own size"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def __getitem__(self, name: str) -> np.ndarray:
        with self._zip.open(f"{name}.npy") as member:
            shape, by_column, dtype = self._checked_header(member)
            size = math.prod(shape) * dtype.itemsize
            if 0 < size <= _READ_AT_ONCE and not dtype.hasobject:  # NumPy would parse the header a second time.
                return np.frombuffer(bytearray(member.read(size)), dtype).reshape(
                    shape, order="F" if by_column else "C"
                )
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)

    def __iter__(self) -> Iterator[str]:
        return (name.removesuffix(".npy") for name in self._zip.namelist() if name != _HEADER)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def layout(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        """An array's shape and type, without reading it."""
        with self._zip.open(f"{name}.npy") as member:
            shape, _, dtype = self._checked_header(member)
        return shape, dtype

    def _checked_header(self, member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
        """An array's shape, whether it is stored by column, and its type. NumPy allocates whatever a header states."""
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read(member)
        if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > self._zip.getinfo(member.name).file_size:
            raise ValueError(f"{member.name} is shorter than its header states")
        return shape, by_column, dtype

    def blocks(self, name: str, rows: int) -> Iterator[np.ndarray]:
        """An array of numbers, so many rows at a time."""
        with self._zip.open(f"{name}.npy") as member:
            (count, *shape), by_column, dtype = self._checked_header(member)
            whole = self[name] if by_column else None  # Its rows are not stored one after another.
            for first in range(0, count, rows):
                if whole is None:
                    size = min(rows, count - first)
                    yield np.frombuffer(member.read(size * math.prod(shape) * dtype.itemsize), dtype).reshape(
                        size, *shape
                    )
                else:
                    yield whole[first : first + rows]

    def header(self) -> dict[str, Any]:
        return json.loads(self._zip.read(_HEADER))

    def verify(self) -> None:
        if member := self._zip.testzip():
            raise zipfile.BadZipFile(f"{member} is damaged")
