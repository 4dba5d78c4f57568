"""Features that the user brings: chooses a distance for each, and prepares it for that distance."""

from collections.abc import Mapping, Sequence

import numpy as np

from evjax.config.settings import Ready
from evjax.errors import UserError, log
from evjax.records import Clip

READY = "ready"  # Stands where a feature's name does, in vocabularies and channels.
CONCEPTS = "concepts"  # The channel of concept scores, and the ready feature that holds a user's own.
_FAR, _WILD = 5, 100  # In radii of the usual range: where a value is held back, and where it is refused.
_SAMPLE = 2000  # Videos on which that range is measured.


def _is_histogram(volumes: np.ndarray) -> bool:
    sums = volumes.sum(-1)
    are_shares = np.all((abs(sums - 1) < 1e-3) | (sums == 0)) or abs(sums.sum() - 1) < 1e-3
    return bool(volumes.shape[-1] > 1 and volumes.min() >= 0 and (are_shares or np.all(volumes % 1 == 0)))


def fit_ready(
    clips: Sequence[Clip], others: Sequence[Clip], names: Sequence[str], settings: Ready
) -> dict[str, np.ndarray]:
    """For each feature, `<name>.mean` [volumes, d] and `<name>.is_histogram`; and for real values, their usual range.

    `clips` decide the distance and the mean. The range also takes in the `others`, which may be of another domain.
    """
    vocabulary = {}
    for name in names:
        rows = [clip.features[name] for clip in clips]
        is_histogram = all(map(_is_histogram, rows)) if settings.distance == "auto" else settings.distance == "chi2"
        vocabulary[f"{name}.is_histogram"] = np.array(is_histogram)
        if settings.distance == "auto":
            _state_distance(name, is_histogram, rows[0])
        if not is_histogram:
            vocabulary[f"{name}.median"], vocabulary[f"{name}.radius"] = _usual_range(
                [rows, [clip.features[name] for clip in others]]
            )
            rows = [_within_range(clip, name, vocabulary, quiet=True) for clip in clips]
        mean = sum(row.mean(0, dtype=np.float64) for row in rows) / len(rows)
        vocabulary[f"{name}.mean"] = np.broadcast_to(mean, rows[0].shape).astype(np.float32)
    return vocabulary


def _state_distance(name: str, is_histogram: bool, example: np.ndarray) -> None:
    if is_histogram and example.sum(-1).max() > 1.001:
        log.warning(
            "features_%s holds whole numbers, so it is taken for counts, and compared as shares by chi-square; "
            "if they are not counts, set --config.ready.distance=euclidean",
            name,
        )
    else:
        log.info("features_%s is compared by %s", name, "chi-square" if is_histogram else "Euclidean distance")


def _usual_range(domains: Sequence[Sequence[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and the distance from it within which three in four vectors of every domain lie."""
    samples = [np.concatenate(rows[:: -(-len(rows) // _SAMPLE)]) for rows in domains if rows]
    median = np.median(samples[0], axis=0)
    lengths = [np.linalg.norm(sample.astype(float) - median, axis=1) for sample in samples]
    radii = [np.quantile(each[each > 0], 0.75, method="lower") for each in lengths if each.any()]
    return median, np.array(max(radii, default=np.inf), np.float32)


def _within_range(clip: Clip, name: str, vocabulary: Mapping[str, np.ndarray], quiet: bool = False) -> np.ndarray:
    """Holds back a value that would dwarf all other differences, and refuses one that cannot be a measurement."""
    volumes = clip.features[name]
    if f"{name}.radius" not in vocabulary:  # Models of formats 1 and 2 take values as they are.
        return volumes
    median, radius = vocabulary[f"{name}.median"], vocabulary[f"{name}.radius"]
    deviations = abs(volumes - median) / radius
    if deviations.max() <= _FAR:
        return volumes
    cell = np.unravel_index(deviations.argmax(), deviations.shape)
    found = (
        f"{clip.path}: features_{name} holds {volumes[cell]:g} in row {clip.name}, column {cell[-1]}, "
        f"which is {deviations.max():,.0f} times as far from the median as whole rows usually are"
    )
    if deviations.max() > _WILD:
        raise UserError(f"{found}; fill in a missing value or, if it is real, take logarithms")
    if not quiet:
        log.warning("%s; it counts as %d times as far", found, _FAR)
    return np.where(deviations > _FAR, median + np.sign(volumes - median) * _FAR * radius, volumes)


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
            encodings[name] = _within_range(clip, name, vocabulary) - vocabulary[f"{name}.mean"]
        elif volumes.min() < 0:
            raise UserError(
                f"{clip.path}: features_{name} is negative for {clip.name}, but is compared as a histogram; "
                "train with --config.ready.distance=euclidean"
            )
        else:
            encodings[name] = volumes / np.maximum(volumes.sum(-1, keepdims=True), np.float32(1e-30))
    return encodings
