"""The CSV files of predictions and timelines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from evjax.records import Clip, Model, Segment, Verdict, clock

TIMELINE_HEADER = ("path", "start", "end", "label", "score")


def timeline_rows(verdict: Verdict) -> Iterator[Sequence[object]]:
    for start, end, label, score in verdict.timeline:
        yield verdict.clip.name, round(start, 2), round(end, 2), label, round(score, 4)


def _in_words(evidence: Sequence[Segment]) -> str:
    return "; ".join(
        f"{label} ({score:.2f})" + (f" at {clock(start)}-{clock(end)}" if end else "")
        for start, end, label, score in evidence
    )


@dataclass(frozen=True)
class PredictionTable:
    """Spans and evidence, when there are any, follow the scores."""

    model: Model
    has_spans: bool

    @classmethod
    def of(cls, model: Model, clips: Iterable[Clip]) -> "PredictionTable":
        return cls(model, any(clip.is_span for clip in clips))

    @property
    def header(self) -> list[str]:
        scores = [f"score_{event}" for event in self.model.events]
        return ["path", "label", *scores, *["start", "end"] * self.has_spans, *["evidence"] * bool(self.model.concepts)]

    def rows(self, verdict: Verdict) -> Iterator[Sequence[object]]:
        clip, scores = verdict.clip, [None if verdict.unreadable else score for score in verdict.scores]
        evidence = [_in_words(verdict.evidence or ())] if self.model.concepts else []
        yield clip.name, verdict.label, *scores, *(clip.start, clip.end) * self.has_spans, *evidence
