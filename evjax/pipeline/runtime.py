"""Where a job runs and what it is configured with. The runtime changes no result."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import loky
from ml_collections import ConfigDict

from evjax import config as configs
from evjax.config.checking import flatten
from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.io.atomic import check_writable
from evjax.io.cache import Cache, cache_folder
from evjax.io.model_file import load_model
from evjax.records import Model

Location = str | Path
Locations = Location | Sequence[Location]  # Several sets are joined.
Config: TypeAlias = Location | ConfigDict


@dataclass(frozen=True)
class Runtime:
    cache: Cache
    workers: int
    cluster: str | None = None  # The address of a Dask scheduler.

    @classmethod
    def of(cls, cache: Location | None = None, workers: int | None = None, cluster: str | None = None) -> Self:
        if workers is not None and workers < 1:
            raise UserError(f"workers must be at least 1, not {workers}")
        folder = cache_folder(cache)
        check_writable(folder / "entry")
        Cache(folder).create()
        return cls(Cache(folder), workers or loky.cpu_count(), cluster or None)


def settings_of(config: Config) -> Settings:
    values = (config if isinstance(config, ConfigDict) else configs.load(config)).to_dict()
    for section in values.values():
        # A model must find a network's folder from any working directory.
        if isinstance(section, dict) and section.get("model") and Path(str(section["model"])).expanduser().is_dir():
            section["model"] = str(Path(section["model"]).expanduser().absolute())
    return configs.to_settings(values)


def as_model(
    model: Model | Location, config: Config | None = None, overrides: Mapping[str, str] | None = None
) -> Model:
    """A model or its file, pointed at the networks that a config or its overrides name.

    A model keeps every other setting of its training.
    """
    loaded = model if isinstance(model, Model) else load_model(model)
    if config is None and not overrides:
        return loaded
    trained = configs.to_settings(loaded.settings)
    wanted = ConfigDict(dataclasses.asdict(trained if config is None else settings_of(config)), type_safe=False)
    configs.override(wanted, overrides or {})
    old, new = (flatten(dataclasses.asdict(each)) for each in (trained, settings_of(wanted)))
    movable = [f"{feature}.model" for feature in trained.features]
    if fixed := [name for name in old if old[name] != new[name] and name not in movable]:
        raise UserError(
            f"the setting {fixed[0]} cannot be changed here: the model keeps the value of its training, {old[fixed[0]]}"
        )
    vocabularies = {
        feature: {name: array for name, array in arrays.items() if name != "revision" or is_unmoved}
        for feature, arrays in loaded.vocabularies.items()
        for is_unmoved in [old.get(f"{feature}.model") == new.get(f"{feature}.model")]
    }
    return dataclasses.replace(loaded, settings=dataclasses.asdict(settings_of(wanted)), vocabularies=vocabularies)
