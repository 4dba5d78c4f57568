"""Features that the user brings: chooses a distance for each, and prepares it for that distance."""

from collections.abc import Mapping, Sequence

import numpy as np

from evjax.config.settings import Ready
from evjax.errors import UserError
from evjax.records import Clip

READY = "ready"  # Stands where a feature's name does, in vocabularies and channels.
CONCEPTS = "concepts"  # The channel of concept scores, and the ready feature that holds a user's own.


def _is_histogram(volumes: np.ndarray) -> bool:
    sums = volumes.sum(-1)
    are_shares = np.all((abs(sums - 1) < 1e-3) | (sums == 0)) or abs(sums.sum() - 1) < 1e-3
    return bool(volumes.shape[-1] > 1 and volumes.min() >= 0 and (are_shares or np.all(volumes % 1 == 0)))


def fit_ready(clips: Sequence[Clip], names: Sequence[str], settings: Ready) -> dict[str, np.ndarray]:
    """For each feature, `<name>.mean` [volumes, d] and `<name>.is_histogram`."""
    vocabulary = {}
    for name in names:
        rows = [clip.features[name] for clip in clips]
        is_histogram = all(map(_is_histogram, rows)) if settings.distance == "auto" else settings.distance == "chi2"
        mean = sum(row.mean(0, dtype=np.float64) for row in rows) / len(rows)
        vocabulary[f"{name}.mean"] = np.broadcast_to(mean, rows[0].shape).astype(np.float32)
        vocabulary[f"{name}.is_histogram"] = np.array(is_histogram)
    return vocabulary


def ready_shapes(vocabulary: Mapping[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {key.removesuffix(".mean"): array.shape for key, array in vocabulary.items() if key.endswith(".mean")}


def ready_metric(vocabulary: Mapping[str, np.ndarray], name: str) -> str:
    return "chi2" if vocabulary[f"{name}.is_histogram"] else "euclidean"


def encode_ready(clip: Clip, vocabulary: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Histograms become shares. Real values are centred, which changes no distance and keeps products accurate."""
    encodings = {}
    for name in ready_shapes(vocabulary):
        volumes = clip.features[name]
        if ready_metric(vocabulary, name) == "euclidean":
            encodings[name] = volumes - vocabulary[f"{name}.mean"]
        elif volumes.min() < 0:
            raise UserError(
                f"{clip.path}: features_{name} is negative for {clip.name}, but is compared as a histogram; "
                "train with --config.ready.distance=euclidean"
            )
        else:
            encodings[name] = volumes / np.maximum(volumes.sum(-1, keepdims=True), np.float32(1e-30))
    return encodings
