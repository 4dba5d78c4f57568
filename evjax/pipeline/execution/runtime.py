"""Where a job runs, and where it keeps its cache."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict

import loky

from evjax.errors import UserError
from evjax.io.storage.atomic import check_writable
from evjax.io.storage.cache import Cache, cache_folder


class RunOptions(TypedDict, total=False):
    """The options of every job. They change no result.

    Attributes:
        cache: The cache folder; by default `EVJAX_CACHE`, or else `~/.cache/evjax`.
        workers: Processes that read videos; by default one for each core.
        cluster: The address or scheduler file of a Dask cluster, whose workers then read and score the videos.
    """

    cache: str | Path | None
    workers: int | None
    cluster: str | None


@dataclass(frozen=True)
class Runtime:
    cache: Cache
    workers: int
    cluster: str | None = None

    @classmethod
    def of(cls, cache: str | Path | None = None, workers: int | None = None, cluster: str | None = None) -> Self:
        if workers is not None and workers < 1:
            raise UserError(f"workers must be at least 1, not {workers}")
        folder = cache_folder(cache)
        check_writable(folder / "entry")
        Cache(folder).create()
        return cls(Cache(folder), workers or loky.cpu_count(), cluster or None)
