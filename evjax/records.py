"""The plain data that passes between layers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BACKGROUND = "background"  # The label that means none of the events.
CONCEPTS = "concepts"  # The channel of concept scores, and the ready feature that holds a user's own.

# Each video's encoding, [volumes, dim] or [volumes, blocks, dim], by channel: one feature at one pyramid level.
Channels = Mapping[str, Sequence[np.ndarray]]
Vocabulary = Mapping[str, np.ndarray]  # What one feature has learned from the training videos.


def clock(seconds: float) -> str:
    """A time as a player shows it.

    >>> clock(65.4)
    '1:05'
    """
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def window_spans(duration: float, seconds: float, steps: int = 2) -> np.ndarray:
    """[windows, 2] starts and ends that cover a clip evenly, with at least `steps` starts in each window's length.

    >>> window_spans(4.0, 2.0).tolist(), window_spans(1.5, 2.0).tolist()
    ([[0.0, 2.0], [1.0, 3.0], [2.0, 4.0]], [[0.0, 1.5]])
    """
    seconds = min(seconds, duration)
    starts = np.linspace(0, duration - seconds, 1 + math.ceil(steps * (duration - seconds) / seconds - 1e-6))
    return np.stack([starts, starts + seconds], axis=1)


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
    has_video: bool = True  # False for a row of ready features, whose `path` is its .npz.
    feature_rate: float = 0.0  # Steps a second, if the ready features' first axis is time and not volumes.

    @property
    def is_span(self) -> bool:
        return bool(self.start) or self.end is not None

    @property
    def key(self) -> Path | str:
        """What an annotation calls it by: its file or, with no video, its id."""
        return self.path if self.has_video else self.name

    @property
    def feature_shapes(self) -> dict[str, tuple[int, ...]]:
        """The [volumes, d] of each ready feature in one window. Along a time axis, that is the mean of its steps."""
        return {name: (1 if self.feature_rate else len(each), each.shape[1]) for name, each in self.features.items()}

    @property
    def feature_seconds(self) -> float:
        """How long the time axis of the ready features is; 0 if they have none."""
        return max(map(len, self.features.values())) / self.feature_rate if self.feature_rate else 0.0


class Mention(NamedTuple):
    """A row of annotation."""

    concept: str
    start: float  # Seconds from the start of the file.
    end: float | None
    is_timed: bool  # False when the concept occurs at some time that was not noted.
    place: str  # The file and row, for messages.


class Segment(NamedTuple):
    """A stretch of a video with one label."""

    start: float  # Seconds from the start of the file.
    end: float
    label: str
    score: float


@dataclass(frozen=True)
class VideoSet:
    """The clips of a folder, a list or a file of ready features."""

    name: str  # As the user gave it, for messages.
    clips: Sequence[Clip]
    empty_folders: tuple[str, ...] = ()  # Events that a sub-folder names, though it holds no video.
    concept_names: tuple[str, ...] = ()  # Of the columns of ready concept scores.
    parts: tuple[str, ...] = ()  # The names of the sets that were joined to make it.
    is_streamed: bool = False  # Whether going through the clips reads them from a file. Such clips have no spans.


@dataclass(frozen=True)
class Problem:
    """What every method learns from. The labelled videos come first; the rest are unlabelled target videos.

    A method whose function has the attribute `learns_from_windows` gets a row for each window of a long video.
    """

    distances: np.ndarray  # [channels, videos, videos]
    labels: np.ndarray  # [events, labelled] of +-1.
    is_target: np.ndarray  # [labelled] bool.
    groups: np.ndarray  # [labelled] int; videos of one group stay on one side of any split.
    name_scores: np.ndarray | None = None  # [videos, events]: how well each event's name fits each video.
    channel_priors: np.ndarray | None = None  # [channels]: how much each is worth before any label is seen.
    unlabelled_groups: np.ndarray | None = None  # [unlabelled] int: rows that are near copies of each other.
    videos: np.ndarray | None = None  # [labelled] int, rising: the clip that each row is a window of.
    is_somewhere: np.ndarray | None = None  # [labelled] bool: the label holds for some windows of the clip, not all.
    are_windows: bool = False  # Whether most unlabelled rows are overlapping windows of long videos.
    event_share: float = 0.0  # Of the time in a long target video that has an event, the share that the event takes.
    is_described: np.ndarray | None = None  # [events] bool: its words were written for it, and can stand in for labels.
    channel_features: np.ndarray | None = None  # [channels] int from 0: the same for the parts of one feature.

    def of_rows(self, rows: np.ndarray, labelled: int | None = None) -> "Problem":
        """The problem of these rows, of which the first `labelled` keep their labels: by default all that have one."""
        count = len(self.is_target)
        known, rest = np.split(rows, [int(np.sum(rows < count)) if labelled is None else labelled])
        given = np.arange(self.distances.shape[1] - count) if self.unlabelled_groups is None else self.unlabelled_groups
        groups = np.append(self.groups, self.groups.max(initial=-1) + 1 + given)
        return Problem(
            self.distances[:, rows[:, None], rows],
            *(self.labels[:, known], self.is_target[known], self.groups[known]),
            None if self.name_scores is None else self.name_scores[rows],
            self.channel_priors,
            groups[rest],
            None if self.videos is None else self.videos[known],
            None if self.is_somewhere is None else self.is_somewhere[known],
            self.are_windows,
            self.event_share,
            self.is_described,
            self.channel_features,
        )


@dataclass(frozen=True)
class LargeProblem:
    """A problem whose distances are made on demand, as they may not fit in memory. Its fields are as in `Problem`."""

    labels: np.ndarray
    is_target: np.ndarray
    groups: np.ndarray
    name_scores: np.ndarray | None
    is_somewhere: np.ndarray | None
    of_labelled: Callable[[np.ndarray], Problem]  # The problem of some labelled rows, and then all the unlabelled.
    distances_to: Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]  # Takes columns, and then rows.

    @classmethod
    def of(cls, problem: Problem) -> "LargeProblem":
        labelled, total = len(problem.is_target), problem.distances.shape[1]
        return cls(
            *(problem.labels, problem.is_target, problem.groups, problem.name_scores, problem.is_somewhere),
            lambda rows: problem if len(rows) == labelled else problem.of_rows(np.r_[rows, labelled:total]),
            lambda columns: lambda rows: problem.distances[:, rows[:, None], columns],
        )


@dataclass(frozen=True)
class Classifier:
    """A kernel expansion: `score_e(x) = sum_k sum_i coef[k, e, i] kernel_k(video_i, x) + bias[e]`."""

    channel: np.ndarray  # [kernels] int: the distance that each kernel is made from.
    family: np.ndarray  # [kernels] int: an index into `evjax.ops.KERNEL_FAMILIES`.
    gamma: np.ndarray  # [kernels]
    coef: np.ndarray  # [kernels, outputs, videos], over the first videos of the problem.
    bias: np.ndarray  # [outputs]: the events and, with softmax, `background` if there were such videos.
    link: str = "margin"  # What outputs are: margins, or the logits of a softmax or of sigmoids.
    tail: float = math.inf  # Past about this, log-odds grow only as the logarithm of the outputs.


class PileFinding(NamedTuple):
    """What the labels showed of the unlabelled videos."""

    state: float  # -1 for open, 0 for undecided and 1 for closed.
    coverage: float  # An estimate of the share that shows an event.
    is_thresholded: float = 0.0  # 1 if an event is whatever stands out from them, and 0 if it is the likeliest class.


@dataclass(frozen=True)
class FitDetails:
    """What a method learned on its way to the classifier. None for what it does not have."""

    channel_weights: np.ndarray | None = None  # [channels]: each one's share of the kernel, for all events.
    kernel_weights: np.ndarray | None = None  # [events, kernels]
    prior_weights: np.ndarray | None = None  # [events, prelearned classifiers]
    objective: np.ndarray | None = None  # [events, steps]: A-MKL's objective after each step.
    steps: np.ndarray | None = None  # [events]
    transfer: np.ndarray | None = None  # The correlation between the source's classifier and the target's.
    name_weight: np.ndarray | None = None  # Of the events' names, beside the kernel.
    pile: PileFinding | None = None
    quality: np.ndarray | None = None  # [events, 3]: the expected average precision, and the ends of its range.
    guesses: np.ndarray | None = None  # [events]: the unlabelled rows that its description made examples of it.
    label_beliefs: np.ndarray | None = None  # [labelled, events + 1]: how likely each event, and none, is for a video.

    def arrays(self) -> dict[str, np.ndarray]:
        """Those that are present, by name."""
        return {name: np.asarray(array) for name, array in vars(self).items() if array is not None}

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FitDetails":
        """The inverse of `arrays`."""
        fields: dict[str, Any] = dict(arrays)
        if "pile" in arrays:
            fields["pile"] = PileFinding(*arrays["pile"].tolist())
        return cls(**fields)


@dataclass(frozen=True)
class Fit:
    """What every method returns."""

    classifier: Classifier
    warnings: tuple[str, ...] = ()  # One line for each solver that did not converge.
    details: FitDetails = FitDetails()
    name_mixing: np.ndarray | None = None  # [events, outputs]: the problem's `name_scores` times this join the outputs.
    rejects_source: bool = False  # Asks to be run again without the source, on vocabularies from the target's videos.


class SkippedVideo(NamedTuple):
    """A video that could not be read."""

    path: str
    cause: str

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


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


def _nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Concepts:
    """What a model knows of concepts."""

    names: tuple[str, ...]
    detectors: Scorer | None = None  # Gives a window's log-odds. None when the user brings the scores.
    overlap: bool = False  # Whether the annotation has several concepts at one time.
    have_gaps: bool = False  # Whether it has times with none.
    training_scores: np.ndarray = field(default_factory=_nothing)  # [labelled, concepts], before recovery.
    recovered_scores: np.ndarray = field(default_factory=_nothing)  # The same after it.
    recovery_weights: np.ndarray = field(default_factory=_nothing)  # The sparsity and the pull that were used.
    profiles: np.ndarray = field(default_factory=_nothing)  # [events, concepts]: the mean score within, less without.


class Windowing(NamedTuple):
    """How a model cuts a video into windows."""

    seconds: float  # In a window.
    usual_moment: float  # Seconds that a labelled event usually lasts, up to that.
    longest_clip: float = 0.0  # Seconds up to which a video is one window, if that is more than two windows last.

    def is_long(self, duration: float) -> bool:
        """Whether a clip is many windows, or one."""
        return duration > max(2 * self.seconds, self.longest_clip) + 1e-3

    def spans(self, duration: float) -> np.ndarray:
        """[windows, 2] that cover a clip evenly. Those of a long one start a third of their length apart, or less."""
        return window_spans(duration, self.seconds, 3) if self.is_long(duration) else np.array([[0, duration]])


@dataclass(frozen=True)
class Model:
    """All that is needed to score a video."""

    settings: Mapping[str, Any]  # Nested, as in a config.
    events: tuple[str, ...]
    vocabularies: Mapping[str, Vocabulary]  # By feature.
    scorer: Scorer
    concepts: Concepts | None
    videos: tuple[TrainingVideo, ...]
    details: FitDetails
    warnings: tuple[str, ...]  # What training told the user.
    skipped: tuple[SkippedVideo, ...] = ()  # The videos that training went without.
    windowing: Windowing | None = None  # None for a model that scores each clip whole, however long.
    custom_features: tuple[Any, ...] = ()  # The user's own feature objects, which are never saved.

    @property
    def knows_background(self) -> bool:
        return any(BACKGROUND in video.labels for video in self.videos)

    @property
    def is_open(self) -> bool:
        """Whether it may answer `background` without having seen any, as it does for a video with nothing in it."""
        return bool(self.windowing) and self.settings["auto"]["pile"] != "closed"


class Prediction(NamedTuple):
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
    concept_scores: np.ndarray | None = None  # With concepts: [concepts], each at its highest in the video.
    background: float = math.nan  # The score of showing no event, on the scale of the others.


class Suggestion(NamedTuple):
    """A video that is worth labelling."""

    clip: Clip
    predicted: str
    doubt: float  # The probability that the prediction is wrong.


class Doubt(NamedTuple):
    """A label of the source, and how likely it is to be wrong."""

    path: str  # As the source set gave it.
    label: str
    likely_label: str  # The likeliest of the labels that it does not have.
    doubt: float
    start: float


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
    background: np.ndarray | None = None  # [clips]: the score of showing no event.

    @classmethod
    def of(cls, predictions: Sequence[Prediction], timelines: bool = False) -> "Predictions":
        return cls(
            predictions[0].events,
            tuple(each.clip for each in predictions),
            np.array([each.scores for each in predictions]),
            tuple(each.label for each in predictions),
            tuple(each.unreadable for each in predictions if each.unreadable),
            tuple(each.evidence for each in predictions if each.evidence is not None),
            tuple(each.timeline for each in predictions if timelines),
            np.array([each.background for each in predictions]),
        )


class MomentMetrics(NamedTuple):
    """How well timelines find the true spans of events."""

    spans: int
    found: int
    false_alarms: int
    ap: float  # Average precision, with the moments of all events ranked together.

    @property
    def precision(self) -> float:
        return self.found / max(self.found + self.false_alarms, 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.spans, 1)

    @property
    def f1(self) -> float:
        return 2 * self.found / max(self.spans + self.found + self.false_alarms, 1)


@dataclass(frozen=True)
class Evaluation:
    """A model's figures on a labelled set."""

    predictions: Predictions
    map: float  # The mean of `ap`, from 0 to 1.
    accuracy: float  # The share of videos whose predicted label is one of their own.
    ap: Mapping[str, float]  # Average precision, for each event that occurs in the set.
    classes: tuple[str, ...]  # The events, and `background` where it occurs.
    confusion: np.ndarray  # [true class, predicted class] counts.
    map_interval: tuple[float, float] | None  # 95%, over the draw of the test videos' groups; None if they are too few.
    overlap: tuple[str, ...] = ()  # The videos that share their content or a group with the training set.
    measured: tuple[int, ...] = ()  # The rows of `predictions` behind the figures: those without overlap, if any.
    moments: MomentMetrics | None = None  # For a list with spans: how well the timelines of its files find them.


class Round(NamedTuple):
    """One split of a study's videos, by their indices."""

    labelled: np.ndarray  # The source and target videos whose labels may be used.
    test: np.ndarray  # Target videos, which also serve as the unlabelled ones.


@dataclass(frozen=True)
class Comparison:
    """The results of several methods or configs on the same rounds."""

    methods: tuple[str, ...]
    events: tuple[str, ...]
    ap: np.ndarray  # [methods, rounds, events]
    accuracy: np.ndarray  # [methods, rounds]
    splits: tuple[Round, ...] = ()
    clips: tuple[Clip, ...] = ()  # The videos that the splits number. Empty if only distances were given.

    @property
    def maps(self) -> np.ndarray:
        """The mean average precision of each method in each round."""
        return self.ap.mean(-1)
