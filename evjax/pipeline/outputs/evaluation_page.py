"""Gathers what the report of `evaluate` shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from evjax.methods.metrics import precision_recall
from evjax.pipeline.jobs.audit import audit
from evjax.pipeline.outputs.galleries import labelled_shelves
from evjax.pipeline.execution.runtime import Runtime
from evjax.records import Evaluation, Model, Predictions, Verdict
from evjax.report.pages import render
from evjax.report.views import Weights

_CONFUSIONS = 12


def _weights(model: Model) -> Iterator[Weights]:
    details, channels = model.details, list(model.scorer.metrics)
    if "kernel_weights" in details:
        by_channel = details["kernel_weights"].reshape(len(model.events), len(channels), -1).sum(2)
        yield Weights("Share of each feature", model.events, channels, by_channel)
    else:
        shares = details.get("channel_weights", np.full(len(channels), 1 / len(channels)))
        yield Weights("Share of each feature", ["all events"], channels, shares[None])
    if "prior_weights" in details:
        by_channel = details["prior_weights"].reshape(len(model.events), -1, len(channels)).sum(1)
        yield Weights("Weight of each feature's prelearned classifiers", model.events, channels, by_channel)
    lent = {}
    if "transfer" in details and "label_beliefs" in details:
        lent["the source"] = details["transfer"]
    if model.scorer.linear:
        lent["the events' names"] = details["name_weight"]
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
    before, after = model.details["concept_scores"], model.details["recovered_scores"]
    order = sorted(range(len(before)), key=lambda row: model.videos[row].labels)
    low, high = min(before.min(), 0), max(before.max(), 1e-30)
    return {name: (scores[order] - low) / (high - low) for name, scores in (("Before", before), ("After", after))}


def evaluation_page(
    evaluation: Evaluation, verdicts: Sequence[Verdict], model: Model, set_name: str, note: str, runtime: Runtime
) -> bytes:
    predictions, events = Predictions.of(verdicts), sorted(evaluation.ap, key=evaluation.ap.__getitem__)
    curves = {
        event: precision_recall(
            predictions.scores[:, model.events.index(event)],
            np.array([event in clip.labels for clip in predictions.clips]),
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
        shelves=labelled_shelves(verdicts, events, runtime),
        confusion=evaluation.confusion / np.maximum(evaluation.confusion.sum(1, keepdims=True), 1),
        confusions=_confusions(evaluation),
        weights=list(_weights(model)),
        doubts=[each for each in audit(model) if each.doubt > 0.5] if "label_beliefs" in model.details else None,
        recovery=_recovery(model),
        damaged=[f"{each.clip.name}: {each.warning}" for each in verdicts if each.warning],
    )
