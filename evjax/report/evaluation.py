"""The page that `evaluate` and `demo` write."""

import numpy as np

from evjax.records import Evaluation, Model
from evjax.report.pages import render

_TOP = 8


def evaluation_page(evaluation: Evaluation, model: Model, set_name: str, note: str = "") -> str:
    predictions = evaluation.predictions
    rankings = {
        event: [(predictions.clips[row], float(scores[row])) for row in np.argsort(-scores, kind="stable")[:_TOP]]
        for event, scores in zip(predictions.events, predictions.scores.T, strict=True)
    }
    return render("evaluation", evaluation=evaluation, model=model, set_name=set_name, note=note, rankings=rankings)
