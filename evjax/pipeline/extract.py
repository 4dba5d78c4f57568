"""Fills the cache with descriptors, so that later jobs decode nothing."""

import contextlib
import functools
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.io.sets import read_set
from evjax.pipeline.checks import check_spans
from evjax.pipeline.cluster import spread
from evjax.pipeline.describing import Described, Located
from evjax.pipeline.embedding import embedded, embedding_features
from evjax.pipeline.progress import progress
from evjax.pipeline.reading import Outcome, describe_all, sifted
from evjax.pipeline.runtime import Config, Location, Runtime, settings_of
from evjax.records import Clip


class Extracted(NamedTuple):
    videos: int
    unreadable: tuple[str, ...]


def extract(
    *sets: Location,
    config: Config = "default",
    cache: Location | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Extracted:
    """Extracts the config's features from every video of the sets. The other arguments are those of `train`."""
    settings, runtime = settings_of(config), Runtime.of(cache, workers, cluster)
    videos = [read_set(location, labels=False, must_exist=False) for location in sets]
    if ready := next((each for each in videos if each.clips[0].features), None):
        raise UserError(f"{ready.name}: it holds ready features, so there is nothing to extract")
    check_spans(videos, runtime)
    clips = [clip for each in videos for clip in each.clips]
    unreadable: list[str] = []
    read = sum(1 for _ in sifted(_extracted(clips, settings, runtime), unreadable))
    return Extracted(read, tuple(unreadable))


def fill_cache(clips: Sequence[Clip | Located], settings: Settings, runtime: Runtime) -> None:
    """Unreadable videos are passed over in silence, for the job that follows to report."""
    deque(_extracted(clips, settings, runtime), 0)


def _extracted(clips: Sequence[Clip | Located], settings: Settings, runtime: Runtime) -> Iterator[Outcome]:
    with contextlib.closing(spread(functools.partial(_extract, settings), clips, len(clips), runtime)) as outcomes:
        yield from progress(outcomes, len(clips), "Reading videos")


def _extract(settings: Settings, clips: Iterable[Clip | Located], count: int, runtime: Runtime) -> Generator[Outcome]:
    with describe_all(clips, count, settings, runtime) as read:
        for outcome in read:
            if isinstance(outcome, Described) and outcome.located.entries:
                for feature, model in embedding_features(settings).items():
                    next(embedded(outcome, feature, model, runtime.cache))
            yield outcome
