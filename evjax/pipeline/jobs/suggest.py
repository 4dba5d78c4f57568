"""The unlabelled videos that are most worth labelling next."""

from typing import Unpack

from evjax.errors import UserError
from evjax.pipeline.execution.runtime import uses_cache
from evjax.pipeline.outputs import kinds, tables
from evjax.pipeline.stages.opening import Location, ModelOptions, open_model_job
from evjax.pipeline.stages.reading import ReadProblems, identify_set
from evjax.pipeline.stages.retrieval import MAX_CANDIDATES, most_worth_labelling
from evjax.records import Model, Suggestion


@uses_cache
def suggest(
    model: Model | Location,
    videos: Location,
    *,
    count: int = 10,
    out: Location | None = None,
    **options: Unpack[ModelOptions],
) -> list[Suggestion]:
    """Picks `count` doubtful and varied clips or moments, best first, from those that the model has no label for.

    `out` is a CSV whose `label` column is left empty: filled in, it is a set. The options are those of `predict_each`.
    """
    if not 1 <= count <= MAX_CANDIDATES:
        raise UserError(f"count must be from 1 to {MAX_CANDIDATES:,}, not {count}")
    job, problems = open_model_job(model, [videos], [(out, kinds.SUGGESTIONS)], **options), ReadProblems()
    clips = identify_set(job.sets[0], job.settings, job.runtime, problems)
    distinct = list({video.identity: video for video in reversed(clips)}.values())
    if not (suggestions := most_worth_labelling(job, distinct, count, problems)):
        raise UserError(f"{job.sets[0].name}: it has no readable video that the model was not trained on")
    if job.outputs:
        job.outputs.write(tables.list_to_fill_in(suggestions, job.model.events))
    return suggestions
