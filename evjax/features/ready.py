"""Arrays that the user brings: chooses a distance for each, and prepares it for that distance."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from evjax.config.settings import Ready
from evjax.errors import UserError, log
from evjax.features.protocol import Encoder, Encodings, ExtractedClip, Feature, TrainingSample
from evjax.io.storage.cache import Cache, digest
from evjax.records import Clip, VideoSet, Vocabulary

_FAR, _WILD = 5, 100  # In radii of the usual range: where a value is held back, and where it is refused.
_SAMPLE = 2000  # Videos on which that range is measured.


class ReadyFeature(Feature):
    """All of a set's arrays, each as one part."""

    name = "ready"

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], settings: Ready) -> None:
        self._shapes, self._settings = shapes, settings

    @classmethod
    def like(cls, clip: Clip, settings: Ready) -> Self:
        return cls(clip.feature_shapes, settings)

    @classmethod
    def fitted(cls, vocabulary: Vocabulary, settings: Ready) -> Self:
        means = {key.removesuffix(".mean"): array for key, array in vocabulary.items() if key.endswith(".mean")}
        return cls({name: mean.shape for name, mean in means.items()}, settings)

    def check(self, videos: VideoSet, owner: str) -> None:
        if not (found := videos.clips[0].feature_shapes):
            raise UserError(f"{videos.name}: it holds videos, but {owner} has ready features")
        for name, shape in self._shapes.items():
            if name not in found:
                raise UserError(f"{videos.name}: it lacks features_{name}, which {owner} has")
            if found[name] != shape:
                raise UserError(
                    f"{videos.name}: features_{name} has (volumes, d) = {found[name]}, but {owner} has {shape}"
                )

    def fit(self, sample: TrainingSample) -> Vocabulary:
        """For each array, `<name>.mean` and `<name>.is_histogram`; and for real values, their usual range."""
        vocabulary, choice = {}, self._settings.distance
        for name, shape in self._shapes.items():
            domains = [[clip.features[name] for clip in clips] for clips in sample.domains]
            rows = domains[0]
            is_histogram = all(map(_is_histogram, rows)) if choice == "auto" else choice == "chi2"
            vocabulary[f"{name}.is_histogram"] = np.array(is_histogram)
            if choice == "auto":
                _state_distance(name, is_histogram, rows[0])
            if not is_histogram:
                vocabulary[f"{name}.median"], vocabulary[f"{name}.radius"] = _usual_range(domains)
                rows = [_within_range(clip, name, vocabulary, quiet=True) for clip in sample.domains[0]]
            mean = sum(row.mean(0, dtype=np.float64) for row in rows) / len(rows)
            vocabulary[f"{name}.mean"] = np.broadcast_to(mean, shape).astype(np.float32)
        return vocabulary

    def encoder(self, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache) -> Encoder:
        return _ReadyEncoder(list(self._shapes), vocabulary)


class _ReadyEncoder(Encoder):
    def __init__(self, names: Sequence[str], vocabulary: Vocabulary) -> None:
        self._names, self._vocabulary, self._key = names, vocabulary, digest(vocabulary)

    def metric(self, part: str) -> str:
        return "chi2" if self._vocabulary[f"{part}.is_histogram"] else "euclidean"

    def key(self, video: ExtractedClip) -> str:
        return digest(video.clip.features, video.clip.feature_rate, video.clip.start, self._key)

    def encode(self, video: ExtractedClip, spans: np.ndarray) -> Iterator[Encodings]:
        """Without a time axis, every window of a clip has the same encoding."""
        clip = video.clip
        arrays = {name: self._prepared(clip, name) for name in self._names}
        for span in spans:
            if clip.feature_rate:
                yield {name: _steps_within(each, clip, span).mean(0, keepdims=True) for name, each in arrays.items()}
            else:
                yield arrays

    def _prepared(self, clip: Clip, name: str) -> np.ndarray:
        """Histograms become shares. Real values are centred, which changes no distance and keeps products accurate."""
        if self.metric(name) == "euclidean":
            return _within_range(clip, name, self._vocabulary) - self._vocabulary[f"{name}.mean"]
        if (counts := clip.features[name]).min() < 0:
            raise UserError(
                f"{clip.path}: features_{name} is negative for {clip.name}, but is compared as a histogram; "
                "train with --config.ready.distance=euclidean"
            )
        return counts / np.maximum(counts.sum(-1, keepdims=True), np.float32(1e-30))


def _steps_within(steps: np.ndarray, clip: Clip, span: np.ndarray) -> np.ndarray:
    """The steps whose middles lie in a window, or else the nearest one."""
    first, last = np.ceil((clip.start + span) * clip.feature_rate - 0.5).astype(int)
    first = min(first, len(steps) - 1)
    return steps[first : max(last, first + 1)]


def _is_histogram(volumes: np.ndarray) -> bool:
    sums = volumes.sum(-1)
    are_shares = np.all((abs(sums - 1) < 1e-3) | (sums == 0)) or abs(sums.sum() - 1) < 1e-3
    return bool(volumes.shape[-1] > 1 and volumes.min() >= 0 and (are_shares or np.all(volumes % 1 == 0)))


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
