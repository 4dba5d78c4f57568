"""The short way to a feature of your own: a function from a few frames to a vector."""

import abc
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evjax.config.settings import Encoding
from evjax.errors import UserError
from evjax.features.local import LocalFeature
from evjax.features.protocol import Encoder, Extractor, TrainingSample
from evjax.io.storage.cache import Cache, digest
from evjax.io.video import View
from evjax.records import Descriptors, Vocabulary


class _Settings(NamedTuple):
    rate: float
    encoding: Encoding


class FrameFeature(LocalFeature):
    """Subclass it, set `name`, write `describe`, and put an instance into `config.features`.

    Attributes:
        rate: Frames sampled a second.
        height: Pixels on a frame's shorter side.
        color: Whether frames are RGB or grey.
        length: Consecutive frames that `describe` is given. It is called once for each new frame.
        pooling: How a window's vectors become its encoding: `average`, compared by Euclidean distance; `histogram`,
            their sum as shares, compared by chi-square; or, with a learned vocabulary, `fisher` or `words`.
        version: Raise it when the vectors change, so that models trained on the old ones refuse the new. The cache
            also follows the code of the class and the attributes of the instance, but not the functions that it calls.
    """

    rate, height, color, length, pooling = 4.0, 64, False, 1, "average"

    def __init__(self) -> None:
        pass

    @abc.abstractmethod
    def describe(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [length, H, W] or [length, H, W, 3] -> a vector [dim], or any number of them [n, dim]."""

    @property
    def settings(self) -> _Settings:  # type: ignore[override]
        return _Settings(self.rate, Encoding(self.pooling))

    def extractor(self) -> Extractor:
        return _SlidingExtractor(self)

    def descriptor_key(self) -> Any:
        classes = type(self).__mro__[: type(self).__mro__.index(FrameFeature)]
        members = {name: value for each in reversed(classes) for name, value in vars(each).items()}
        return self._identity(), [list(_constants(getattr(value, "__code__", value))) for value in members.values()]

    def fit(self, sample: TrainingSample) -> Vocabulary:
        return {**super().fit(sample), "identity": np.frombuffer(self._identity().encode(), np.uint8)}

    def encoder(self, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache) -> Encoder:
        if bytes(vocabulary.get("identity", b"")) != self._identity().encode():
            raise UserError(f"the feature {self.name} has another version or other attributes than it had in training")
        return super().encoder(vocabulary, levels, cache)

    def _identity(self) -> str:
        attributes = {name: list(_constants(value)) for name, value in vars(self).items()}
        return digest(self.name, self.version, self.rate, self.height, self.color, self.length, attributes)


def _constants(value: object) -> Iterator[Any]:
    """The numbers, text, arrays and bytecode within a value. Other objects have no stable digest, and are left out."""
    if isinstance(value, types.CodeType):
        yield from _constants((value.co_code.hex(), value.co_names, value.co_consts))
    elif isinstance(value, list | tuple | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _constants(item)
    elif isinstance(value, str | int | float | np.ndarray | np.generic):
        yield np.asarray(value)


class _SlidingExtractor:
    def __init__(self, feature: FrameFeature) -> None:
        self.view, self._feature = View(feature.rate, feature.height, feature.color), feature
        self._frames: list[np.ndarray] = []
        self._count = 0

    def push(self, frame: np.ndarray) -> Descriptors | None:
        self._frames, self._count = [*self._frames, frame][-self._feature.length :], self._count + 1
        return self._describe(self._frames) if len(self._frames) == self._feature.length else None

    def finish(self) -> Descriptors | None:
        """A clip of too few frames repeats its last."""
        missing = self._feature.length - len(self._frames)
        return self._describe(self._frames + self._frames[-1:] * missing) if missing else None

    def _describe(self, frames: list[np.ndarray]) -> Descriptors:
        vectors = np.atleast_2d(np.asarray(self._feature.describe(np.array(frames)), np.float32))
        if vectors.ndim != 2 or not np.isfinite(vectors).all():
            raise ValueError(f"the feature {self._feature.name} must give finite numbers, [dim] or [n, dim]")
        middle = (self._count - (len(self._frames) + 1) / 2) / self.view.rate
        return Descriptors(np.tile(np.array([middle, 0.5, 0.5], np.float32), (len(vectors), 1)), {"vector": vectors})
