"""Where a job runs and what it is configured with. The runtime changes no result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import loky
from ml_collections import ConfigDict

from evjax import config as configs
from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.io.atomic import check_writable
from evjax.io.cache import Cache, cache_folder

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
        return cls(Cache(folder), workers or loky.cpu_count(), cluster or None)


def settings_of(config: Config) -> Settings:
    values = (config if isinstance(config, ConfigDict) else configs.load(config)).to_dict()
    for section in values.values():
        # A model must find a network's folder from any working directory.
        if isinstance(section, dict) and section.get("model") and Path(str(section["model"])).expanduser().is_dir():
            section["model"] = str(Path(section["model"]).expanduser().absolute())
    return configs.to_settings(values)
