"""The videos nearest to a query, by aligned space-time pyramid matching."""

import itertools
from typing import NamedTuple, Unpack

from evjax.errors import UnreadableVideo, UserError
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import uses_cache
from evjax.pipeline.outputs import kinds, tables
from evjax.pipeline.outputs.previews import Shot, filmstrips
from evjax.pipeline.stages.opening import Location, ModelOptions, open_model_job, within
from evjax.pipeline.stages.reading import ReadProblems, extract_all, read_on_cluster
from evjax.pipeline.stages.retrieval import nearest_moments
from evjax.records import Match, Model
from evjax.report.pages import render

_MOST_DRAWN = 60


class SearchResults(NamedTuple):
    matches: tuple[Match, ...]  # Nearest first.
    searched: int
    unreadable: tuple[str, ...]


@uses_cache
def search(
    model: Model | Location,
    query: Location,
    videos: Location,
    *,
    count: int = 10,
    out: Location | None = None,
    **options: Unpack[ModelOptions],
) -> SearchResults:
    """Finds the `count` clips or moments of a set that are nearest to a query, with a model's features.

    `query` is a set of one video, and `out` a folder for `results.csv` and `report.html`. The options are those of
    `predict_each`.
    """
    if count < 1:
        raise UserError(f"count must be at least 1, not {count}")
    job, problems = open_model_job(model, [query, videos], within(out, kinds.SEARCH), **options), ReadProblems()
    (asked, searched), settings, runtime = job.sets, job.settings, job.runtime
    if len(asked.clips) > 1:
        raise UserError(f"{asked.name}: the query must be one video, and this holds {len(asked.clips):,}")
    read_on_cluster(searched.clips, settings, runtime)
    total = len(searched.clips)
    with extract_all(itertools.chain(asked.clips, searched.clips), 1 + total, settings, runtime) as outcomes:
        if isinstance(example := next(outcomes), UnreadableVideo):
            raise example
        nearest, seen = nearest_moments(job, example, problems.readable(progress(outcomes, total, "Searching")), count)
    if not nearest:
        raise UserError(
            f"{searched.name}: none of its videos can be read, or the model's features find nothing in them"
        )
    found = SearchResults(tuple(match for _, match in nearest), seen, problems.lines)
    if job.outputs:
        drawn = [example, *(video for video, _ in nearest[:_MOST_DRAWN])]
        crops = settings.crop_bars, settings.crop_borders
        shots = [Shot(each.clip, each.content, each.clip.start, each.duration, 2, 180, crops) for each in drawn]
        query_film, *films = map(filmstrips(shots, runtime).get, shots)
        page = render("search", found=found, query=example.clip, query_film=query_film, films=films)
        job.outputs.write(tables.search_table(found.matches), page)
    return found
