"""Gathers what the report of `evaluate` shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from evjax.methods.auditing import doubtful_labels
from evjax.methods.metrics import precision_recall
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.outputs.galleries import labelled_shelves
from evjax.records import Evaluation, Model, Prediction, Predictions
from evjax.report.pages import render
from evjax.report.views import Weights

_CONFUSIONS = 12


def _weights(model: Model) -> Iterator[Weights]:
    details, channels, events = model.details, list(model.scorer.metrics), len(model.events)
    if details.kernel_weights is not None:
        by_channel = details.kernel_weights.reshape(events, len(channels), -1).sum(2)
        yield Weights("Share of each feature", model.events, channels, by_channel)
    else:
        shares = (
            np.full(len(channels), 1 / len(channels)) if details.channel_weights is None else details.channel_weights
        )
        yield Weights("Share of each feature", ["all events"], channels, shares[None])
    if details.prior_weights is not None:
        by_channel = details.prior_weights.reshape(events, -1, len(channels)).sum(1)
        yield Weights("Weight of each feature's prelearned classifiers", model.events, channels, by_channel)
    lent = {}
    if details.transfer is not None and details.label_beliefs is not None:
        lent["the source"] = np.mean(details.transfer)
    if model.scorer.linear and details.name_weight is not None:
        lent["the events' names"] = np.mean(details.name_weight)
    if lent:
        yield Weights("Weight of each prelearned classifier", ["all events"], list(lent), np.array([[*lent.values()]]))


def _confusions(evaluation: Evaluation) -> list[tuple[str, str, int]]:
    wrong = evaluation.confusion - np.diag(evaluation.confusion.diagonal())
    worst = np.column_stack(np.unravel_index(np.argsort(-wrong, None, kind="stable")[:_CONFUSIONS], wrong.shape))
    return [(evaluation.classes[a], evaluation.classes[b], wrong[a, b]) for a, b in worst if wrong[a, b]]


def _recovery(model: Model) -> dict[str, np.ndarray]:
    """The training videos' concept scores, by event, on one scale from 0 to 1."""
    if not model.concepts:
        return {}
    before, after = model.concepts.training_scores, model.concepts.recovered_scores
    order = sorted(range(len(before)), key=lambda row: model.videos[row].labels)
    low, high = min(before.min(), 0), max(before.max(), 1e-30)
    return {name: (scores[order] - low) / (high - low) for name, scores in (("Before", before), ("After", after))}


def evaluation_page(
    evaluation: Evaluation, predictions: Sequence[Prediction], model: Model, set_name: str, note: str, runtime: Runtime
) -> bytes:
    scores, events = Predictions.of(predictions).scores, sorted(evaluation.ap, key=evaluation.ap.__getitem__)
    doubts = doubtful_labels(model)
    curves = {
        event: precision_recall(
            scores[:, model.events.index(event)],
            np.array([event in each.clip.labels for each in predictions]),
        )
        for event in events
    }
    return render(
        "evaluation",
        evaluation=evaluation,
        model=model,
        set_name=set_name,
        note=note,
        curves=curves,
        shelves=labelled_shelves(predictions, events, runtime),
        confusion=evaluation.confusion / np.maximum(evaluation.confusion.sum(1, keepdims=True), 1),
        confusions=_confusions(evaluation),
        weights=list(_weights(model)),
        doubts=doubts and [each for each in doubts if each.doubt > 0.5],
        recovery=_recovery(model),
        damaged=[f"{each.clip.name}: {each.warning}" for each in predictions if each.warning],
    )
