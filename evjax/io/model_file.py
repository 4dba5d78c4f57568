"""The model file: a zip of NumPy arrays and one JSON header. Loading it runs no code."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from evjax.errors import UserError
from evjax.io.archive import DAMAGE, Archive, ArchiveWriter
from evjax.io.atomic import replacing
from evjax.records import Classifier, Model, TrainingVideo

FORMAT = "evjax-model"
FORMAT_VERSION = 1


def save_model(model: Model, path: str | Path) -> None:
    """Writes a model to one file, replacing an earlier one atomically."""
    groups: dict[str, Mapping[str, np.ndarray]] = {
        # Sets of blocks differ in size, so encodings are stored end to end.
        "support": {name: np.concatenate(each, axis=None) for name, each in model.support.items()},
        "shapes": {name: np.array([encoding.shape for encoding in each]) for name, each in model.support.items()},
        "classifier": vars(model.classifier),
        "details": model.details,
        **{f"vocabulary.{feature}": arrays for feature, arrays in model.vocabularies.items()},
    }
    header = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "settings": model.settings,
        "events": model.events,
        "metrics": model.metrics,
        "videos": [dataclasses.asdict(video) for video in model.videos],
        "warnings": model.warnings,
        "arrays": {group: list(arrays) for group, arrays in groups.items()},
    }
    with replacing(Path(path)) as file, ArchiveWriter(file) as writer:
        writer.add_header(header)
        for group, arrays in groups.items():
            writer.add({f"{group}/{name}": array for name, array in arrays.items()})


def load_model(path: str | Path) -> Model:
    """Reads a model that `evjax train` or `evjax.save` wrote."""
    if not Path(path).is_file():
        raise UserError(f"{path}: {'not a model file' if Path(path).exists() else 'no such model file'}")
    try:
        with Archive(Path(path)) as archive:
            return _read(archive, path)
    except PermissionError:
        raise UserError(f"{path}: no permission to read it") from None
    except (*DAMAGE, TypeError, AttributeError):
        raise UserError(f"{path}: not an evjax model, or a damaged one") from None


def _split(flat: np.ndarray, shapes: np.ndarray) -> list[np.ndarray]:
    return list(map(np.reshape, np.split(flat, shapes.prod(1).cumsum()[:-1]), shapes))


def _read(archive: Archive, path: str | Path) -> Model:
    header = archive.header()
    if header["format"] != FORMAT:
        raise ValueError("another kind of file")
    if header["version"] > FORMAT_VERSION:
        raise UserError(
            f"{path}: saved in model format {header['version']}, newer than this evjax reads; upgrade evjax"
        )
    groups = {group: {name: archive[f"{group}/{name}"] for name in names} for group, names in header["arrays"].items()}
    shapes = groups.pop("shapes")
    return Model(
        settings=header["settings"],
        events=tuple(header["events"]),
        support={name: _split(flat, shapes[name]) for name, flat in groups.pop("support").items()},
        metrics=header["metrics"],
        classifier=Classifier(**groups.pop("classifier")),
        details=groups.pop("details"),
        vocabularies={group.removeprefix("vocabulary."): arrays for group, arrays in groups.items()},
        videos=tuple(TrainingVideo(**{**video, "labels": tuple(video["labels"])}) for video in header["videos"]),
        warnings=tuple(header["warnings"]),
    )
