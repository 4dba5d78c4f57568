"""Published distance matrices and features, as studies with their official rounds."""

import io
import zipfile
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from evjax import ops
from evjax.studies import Round, Study


def _study(
    distances: dict[str, np.ndarray], labels: np.ndarray, is_target: np.ndarray, events: tuple[str, ...]
) -> Study:
    matrices = np.array(list(distances.values()), np.float32)
    return Study(matrices, tuple(distances), events, labels.astype(np.float32), is_target, np.arange(len(is_target)))


def _one_against_rest(classes: np.ndarray) -> np.ndarray:
    return np.where(np.unique(classes)[:, None] == classes.ravel(), 1, -1)


def duan_archive(path: Path) -> tuple[Study, list[Round]]:
    """Duan et al.'s `distance_matrix.zip`, or a folder unpacked from it. Its consumer videos come first."""
    root = path if path.is_dir() else zipfile.Path(path)

    def walk(folder: Path | zipfile.Path) -> list[Path | zipfile.Path]:
        visible = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__")))
        return [file for entry in visible for file in (walk(entry) if entry.is_dir() else [entry])]

    files = {file.name: file for file in walk(root)}

    def read(name: str) -> dict[str, np.ndarray]:
        variables = loadmat(io.BytesIO(files[f"{name}.mat"].read_bytes()))
        return {key: value for key, value in variables.items() if not key.startswith("__")}

    distances = {
        f"{feature.lower()}/L{level}": read(f"dist_{feature}_L{level}")["distMat"]
        for feature in ("SIFT", "STIP")
        for level in (0, 1)
    }
    count = len(distances["sift/L0"])
    labels = next(value for value in read("labels").values() if count in value.shape)
    labels = _one_against_rest(labels) if labels.size == count else np.where(labels > 0, 1, -1)
    labels = labels.T if len(labels) == count else labels
    splits = [read(name.removesuffix(".mat")) for name in sorted(files) if name.removesuffix(".mat").isdigit()]
    rounds = [Round(*(split[key].ravel().astype(int) - 1 for key in ("training_ind", "test_ind"))) for split in splits]
    # Only consumer videos are ever tested.
    is_target = np.arange(count) <= max(each.test.max() for each in rounds)
    rounds = [Round(np.union1d(each.labelled, np.flatnonzero(~is_target)), each.test) for each in rounds]
    return _study(distances, labels, is_target, tuple(f"event {k + 1}" for k in range(len(labels)))), rounds


def kodak(folder: Path) -> tuple[Study, list[Round]]:
    """SIFT distances among the 195 consumer videos alone, with Duan et al.'s five splits."""
    splits = np.load(folder / "kodak_splits.npz")
    distances = {f"sift/{name}": matrix for name, matrix in np.load(folder / "kodak_distances.npz").items()}
    count = len(distances["sift/L0"])
    study = _study(distances, splits["labels_pm1"][:count].T, np.ones(count, bool), tuple(map(str, splits["events"])))
    return study, list(map(Round, splits["train_idx_kodak"], splits["test_idx"]))


def office_caltech(folder: Path, source: str, target: str) -> tuple[Study, list[Round]]:
    """Chi-square distances between SURF word histograms, with the 20 official splits of one pair of domains."""
    surf, splits = np.load(folder / "office_caltech_surf.npz"), np.load(folder / "office_caltech_splits.npz")
    counts, classes = (np.concatenate([surf[f"{kind}_{source}"], surf[f"{kind}_{target}"]]) for kind in "Xy")
    first = len(surf[f"y_{source}"])
    distances = {"surf": np.asarray(ops.chi2_distances(counts / counts.sum(1, keepdims=True)))}
    study = _study(distances, _one_against_rest(classes), np.arange(len(counts)) >= first, tuple(surf["classes"]))
    parts = (splits[f"{source}_{target}_{part}"] for part in ("train_source", "train_target", "test_target"))
    return study, [
        Round(np.r_[sources, first + targets], first + test) for sources, targets, test in zip(*parts, strict=True)
    ]
