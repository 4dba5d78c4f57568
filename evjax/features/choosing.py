"""Makes the features that a config names, that a set brings with it, or that a model was trained with."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace

from evjax.config.settings import FEATURES, Settings
from evjax.errors import NothingFound, UserError
from evjax.features.protocol import Feature
from evjax.features.ready import ReadyFeature
from evjax.records import Clip, Vocabulary


def video_features(settings: Settings) -> list[Feature]:
    """The features of `settings.features`, which holds names of built-in ones and objects of the user's."""
    features = [
        pkgutil.resolve_name(FEATURES[each])(each, getattr(settings, each)) if isinstance(each, str) else each
        for each in settings.features
    ]
    custom = [each.name for each in settings.features if not isinstance(each, str)]
    for name in custom:
        if not name.isidentifier() or name in (*FEATURES, ReadyFeature.name) or custom.count(name) > 1:
            raise UserError(f"the setting features: {name!r} cannot name a feature; choose one word that no other has")
    return features


def training_features(settings: Settings, example: Clip) -> list[Feature]:
    """The features for learning from clips like this one."""
    ready = [ReadyFeature.like(example, settings.ready)] if example.features else []
    return [*(video_features(settings) if example.has_video else ()), *ready]


def model_features(settings: Settings, vocabularies: Mapping[str, Vocabulary]) -> list[Feature]:
    """The features that a model has vocabularies for."""
    vocabulary = vocabularies.get(ReadyFeature.name)
    ready = [ReadyFeature.fitted(vocabulary, settings.ready)] if vocabulary else []
    return [*(each for each in video_features(settings) if each.name in vocabularies), *ready]


def without_motion(settings: Settings, error: NothingFound) -> Settings:
    """The settings for videos in which nothing moves. If it was another feature that found nothing, raises that."""
    if error.feature != "motion":
        raise error
    return replace(settings, features=tuple(each for each in settings.features if each != "motion") or ("appearance",))
