"""Features made of local descriptors: a vocabulary pools the descriptors of each volume into its encoding."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

from evjax.config.settings import LocalSettings
from evjax.features.protocol import Encoder, Extractor, Feature, TrainingSample
from evjax.io.storage.cache import Cache
from evjax.records import Vocabulary


class LocalFeature(Feature):
    """A subclass supplies the extractor. `settings` is a dataclass with at least its `rate` and its `encoding`."""

    version = 1  # Part of the cache key: raise it with any change to the descriptors.
    prior_weights: ClassVar[Mapping[str, float]] = {}  # By part of the descriptors; see `Encoder.prior_weight`.

    def __init__(self, name: str, settings: LocalSettings) -> None:
        self.name, self.settings = name, settings

    @abc.abstractmethod
    def extractor(self) -> Extractor: ...

    def descriptor_key(self) -> Any:
        """Descriptors outlast a change of encoding."""
        return self.name, self.version, {key: value for key, value in vars(self.settings).items() if key != "encoding"}

    def fit(self, sample: TrainingSample) -> Vocabulary:
        from evjax.features.pooling import fit_on_sample

        return fit_on_sample(self.name, self.settings.encoding, sample)

    def encoder(self, vocabulary: Vocabulary, levels: tuple[int, ...], cache: Cache) -> Encoder:
        from evjax.features.pooling import PoolingEncoder

        return PoolingEncoder(self.name, self.settings, vocabulary, levels, cache, self.prior_weights)
