"""The plain data that passes between layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BACKGROUND = "background"  # The label that means none of the events.
SKIPPED = "skipped "  # Begins the warning about a video that training went without.

# Each video's encoding, [volumes, dim] or [volumes, blocks, dim], by channel: one feature at one pyramid level.
Channels = Mapping[str, Sequence[np.ndarray]]


def clock(seconds: float) -> str:
    """
    >>> clock(65.4)
    '1:05'
    """
    return "{}:{:02}".format(*divmod(round(seconds), 60))


@dataclass(frozen=True, slots=True)
class Clip:
    """A video, or a span of one."""

    name: str  # As the user gave it; outputs repeat it.
    path: Path  # Absolute.
    labels: tuple[str, ...] = ()  # Empty when unlabelled.
    group: str = ""  # Empty for a group of its own.
    start: float = 0.0  # Seconds.
    end: float | None = None
    features: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)  # Ready, [volumes, d].
    fps: float | None = None  # Of a folder of numbered pictures, if its list states one.
    place: str = field(default="", compare=False, repr=False)  # The list and row that gave it a span, for messages.

    @property
    def is_span(self) -> bool:
        return bool(self.start) or self.end is not None

    @property
    def key(self) -> Path | str:
        """What an annotation calls it by: its file or, with ready features, its id."""
        return self.name if self.features else self.path


class Mention(NamedTuple):
    """A row of annotation."""

    concept: str
    start: float  # Seconds from the start of the file.
    end: float | None
    is_timed: bool  # False when the concept occurs at some time that was not noted.
    place: str  # The file and row, for messages.


class Segment(NamedTuple):
    start: float  # Seconds from the start of the file.
    end: float
    label: str
    score: float


@dataclass(frozen=True)
class VideoSet:
    name: str  # As the user gave it, for messages.
    clips: Sequence[Clip]
    empty_folders: tuple[str, ...] = ()  # Events that a sub-folder names, though it holds no video.
    concept_names: tuple[str, ...] = ()  # Of the columns of ready concept scores.
    parts: tuple[str, ...] = ()  # The names of the sets that were joined to make it.


@dataclass(frozen=True)
class Problem:
    """What every method learns from. The labelled videos come first; the rest are unlabelled target videos."""

    distances: np.ndarray  # [channels, videos, videos]
    labels: np.ndarray  # [events, labelled] of +-1.
    is_target: np.ndarray  # [labelled] bool.
    groups: np.ndarray  # [labelled] int; videos of one group stay on one side of any split.
    name_scores: np.ndarray | None = None  # [videos, events]: how well each event's name fits each video.


@dataclass(frozen=True)
class Classifier:
    """What every method returns: `score_e(x) = sum_k sum_i coef[k, e, i] kernel_k(video_i, x) + bias[e]`."""

    channel: np.ndarray  # [kernels] int: the distance that each kernel is made from.
    family: np.ndarray  # [kernels] int: an index into `evjax.ops.KERNEL_FAMILIES`.
    gamma: np.ndarray  # [kernels]
    coef: np.ndarray  # [kernels, outputs, videos], over the first videos of the problem.
    bias: np.ndarray  # [outputs]: the events and, with softmax, `background` if there were such videos.
    link: str = "margin"  # What outputs are: margins, or the logits of a softmax or of sigmoids.


@dataclass(frozen=True)
class Fit:
    classifier: Classifier
    warnings: tuple[str, ...]  # One line for each solver that did not converge.
    details: Mapping[str, np.ndarray]  # What was learned on the way, such as `kernel_weights` [events, kernels].
    name_mixing: np.ndarray | None = None  # [events, outputs]: the problem's `name_scores` times this join the outputs.


@dataclass(frozen=True)
class Descriptors:
    """Local descriptors of some stretch of a clip."""

    positions: np.ndarray  # [n, 3]: seconds from the clip's start; y and x as shares of the frame.
    parts: Mapping[str, np.ndarray]  # Each [n, dim]. Parts are encoded and compared separately.

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice | np.ndarray) -> "Descriptors":
        return Descriptors(self.positions[rows], {name: part[rows] for name, part in self.parts.items()})

    @staticmethod
    def join(pieces: Sequence["Descriptors"]) -> "Descriptors":
        parts = {name: np.concatenate([piece.parts[name] for piece in pieces]) for name in pieces[0].parts}
        return Descriptors(np.concatenate([piece.positions for piece in pieces]), parts)


@dataclass(frozen=True)
class TrainingVideo:
    """What a model remembers of a labelled video."""

    name: str
    content: str  # A digest of the file, which renaming does not change.
    start: float
    duration: float
    labels: tuple[str, ...]
    group: str
    is_target: bool


@dataclass(frozen=True)
class Scorer:
    """A classifier, with the videos that it compares a new one to."""

    support: Channels
    metrics: Mapping[str, str]  # By channel: how two volumes are compared.
    classifier: Classifier
    linear: Mapping[str, np.ndarray] = field(default_factory=dict)  # By channel, [outputs, dim]: more for the outputs.


@dataclass(frozen=True)
class Concepts:
    names: tuple[str, ...]
    detectors: Scorer | None = None  # Gives a window's log-odds. None when the user brings the scores.
    overlap: bool = False  # Whether the annotation has several concepts at one time.
    have_gaps: bool = False  # Whether it has times with none.


@dataclass(frozen=True)
class Model:
    """All that is needed to score a video."""

    settings: Mapping[str, Any]  # Nested, as in a config.
    events: tuple[str, ...]
    vocabularies: Mapping[str, Mapping[str, np.ndarray]]  # By feature.
    scorer: Scorer
    concepts: Concepts | None
    videos: tuple[TrainingVideo, ...]
    details: Mapping[str, np.ndarray]
    warnings: tuple[str, ...]  # What training told the user.

    @property
    def skipped(self) -> list[str]:
        """The videos that training could not read, each with its cause."""
        return [line.removeprefix(SKIPPED) for line in self.warnings if line.startswith(SKIPPED)]

    @property
    def other_warnings(self) -> list[str]:
        return [line for line in self.warnings if not line.startswith(SKIPPED)]

    @property
    def knows_background(self) -> bool:
        return any(BACKGROUND in video.labels for video in self.videos)


class Verdict(NamedTuple):
    """What a model makes of one video."""

    clip: Clip
    events: tuple[str, ...]
    scores: np.ndarray  # [events]; higher is likelier. NaN if the video could not be read.
    label: str = ""  # The likeliest event, or `background`.
    unreadable: str = ""  # The file and the cause, if it could not be read.
    warning: str | None = None  # Of damage that was read past.
    evidence: tuple[Segment, ...] | None = None  # With concepts: those that support the label.
    timeline: tuple[Segment, ...] = ()  # On request: what happens when.
    content: str = ""  # A digest of the file.
    duration: float = 0.0  # Seconds that were read.


class Match(NamedTuple):
    """A video that is near a query."""

    clip: Clip
    distance: float
    partners: tuple[int, ...]  # For each of the query's volumes, the volume of this video that it was matched to.
    costs: tuple[float, ...]  # Of each of those matches.


class Filmstrip(NamedTuple):
    """Frames side by side."""

    jpeg: bytes
    frames: int
    aspect: float  # Of one frame: its width over its height.
    seconds: float


@dataclass(frozen=True)
class Predictions:
    events: tuple[str, ...]
    clips: tuple[Clip, ...]
    scores: np.ndarray  # [clips, events]; higher is likelier. NaN for a video that could not be read.
    labels: tuple[str, ...]  # The likeliest event, or `background`; empty for a video that could not be read.
    unreadable: tuple[str, ...]  # One line for each such video.
    evidence: tuple[tuple[Segment, ...], ...] = ()  # With concepts: for each clip, those that support its label.
    timelines: tuple[tuple[Segment, ...], ...] = ()  # On request: for each clip, what happens when.

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], timelines: bool = False) -> "Predictions":
        return cls(
            verdicts[0].events,
            tuple(each.clip for each in verdicts),
            np.array([each.scores for each in verdicts]),
            tuple(each.label for each in verdicts),
            tuple(each.unreadable for each in verdicts if each.unreadable),
            tuple(each.evidence for each in verdicts if each.evidence is not None),
            tuple(each.timeline for each in verdicts if timelines),
        )


@dataclass(frozen=True)
class Evaluation:
    predictions: Predictions
    map: float  # The mean of `ap`, from 0 to 1.
    accuracy: float  # The share of videos whose predicted label is one of their own.
    ap: Mapping[str, float]  # Average precision, for each event that occurs in the set.
    classes: tuple[str, ...]  # The events, and `background` where it occurs.
    confusion: np.ndarray  # [true class, predicted class] counts.
    map_interval: tuple[float, float] | None  # 95%, over the draw of the test videos' groups; None if they are too few.
    overlap: tuple[str, ...] = ()  # The videos that share their content or a group with the training set.
    measured: tuple[int, ...] = ()  # The rows of `predictions` behind the figures: those without overlap, if any.


@dataclass(frozen=True)
class Comparison:
    methods: tuple[str, ...]
    events: tuple[str, ...]
    ap: np.ndarray  # [methods, rounds, events]
    accuracy: np.ndarray  # [methods, rounds]

    @property
    def maps(self) -> np.ndarray:
        """[methods, rounds]"""
        return self.ap.mean(-1)
