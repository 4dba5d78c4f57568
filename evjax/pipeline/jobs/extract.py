"""Features without learning: fills the cache for later jobs, or returns the encodings."""

from typing import NamedTuple, Unpack

from evjax.errors import UserError
from evjax.io.sets import read_set
from evjax.io.sets.attaching import attach_ready
from evjax.pipeline.execution.runtime import RunOptions, Runtime, uses_cache
from evjax.pipeline.stages.corpus import encode_corpus
from evjax.pipeline.stages.opening import Config, Location, TrainingSets, checked_outputs, load_settings
from evjax.pipeline.stages.reading import ReadProblems, fill_cache
from evjax.records import Channels


class Extracted(NamedTuple):
    videos: int
    unreadable: tuple[str, ...]


@uses_cache
def extract(*sets: Location, config: Config = "default", **options: Unpack[RunOptions]) -> Extracted:
    """Extracts the config's features from every video of the sets. The other arguments are those of `train`."""
    settings, runtime, problems = load_settings(config), Runtime.of(**options), ReadProblems()
    videos = [read_set(location, labels=False, must_exist=False) for location in sets]
    if ready := next((each for each in videos if not each.clips[0].has_video), None):
        raise UserError(f"{ready.name}: it holds ready features, so there is nothing to extract")
    checked_outputs(videos, [], runtime)
    outcomes = fill_cache([clip for each in videos for clip in each.clips], settings, runtime)
    return Extracted(sum(1 for _ in problems.readable(outcomes)), problems.lines)


@uses_cache
def encode(videos: Location, *, config: Config = "default", **options: Unpack[RunOptions]) -> Channels:
    """The encodings [volumes, dim] of each whole clip of a set, by channel, under vocabularies fitted on that set."""
    settings, runtime = load_settings(config), Runtime.of(**options)
    (clips,) = attach_ready([read_set(videos, labels=False)], settings.ready.files)
    checked_outputs([clips], [], runtime)
    return encode_corpus(TrainingSets(None, clips, None, ()), settings, runtime).channels
