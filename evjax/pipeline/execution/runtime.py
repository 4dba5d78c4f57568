"""Where a job runs, and where it keeps its cache."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, cast

import loky

from evjax.errors import UserError
from evjax.io.storage.atomic import Unwritable, check_writable
from evjax.io.storage.cache import Cache, cache_folder
from evjax.io.storage.eviction import leased

Job = TypeVar("Job", bound=Callable)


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
        # A cluster passes its results through the cache. Any other job can do without.
        with contextlib.suppress(*() if cluster else (Unwritable,)):
            check_writable(folder / "entry")
            Cache(folder).create()
        return cls(Cache(folder), workers or loky.cpu_count(), cluster or None)


def uses_cache(job: Job) -> Job:
    """Makes a job hold a lease on its `cache` while it runs, and keep the cache within its size."""

    @functools.wraps(job)
    def call(*arguments: Any, **options: Any) -> Any:
        with leased(Cache(cache_folder(options.get("cache")))):
            return job(*arguments, **options)

    @functools.wraps(job)
    def generate(*arguments: Any, **options: Any) -> Iterator[Any]:
        with leased(Cache(cache_folder(options.get("cache")))):
            yield from job(*arguments, **options)

    return cast(Job, generate if inspect.isgeneratorfunction(job) else call)
