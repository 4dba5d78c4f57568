"""The source videos whose labels are likeliest to be wrong."""

from evjax.errors import UserError
from evjax.io.storage.outputs import Outputs
from evjax.methods.auditing import doubtful_labels
from evjax.pipeline.outputs import kinds, tables
from evjax.pipeline.stages.opening import Location, open_model
from evjax.records import Doubt, Model


def audit(model: Model | Location, *, out: Location | None = None) -> list[Doubt]:
    """Every source label of a model, the most doubtful first. `out` is a CSV to write."""
    loaded = open_model(model)
    if (doubts := doubtful_labels(loaded)) is None:
        raise UserError(f"{'the model' if model is loaded else model}: it was trained with no --source to audit")
    if outputs := Outputs.at(out, kinds.AUDIT):
        outputs.write(tables.audit_table(doubts))
    return doubts
