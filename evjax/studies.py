"""The pieces of `compare`, for studies of your own: distances that are computed once, and rounds run on them."""

from evjax.methods.metrics import average_precisions
from evjax.methods.rounds import Study, compare_variants, draw_rounds, run_round
from evjax.pipeline.jobs.compare import load_study
from evjax.records import Round

__all__ = ["Round", "Study", "average_precisions", "compare_variants", "draw_rounds", "load_study", "run_round"]
