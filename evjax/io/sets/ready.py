"""Reads a set of ready features from an .npz file."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evjax.errors import UserError
from evjax.io.paths import normal_form
from evjax.io.sets.times import parse_time
from evjax.io.storage.archive import DAMAGE, Archive, Oversized
from evjax.io.storage.cache import digest
from evjax.records import Clip, VideoSet

_PREFIX = "features_"
_COLUMNS = ("id", "group", "length")
MAX_NUMBERS = 2**24  # For one video, over all its features.
MAX_HELD = 2**31  # Numbers in a labelled set, which is held in memory.
MAX_CHARACTERS = 4096  # Of an id, a label or a group.
_ROWS, _NUMBERS = 512, 2**22  # The most that is read at once, unless one row has more.


@contextlib.contextmanager
def _opened(path: Path, name: str) -> Iterator[Archive]:
    try:
        with Archive(path) as archive:
            yield archive
    except Oversized as error:
        raise UserError(f"{name}: {error}; if that is right, save it with np.savez") from None
    except DAMAGE:
        raise UserError(f"{name}: not an .npz file, or a damaged one") from None


def read_ready(path: Path, name: str, *, labels: bool, most: int) -> VideoSet:
    """One clip for each row of the `features_<name>` arrays. Rows of one `id` are one clip with several labels.

    Without `labels`, the features stay in the file, and are read as the clips are gone through.
    """
    with _opened(path, name) as archive:
        columns = [key for key in archive if key in (*_COLUMNS, "concepts", "rate") or (labels and key == "label")]
        features = sorted(key for key in archive if key.startswith(_PREFIX))
        layouts = {key: archive.layout(key) for key in (*features, *columns)}
        count = _checked_count(name, layouts, features, most)
        width = sum(math.prod(layouts[key][0][1:]) for key in features)
        if width > MAX_NUMBERS or (labels and count * width > MAX_HELD):
            raise UserError(
                f"{name}: {count:,} videos of {width:,} numbers are past the limit of {MAX_NUMBERS:,} numbers a video "
                f"and {MAX_HELD:,} a labelled set"
            )
        texts = {key: _texts(archive[key]) for key in columns}
    concepts = tuple(texts.pop("concepts", ()))
    if concepts and layouts.get(f"{_PREFIX}concepts", [(0,)])[0][-1] != len(set(concepts)):
        raise UserError(f"{name}: concepts must hold one distinct name for each column of {_PREFIX}concepts")
    rate = _checked_rate(name, texts, [layouts[key][0] for key in features])
    texts = {key: texts.get(key) or [""] * count for key in (*_COLUMNS, "label")}
    clips = _Clips(path, name, features, texts, min(max(_NUMBERS // width, 1), _ROWS), rate)
    return VideoSet(name, tuple(clips) if labels else clips, concept_names=concepts, is_streamed=not labels)


def _checked_count(
    name: str, layouts: Mapping[str, tuple[tuple[int, ...], np.dtype]], features: Sequence[str], most: int
) -> int:
    if not features:
        raise UserError(f"{name}: it has no array named {_PREFIX}<name>")
    rows = layouts[features[0]][0][:1]
    for key, (shape, dtype) in layouts.items():
        if dtype.hasobject:
            raise UserError(f"{name}: {key} holds Python objects; save text as np.array(values, dtype=str)")
        if key in features and (dtype.kind not in "biuf" or len(shape) not in (2, 3) or 0 in shape[1:]):
            raise UserError(f"{name}: {key} must be numbers, [n, d] or [n, volumes, d], not {dtype} of shape {shape}")
        if key not in features and dtype.itemsize > 4 * MAX_CHARACTERS:
            raise UserError(f"{name}: {key} holds text past the limit of {MAX_CHARACTERS:,} characters")
        if key not in ("concepts", "rate") and (
            shape[:1] != rows or (key not in features and np.prod(shape) != rows[0])
        ):
            raise UserError(f"{name}: {key} has the shape {shape}, but there are {rows[0]} videos")
    if not rows[0]:
        raise UserError(f"{name}: it holds no videos")
    if rows[0] > most:
        raise UserError(f"{name}: it holds more than the limit of {most:,} videos; split or sample it")
    return rows[0]


def _checked_rate(name: str, texts: Mapping[str, list[str]], shapes: Sequence[tuple[int, ...]]) -> float:
    """The steps a second of the features' time axis, or 0 if they have none."""
    if "rate" not in texts:
        if "length" in texts and any(len(shape) == 3 for shape in shapes):
            raise UserError(f"{name}: length counts the steps of a time axis, so it needs rate, the steps a second")
        return 0.0
    if len(rates := set(map(parse_time, texts["rate"]))) != 1 or not (rate := rates.pop()):
        raise UserError(f"{name}: rate must be one number above 0, the steps a second")
    if not (steps := [shape[1] for shape in shapes if len(shape) == 3]) or len(set(steps)) > 1:
        raise UserError(f"{name}: with rate, the features must be [n, steps, d], all with the same steps")
    if not all(length.isdigit() and 0 < int(length) <= steps[0] for length in texts.get("length", ())):
        raise UserError(f"{name}: each length must be a whole number of steps, from 1 to {steps[0]}")
    return rate


class _Clips(Sequence[Clip]):
    def __init__(
        self,
        path: Path,
        name: str,
        features: Sequence[str],
        texts: Mapping[str, list[str]],
        block_rows: int,
        rate: float,
    ) -> None:
        self._path, self._name, self._features, self._block_rows = path, name, features, block_rows
        self._ids = [given or str(row) for row, given in enumerate(texts["id"])]
        self._groups, self._labels = list(map(normal_form, texts["group"])), texts["label"]
        self._rate, self._lengths = rate, texts["length"]
        self._later_rows: dict[str, list[int]] = {}  # Of the ids that repeat.
        seen: set[str] = set()
        for row, video in enumerate(self._ids):
            if video in seen:
                self._later_rows.setdefault(video, []).append(row)
            seen.add(video)
        self._count = len(seen)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        return tuple(self)[index] if isinstance(chosen, range) else next(itertools.islice(self, chosen, None))

    def __iter__(self) -> Iterator[Clip]:
        contents: dict[str, str] = {}
        for row, (video, features) in enumerate(zip(self._ids, self._rows(), strict=True)):
            rows = [row, *self._later_rows.get(video, ())]
            if video in contents:
                if contents[video] != digest(features):
                    raise UserError(f"{self._name}: the id {video!r} is on two rows with different features")
                continue
            if len(rows) > 1:
                contents[video] = digest(features)
            labels, groups = (tuple(filter(None, map(each.__getitem__, rows))) for each in (self._labels, self._groups))
            yield Clip(
                video,
                self._path,
                labels,
                groups[-1] if groups else "",
                features=features,
                has_video=False,
                feature_rate=self._rate,
            )

    def _rows(self) -> Iterator[dict[str, np.ndarray]]:
        names = [key.removeprefix(_PREFIX) for key in self._features]
        with _opened(self._path, self._name) as archive:
            blocks = zip(*(archive.blocks(key, self._block_rows) for key in self._features), strict=True)
            for first, arrays in zip(itertools.count(0, self._block_rows), blocks):
                volumes = [self._volumes(*each, first) for each in zip(self._features, arrays, strict=True)]
                yield from (dict(zip(names, row, strict=True)) for row in zip(*volumes, strict=True))

    def _volumes(self, key: str, block: np.ndarray, first: int) -> list[np.ndarray]:
        """Each row as [volumes or steps, d], without the padding past its length."""
        block, lengths = block if block.ndim == 3 else block[:, None], self._lengths[first : first + len(block)]
        rows = [
            row[: int(length) if self._rate and length else None] for row, length in zip(block, lengths, strict=True)
        ]
        for number, row in enumerate(rows, first):
            if not -1e15 < float(row.min()) <= float(row.max()) < 1e15:  # Squares must fit float32 too.
                raise UserError(f"{self._name}: {key} holds NaN, infinity or a number past 1e15, first in row {number}")
        return [row.astype(np.float32, copy=False) for row in rows]


def _texts(array: np.ndarray) -> list[str]:
    """Whole numbers read the same however they are stored, and NaN is empty."""

    def text(value: object) -> str:
        if isinstance(value, float):
            return "" if np.isnan(value) else str(value).removesuffix(".0")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    return [text(value).strip() for value in array.ravel().tolist()]
