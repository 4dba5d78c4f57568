"""The model file: a zip of NumPy arrays and one JSON header. Loading it runs no code."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evjax.errors import UserError
from evjax.io.storage.archive import DAMAGE, Archive, ArchiveWriter
from evjax.io.storage.atomic import replacing
from evjax.io.storage.outputs import OutputKind, check_output
from evjax.records import Classifier, Concepts, FitDetails, Model, Scorer, SkippedVideo, TrainingVideo, Windowing

FORMAT = "evjax-model"
FORMAT_VERSION = 3


def _is_model(path: Path) -> bool:
    with Archive(path) as archive:
        return archive.header()["format"] == FORMAT


MODEL = OutputKind("a model", _is_model)


def save(model: Model, path: str | Path) -> None:
    """Writes a model to one file. It replaces an earlier model atomically, and no other kind of file."""
    check_output(Path(path), MODEL)
    with replacing(Path(path)) as file, ArchiveWriter(file) as writer:

        def store(folder: str, arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
            """Writes the arrays, and returns the member that holds each."""
            members = {name: f"{folder}/{number}" for number, name in enumerate(arrays)}
            writer.add({members[name]: array for name, array in arrays.items()})
            return members

        def scorer(folder: str, value: Scorer) -> dict[str, Any]:
            classifier = dict(vars(value.classifier))
            link, tail = classifier.pop("link"), classifier.pop("tail")
            # Sets of blocks differ in size, so encodings are stored end to end.
            flat = {name: np.concatenate(each, axis=None) for name, each in value.support.items()}
            shapes = {name: np.array([encoding.shape for encoding in each]) for name, each in value.support.items()}
            return {
                "support": store(f"{folder}/support", flat),
                "shapes": store(f"{folder}/shapes", shapes),
                "metrics": value.metrics,
                "classifier": store(f"{folder}/classifier", classifier),
                "link": link,
                "tail": tail if math.isfinite(tail) else None,
                "linear": store(f"{folder}/linear", value.linear),
            }

        def stored_concepts(value: Concepts) -> dict[str, Any]:
            arrays = {name: array for name, array in vars(value).items() if isinstance(array, np.ndarray)}
            plain = {name: each for name, each in vars(value).items() if name not in arrays}
            detectors = value.detectors and scorer("detectors", value.detectors)
            return plain | {"detectors": detectors, "arrays": store("concepts", arrays)}

        concepts = model.concepts
        header = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "settings": model.settings,
            "events": model.events,
            "vocabularies": {name: store(f"vocabularies/{name}", each) for name, each in model.vocabularies.items()},
            "scorer": scorer("scorer", model.scorer),
            "concepts": concepts and stored_concepts(concepts),
            "videos": [dataclasses.asdict(video) for video in model.videos],
            "details": store("details", model.details.arrays()),
            "warnings": model.warnings,
            "skipped": model.skipped,
            "windowing": model.windowing,
        }
        writer.add_header(header)


def load(path: str | Path) -> Model:
    """Reads a model that `evjax train` or `evjax.save` wrote."""
    if not Path(path).is_file():
        raise UserError(f"{path}: {'not a model file' if Path(path).exists() else 'no such model file'}")
    try:
        with Archive(Path(path)) as archive:
            return _read(archive, path)
    except PermissionError:
        raise UserError(f"{path}: no permission to read it") from None
    except (*DAMAGE, TypeError, AttributeError, IndexError):
        raise UserError(f"{path}: not an evjax model, or a damaged one") from None


def _migrate(header: dict[str, Any]) -> None:
    """Brings the header of an earlier format up to this one."""
    if header["version"] < 2:  # Such a model learned from videos with their bars.
        header["settings"]["crop_bars"] = False
    if header["version"] < 3:  # It kept skipped videos among its warnings, and concepts' arrays among its details.
        settings = header["settings"]
        settings["crop_borders"] = settings["split_long"] = settings["motion"]["robust"] = False
        lines = [line for line in header["warnings"] if line.startswith("skipped ")]
        header["skipped"] = [line.removeprefix("skipped ").split(": ", 1) for line in lines]
        header["warnings"] = [line for line in header["warnings"] if not line.startswith("skipped ")]
        if header["concepts"]:
            names = {"training_scores": "concept_scores", "profiles": "concept_profiles"}
            names |= {name: name for name in ("recovered_scores", "recovery_weights")}
            header["concepts"]["arrays"] = {new: header["details"].pop(old) for new, old in names.items()}


def _read(archive: Archive, path: str | Path) -> Model:
    header = archive.header()
    if header["format"] != FORMAT:
        raise ValueError("another kind of file")
    if header["version"] > FORMAT_VERSION:
        raise UserError(
            f"{path}: saved in model format {header['version']}, newer than this evjax reads; upgrade evjax"
        )

    _migrate(header)

    def arrays(members: Mapping[str, str]) -> dict[str, np.ndarray]:
        return {name: archive[member] for name, member in members.items()}

    def scorer(stored: Mapping[str, Any]) -> Scorer:
        shapes = arrays(stored["shapes"])
        support = {
            name: list(map(np.reshape, np.split(flat, shapes[name].prod(1).cumsum()[:-1]), shapes[name]))
            for name, flat in arrays(stored["support"]).items()
        }
        classifier = Classifier(
            **arrays(stored["classifier"]), link=stored["link"], tail=stored.get("tail") or math.inf
        )
        return Scorer(support, stored["metrics"], classifier, arrays(stored["linear"]))

    if concepts := header["concepts"]:
        detectors = concepts["detectors"] and scorer(concepts["detectors"])
        learned = arrays(concepts.pop("arrays"))
        concepts = Concepts(**concepts | learned | {"names": tuple(concepts["names"]), "detectors": detectors})
    return Model(
        settings=header["settings"],
        events=tuple(header["events"]),
        vocabularies={name: arrays(members) for name, members in header["vocabularies"].items()},
        scorer=scorer(header["scorer"]),
        concepts=concepts,
        videos=tuple(TrainingVideo(**video | {"labels": tuple(video["labels"])}) for video in header["videos"]),
        details=FitDetails.of_arrays(arrays(header["details"])),
        warnings=tuple(header["warnings"]),
        skipped=tuple(map(SkippedVideo._make, header["skipped"])),
        windowing=header.get("windowing") and Windowing(*header["windowing"]),
    )
