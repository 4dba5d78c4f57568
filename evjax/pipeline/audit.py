"""The source videos whose labels are likeliest to be wrong."""

from typing import NamedTuple

import numpy as np

from evjax.errors import UserError
from evjax.io.outputs import Outputs
from evjax.io.tables import table_bytes
from evjax.pipeline import output_kinds
from evjax.pipeline.predict import inputs
from evjax.pipeline.runtime import Location, as_model
from evjax.records import BACKGROUND, Model


class Doubt(NamedTuple):
    path: str  # As the source set gave it.
    label: str
    likely_label: str  # The likeliest of the labels that it does not have.
    doubt: float  # The probability that the label is wrong.
    start: float


def audit(model: Model | Location, *, out: Location | None = None) -> list[Doubt]:
    """Every source label of a model, the most doubtful first. `out` is a CSV to write."""
    loaded = as_model(model)
    if "label_beliefs" not in loaded.details:
        raise UserError(f"{'the model' if model is loaded else model}: it was trained with no --source to audit")
    classes, doubts = (*loaded.events, BACKGROUND), []
    for video, beliefs in zip(loaded.videos, loaded.details["label_beliefs"], strict=True):
        likely = classes[np.where(np.isin(classes, video.labels), -1, beliefs).argmax()]
        for label in () if video.is_target else video.labels:
            doubts.append(
                Doubt(video.name, label, likely, max(1 - float(beliefs[classes.index(label)]), 0), video.start)
            )
    doubts.sort(key=lambda each: -each.doubt)
    if outputs := Outputs.at(out, output_kinds.AUDIT, inputs(model, [])):
        columns = len(Doubt._fields) - (not any(each.start for each in doubts))
        rows = (each._replace(doubt=round(each.doubt, 4))[:columns] for each in doubts)
        outputs.write(table_bytes(Doubt._fields[:columns], rows))
    return doubts
