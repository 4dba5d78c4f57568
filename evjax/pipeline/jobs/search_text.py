"""The moments of a set of videos that best fit a text. It needs no model and no labels."""

from dataclasses import replace
from typing import NamedTuple, Unpack

from evjax.errors import UserError
from evjax.io.sets import read_set
from evjax.methods.text_ranking import rank_by_text
from evjax.pipeline.execution.runtime import RunOptions, Runtime, uses_cache
from evjax.pipeline.outputs import kinds, tables
from evjax.pipeline.outputs.previews import Shot, filmstrips
from evjax.pipeline.stages.opening import Config, Location, checked_outputs, load_settings, within
from evjax.pipeline.stages.reading import ReadProblems
from evjax.pipeline.stages.text_index import TextIndex, joined_windows
from evjax.records import Clip
from evjax.report.pages import render

_MOST_DRAWN = 120
_PREVIEW_SECONDS = 4.0


class TextMatch(NamedTuple):
    """A moment that fits a text."""

    clip: Clip  # With the moment's `start` and `end`, in seconds from the start of the file.
    score: float  # Standard deviations above the mean of the set.


class TextSearchResults(NamedTuple):
    matches: tuple[TextMatch, ...]  # Best first. No two overlap.
    searched: int
    unreadable: tuple[str, ...]


@uses_cache
def search_text(
    text: str,
    videos: Location,
    *,
    count: int = 10,
    out: Location | None = None,
    config: Config = "best",
    **options: Unpack[RunOptions],
) -> TextSearchResults:
    """Finds the `count` clips, or moments of long videos, that best fit an English text.

    The first search of a set embeds its videos and keeps an index in the cache. Later ones read only the files whose
    size or time has changed. `out` is a folder for `results.csv` and `report.html`, and the options are those of
    `train`.
    """
    if not any(map(str.isalnum, text)):
        raise UserError('the text has no words in it; say what to look for, as in "a dog in the sea"')
    if count < 1:
        raise UserError(f"count must be at least 1, not {count}")
    settings, runtime, problems = load_settings(config), Runtime.of(**options), ReadProblems()
    searched = read_set(videos, labels=False, must_exist=False)
    outputs = checked_outputs([searched], within(out, kinds.SEARCH), runtime)
    index = TextIndex(searched, settings, runtime)
    channel, weights = index.text_weights(text.encode(errors="replace").decode())  # A shell may pass any bytes.
    indexed = index.update(channel, problems)
    if not any(len(each.spans) for each in indexed.values()):
        raise UserError(f"{searched.name}: none of its videos can be read, or they are all blank")
    windows = joined_windows(indexed, searched.clips)
    matches, shots = [], []
    for peak, start, end, score in rank_by_text(windows, weights, count):
        number = int(windows.clips[peak])
        clip, (first, last) = searched.clips[number], windows.spans[peak].tolist()
        matches.append(TextMatch(replace(clip, start=round(start, 2), end=round(end, 2)), score))
        seconds = min(last - first, _PREVIEW_SECONDS)
        shots.append(Shot(clip, indexed[number].content, max((first + last - seconds) / 2, 0), seconds))
    found = TextSearchResults(tuple(matches), len(indexed), problems.lines)
    if outputs:
        films = list(map(filmstrips(shots[:_MOST_DRAWN], runtime).get, shots[:_MOST_DRAWN]))
        outputs.write(tables.text_search_table(matches), render("search_text", text=text, found=found, films=films))
    return found
