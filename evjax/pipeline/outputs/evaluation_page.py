"""Gathers what the report of `evaluate` shows."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evjax.methods.auditing import doubtful_labels
from evjax.methods.metrics import precision_recall
from evjax.methods.moments import LEAST_OVERLAP, measure_moments
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.outputs.galleries import filmed_timelines, labelled_shelves
from evjax.records import Evaluation, Model, MomentMetrics, Prediction, Predictions, Segment
from evjax.report.pages import render
from evjax.report.views import Tally, Timeline, Weights

_CONFUSIONS = 12
_SCANS, _SCAN_PREVIEWS = 6, 36  # The most files whose moments are drawn beside their true spans, and their previews.


class Scans(NamedTuple):
    """Whole files, with the moments that were found in them and the spans that are true."""

    predictions: Sequence[Prediction]
    truth: Mapping[Hashable, Sequence[Segment]]  # By the clip's key.

    def measure(self, predictions: Sequence[Prediction], event: str | None = None) -> MomentMetrics:
        """The figures of some of the files, for one event or for all."""

        def wanted(segments: Sequence[Segment]) -> list[Segment]:
            return [each for each in segments if event in (None, each.label)]

        found: dict[Hashable, Sequence[Segment]] = {each.clip.key: wanted(each.timeline) for each in predictions}
        return measure_moments(found, {key: wanted(self.truth[key]) for key in found})


def _tallies(predictions: Sequence[Prediction], scans: Scans | None, events: Sequence[str]) -> list[Tally]:
    """What was found of each event: its moments if their true spans are known, and otherwise its videos."""

    def tally(event: str) -> Tally:
        if scans and (moments := scans.measure(scans.predictions, event)).spans:
            return Tally(event, "moment", *moments[:3])
        pairs = Counter((event in each.clip.labels, each.label == event) for each in predictions)
        return Tally(event, "video", pairs[True, True] + pairs[True, False], pairs[True, True], pairs[False, True])

    return list(map(tally, events))


def _worst_timelines(scans: Scans, runtime: Runtime) -> list[Timeline]:
    """The timelines of the files with the most misses and false alarms."""

    def mistakes(prediction: Prediction) -> int:
        figures = scans.measure([prediction])
        return figures.spans - figures.found + figures.false_alarms

    worst = sorted((each for each in scans.predictions if each.timeline), key=mistakes, reverse=True)[:_SCANS]
    timelines = filmed_timelines(worst, _SCAN_PREVIEWS, runtime)
    return [each._replace(truth=scans.truth[each.prediction.clip.key]) for each in timelines]


def _expected(model: Model) -> dict[str, np.ndarray]:
    """The average precision that training expected, and the ends of its range, for each event that has one."""
    if (quality := model.details.quality) is None:
        return {}
    return {event: row for event, row in zip(model.events, quality, strict=True) if np.isfinite(row).all()}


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
    evaluation: Evaluation,
    predictions: Sequence[Prediction],
    scans: Scans | None,
    model: Model,
    set_name: str,
    note: str,
    runtime: Runtime,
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
        tallies=_tallies(predictions, scans, model.events),
        curves=curves,
        shelves=labelled_shelves(predictions, events, model, runtime),
        expected=_expected(model),
        scans=_worst_timelines(scans, runtime) if scans else [],
        least_overlap=LEAST_OVERLAP,
        confusion=evaluation.confusion / np.maximum(evaluation.confusion.sum(1, keepdims=True), 1),
        confusions=_confusions(evaluation),
        weights=list(_weights(model)),
        doubts=doubts and [each for each in doubts if each.doubt > 0.5],
        recovery=_recovery(model),
        damaged=[f"{each.clip.name}: {each.warning}" for each in predictions if each.warning],
    )
