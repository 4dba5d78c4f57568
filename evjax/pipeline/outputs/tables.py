"""The CSV and JSON files that the jobs write."""

import codecs
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from evjax.io.sets.tables import table_bytes
from evjax.records import (
    BACKGROUND,
    Clip,
    Comparison,
    Doubt,
    Evaluation,
    Match,
    Model,
    Prediction,
    Segment,
    Suggestion,
    VideoSet,
    clock,
)


def timeline_table(timelines: Sequence[tuple[str, Sequence[Segment]]]) -> bytes:
    """The segments of each named video in time order. `rank` orders each label's moments across all the videos."""
    segments = [(name, segment) for name, timeline in timelines for segment in timeline]
    ranks, counts = {}, Counter[str]()
    for row, (_, segment) in sorted(enumerate(segments), key=lambda pair: -pair[1][1].score):
        counts[segment.label] += 1
        ranks[row] = None if segment.label == BACKGROUND else counts[segment.label]
    rows = (
        [name, round(start, 2), round(end, 2), label, round(score, 7), ranks[row]]
        for row, (name, (start, end, label, score)) in enumerate(segments)
    )
    return table_bytes(["path", "start", "end", "label", "score", "rank"], rows)


def _in_words(evidence: Sequence[Segment]) -> str:
    return "; ".join(
        f"{label} ({score:.2f})" + (f" at {clock(start)}-{clock(end)}" if end else "")
        for start, end, label, score in evidence
    )


@dataclass(frozen=True)
class PredictionTable:
    """The layout of predictions.csv. The events' scores come first, then any spans and evidence, then background."""

    model: Model
    has_spans: bool

    @classmethod
    def of(cls, model: Model, sets: Sequence[VideoSet]) -> "PredictionTable":
        return cls(model, any(clip.is_span for each in sets if not each.is_streamed for clip in each.clips))

    @property
    def header(self) -> list[str]:
        scores = [f"score_{event}" for event in self.model.events]
        return [
            "path",
            "label",
            *scores,
            *["start", "end"] * self.has_spans,
            *["evidence"] * bool(self.model.concepts),
            f"score_{BACKGROUND}",
        ]

    def rows(self, prediction: Prediction) -> Iterator[Sequence[object]]:
        clip, scores = prediction.clip, [None if prediction.unreadable else score for score in prediction.scores]
        evidence = [_in_words(prediction.evidence or ())] if self.model.concepts else []
        yield (
            clip.name,
            prediction.label,
            *scores,
            *(clip.start, clip.end) * self.has_spans,
            *evidence,
            None if prediction.unreadable else prediction.background,
        )

    def as_bytes(self, predictions: Iterable[Prediction]) -> bytes:
        return table_bytes(self.header, (row for prediction in predictions for row in self.rows(prediction)))


def _json_bytes(values: object) -> bytes:
    return json.dumps(values, indent=2).encode() + b"\n"


def evaluation_metrics(evaluation: Evaluation) -> bytes:
    return _json_bytes(
        {
            "map": evaluation.map,
            "map_interval": evaluation.map_interval,
            "accuracy": evaluation.accuracy,
            "ap": evaluation.ap,
            "videos": len(evaluation.measured),
            "overlapping_videos": len(evaluation.overlap),
            "classes": evaluation.classes,
            "confusion": evaluation.confusion.tolist(),
            "moments": (moments := evaluation.moments)
            and moments._asdict() | {name: getattr(moments, name) for name in ("precision", "recall", "f1")},
        }
    )


def comparison_tables(comparison: Comparison) -> tuple[bytes, bytes, bytes]:
    """The contents of metrics.json, results.csv and splits.csv."""
    metrics = {
        method: {
            "map": maps.mean(),
            "map_std": maps.std(),
            "accuracy": accuracy.mean(),
            "ap": dict(zip(comparison.events, ap.mean(0), strict=True)),
            "rounds": maps.tolist(),
        }
        for method, maps, accuracy, ap in zip(
            comparison.methods, comparison.maps, comparison.accuracy, comparison.ap, strict=True
        )
    }
    header = ["method", "map", "map_std", "accuracy", *(f"ap_{event}" for event in comparison.events)]
    rows = [[method, *(row[key] for key in header[1:4]), *row["ap"].values()] for method, row in metrics.items()]
    splits = (
        [number, role, clip.name, clip.start or None, clip.end]
        for number, split in enumerate(comparison.splits)
        for role, videos in split._asdict().items()
        for clip in map(comparison.clips.__getitem__, videos)
    )
    return (
        _json_bytes(metrics),
        table_bytes(header, rows),
        table_bytes(["round", "role", "path", "start", "end"], splits),
    )


def audit_table(doubts: Sequence[Doubt]) -> bytes:
    columns = len(Doubt._fields) - (not any(each.start for each in doubts))
    return table_bytes(
        Doubt._fields[:columns], (each._replace(doubt=round(each.doubt, 4))[:columns] for each in doubts)
    )


def search_table(matches: Sequence[Match]) -> bytes:
    has_spans = any(match.clip.is_span for match in matches)
    rows = (
        [
            clip.name,
            round(distance, 5),
            " ".join(str(1 + each) for each in partners),
            *(clip.start, clip.end) * has_spans,
        ]
        for clip, distance, partners, _ in matches
    )
    return table_bytes(["path", "distance", "matching", *["start", "end"] * has_spans], rows)


def text_search_table(matches: Sequence[tuple[Clip, float]]) -> bytes:
    rows = ([clip.name, clip.start, clip.end, round(score, 5)] for clip, score in matches)
    return table_bytes(["path", "start", "end", "score"], rows)


def list_to_fill_in(suggestions: Sequence[Suggestion], events: Sequence[str]) -> bytes:
    rows = [
        {"path": clip.key, "label": "", "group": clip.group, "start": clip.start or None, "end": clip.end}
        | {"predicted": predicted, "doubt": round(doubt, 4), "fps": clip.fps}
        | {"features": None if clip.has_video else clip.path}
        for clip, predicted, doubt in suggestions
    ]
    header = [name for name in rows[0] if name not in ("fps", "features") or any(row[name] for row in rows)]
    table = table_bytes(header, ([row[name] for name in header] for row in rows))
    # Excel reads, and so saves, a list as UTF-8 only if it begins with this mark.
    return table if table.isascii() and "".join(events).isascii() else codecs.BOM_UTF8 + table
