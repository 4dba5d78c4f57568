"""Reads a set of ready features from an .npz file."""

from pathlib import Path

import numpy as np

from evjax.errors import UserError
from evjax.io.archive import DAMAGE, Archive
from evjax.records import Clip, VideoSet

_PREFIX = "features_"


def read_ready(path: Path, name: str, *, labels: bool) -> VideoSet:
    """One clip for each row of the `features_<name>` arrays. Rows of one `id` are one clip with several labels."""
    arrays = {}
    try:
        with Archive(path) as archive:
            for key in archive:
                if key.startswith(_PREFIX) or key in ("id", "group", "concepts") or (labels and key == "label"):
                    arrays[key] = archive[key]
    except DAMAGE as error:
        if "allow_pickle" in str(error):
            raise UserError(f"{name}: {key} holds Python objects; save text as np.array(values, dtype=str)") from None
        raise UserError(f"{name}: not an .npz file, or a damaged one") from None

    features = {
        key.removeprefix(_PREFIX): _volumes(arrays[key], f"{name}: {key}")
        for key in sorted(arrays)
        if key.startswith(_PREFIX)
    }
    if not features:
        raise UserError(f"{name}: it has no array named {_PREFIX}<name>")
    concepts = tuple(_texts(arrays.pop("concepts", np.empty(0))))
    if concepts and features.get("concepts", np.empty(0)).shape[-1] != len(set(concepts)):
        raise UserError(f"{name}: concepts must hold one distinct name for each column of {_PREFIX}concepts")
    count = len(next(iter(features.values())))
    for key, array in arrays.items():
        if array.shape[:1] != (count,) or (not key.startswith(_PREFIX) and array.size != count):
            raise UserError(f"{name}: {key} has the shape {array.shape}, but there are {count} videos")

    ids, groups, events = (_texts(arrays.get(key, np.full(count, ""))) for key in ("id", "group", "label"))
    clips: dict[str, Clip] = {}
    for row, (given, group, event) in enumerate(zip(ids, groups, events, strict=True)):
        video, own = given or str(row), {key: array[row] for key, array in features.items()}
        first = clips.get(video)
        if first and not all(np.array_equal(first.features[key], own[key]) for key in own):
            raise UserError(f"{name}: the id {video!r} is on two rows with different features")
        known = (*(first.labels if first else ()), *([event] if event else []))
        clips[video] = Clip(video, path, known, group or (first.group if first else ""), features=own)
    if not clips:
        raise UserError(f"{name}: it holds no videos")
    return VideoSet(name, tuple(clips.values()), concept_names=concepts)


def _volumes(array: np.ndarray, what: str) -> np.ndarray:
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or 0 in array.shape[1:]:
        raise UserError(f"{what} must be numbers, [n, d] or [n, volumes, d], not {array.dtype} of shape {array.shape}")
    unusable = ~(np.abs(array, dtype=np.float32) < 1e15).all(axis=tuple(range(1, array.ndim)))  # Squares must fit too.
    if unusable.any():
        raise UserError(f"{what} holds NaN, infinity or a number past 1e15, first in row {unusable.argmax()}")
    return (array if array.ndim == 3 else array[:, None]).astype(np.float32, copy=False)


def _texts(array: np.ndarray) -> list[str]:
    """Whole numbers read the same however they are stored, and NaN is empty."""

    def text(value: object) -> str:
        if isinstance(value, float):
            return "" if np.isnan(value) else str(value).removesuffix(".0")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    return [text(value).strip() for value in array.ravel().tolist()]
