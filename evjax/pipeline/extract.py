"""Fills the cache with descriptors, so that later jobs decode nothing."""

import contextlib
from typing import NamedTuple

from evjax.errors import UnreadableVideo
from evjax.io.sets import read_set
from evjax.pipeline.describing import locate_each
from evjax.pipeline.embedding import embedded, embedding_features
from evjax.pipeline.progress import log, progress
from evjax.pipeline.runtime import Config, Location, Runtime, settings_of
from evjax.pipeline.workers import describe_all


class Extracted(NamedTuple):
    videos: int
    unreadable: tuple[str, ...]


def extract(
    *sets: Location, config: Config = "default", cache: Location | None = None, workers: int | None = None
) -> Extracted:
    """Extracts the config's features from every video of the sets. The other arguments are those of `train`."""
    settings, runtime = settings_of(config), Runtime.of(cache, workers)
    clips = [clip for location in sets for clip in read_set(location, labels=False, must_exist=False).clips]
    unreadable = []
    with contextlib.closing(
        describe_all(locate_each(clips, settings, runtime.cache), len(clips), settings, runtime)
    ) as outcomes:
        for outcome in progress(outcomes, len(clips), "Reading videos"):
            if isinstance(outcome, UnreadableVideo):
                log.warning("%s", outcome)
                unreadable.append(str(outcome))
                continue
            if outcome.warning:
                log.warning("%s: %s", outcome.clip.path, outcome.warning)
            for feature, model in embedding_features(settings).items() if outcome.located.entries else ():
                next(embedded(outcome, feature, model, runtime.cache))
    return Extracted(len(clips) - len(unreadable), tuple(unreadable))
