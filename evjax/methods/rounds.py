"""The protocol of Duan et al.: random rounds of few labels, on distances that are computed once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from evjax.config import to_settings
from evjax.config.checking import name_of
from evjax.config.settings import Settings
from evjax.errors import UserError, and_more, log
from evjax.methods.fitting import fit_any_size
from evjax.methods.metrics import average_precisions
from evjax.methods.scoring import class_scores, decision_values, likeliest
from evjax.records import BACKGROUND, Clip, Comparison, Fit, LargeProblem, Problem, Round

_ATTEMPTS = 100


class StudyWindows(NamedTuple):
    """The rows of a study whose long videos are many windows each. Each field is [rows]; see `Problem`."""

    videos: np.ndarray
    is_somewhere: np.ndarray
    near_copies: np.ndarray


@dataclass(frozen=True)
class Study:
    """Labelled videos of both domains, with the distances between all of them."""

    distances: np.ndarray  # [channels, rows, rows]. A row is a video, unless there are `windows`.
    channels: tuple[str, ...]
    events: tuple[str, ...]
    labels: np.ndarray  # [events, videos] of +-1.
    is_target: np.ndarray  # [videos] bool.
    groups: np.ndarray  # [videos] int.
    name_scores: np.ndarray | None = None  # As in `Problem`.
    clips: tuple[Clip, ...] = ()  # Empty if only the distances were given.
    # The study of the target's videos under vocabularies of their own, for a method that rejects the source.
    without_source: Callable[[], "Study"] | None = None
    channel_priors: np.ndarray | None = None  # As in `Problem`.
    windows: StudyWindows | None = None

    def only(self, channels: Sequence[str]) -> "Study":
        """The same study with some of its channels."""
        chosen, alone = [self.channels.index(channel) for channel in channels], self.without_source
        return replace(
            self,
            distances=self.distances[chosen],
            channels=tuple(channels),
            without_source=alone and (lambda: alone().only(channels)),
            channel_priors=None if self.channel_priors is None else self.channel_priors[chosen],
        )

    def rows_of(self, videos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of these videos in turn, and for each its place in `videos`."""
        if self.windows is None:
            return videos, np.arange(len(videos))
        places, rows = np.nonzero(videos[:, None] == self.windows.videos)
        return rows, places

    def of_videos(self, videos: np.ndarray) -> "Study":
        """The same study with the videos of these indices."""
        rows, places = self.rows_of(videos)
        return replace(
            self,
            distances=self.distances[:, rows[:, None], rows],
            labels=self.labels[:, videos],
            is_target=self.is_target[videos],
            groups=self.groups[videos],
            name_scores=None if self.name_scores is None else self.name_scores[rows],
            clips=self.clips and tuple(self.clips[video] for video in videos),
            without_source=None,
            windows=self.windows and StudyWindows(places, *(each[rows] for each in self.windows[1:])),
        )


def features_of(channels: Iterable[str]) -> np.ndarray:
    """Numbers the features that channels named `<feature>.<part>` come from."""
    return numbered(channel.partition(".")[0] for channel in channels)


def label_matrix(labels: Sequence[Sequence[str]], events: Sequence[str]) -> np.ndarray:
    """[events, videos] of +-1, from each video's labels."""
    return np.array([[1 if event in given else -1 for given in labels] for event in events], np.float32)


def are_mostly_windows(owners: np.ndarray) -> bool:
    """Whether most rows share their video with another, given each one's video."""
    return bool(len(owners) and np.mean(np.bincount(owners)[owners] > 1) > 0.8)


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Numbers the distinct keys in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def split_target(
    labels: np.ndarray, groups: np.ndarray, events: Sequence[str], shots: int, rounds: int, seed: int
) -> list[Round]:
    """Splits target videos: `shots` of each event are labelled, and those of the other groups are tested."""
    if shots < 1 or rounds < 1:
        raise UserError(f"shots and rounds must be at least 1, not {shots} and {rounds}")
    shown = labels > 0
    if not shown.any(0).all():
        shown, events = np.vstack([shown, ~shown.any(0)]), [*events, BACKGROUND]
    rng = np.random.default_rng(seed)

    def draw() -> Round:
        for attempt in range(_ATTEMPTS):
            # Videos of different groups teach more, but may use up the groups.
            chosen = _choose(shown, groups, shots, 1 if attempt < _ATTEMPTS // 2 else shots, rng)
            tested = ~np.isin(groups, groups[chosen])
            short = shown.any(1) & ((shown[:, chosen].sum(1) < shots) | ~shown[:, tested].any(1))
            if not short.any():
                return Round(np.sort(chosen), np.flatnonzero(tested))
        raise UserError(
            f"the target has too few videos or groups of {events[short.argmax()]!r} to label {shots} and test on "
            "another group; lower --shots"
        )

    return [draw() for _ in range(rounds)]


def _choose(shown: np.ndarray, groups: np.ndarray, shots: int, per_group: int, rng: np.random.Generator) -> np.ndarray:
    """Goes group by group, so that few groups are lost to the test."""
    order = np.lexsort((rng.random(len(groups)), rng.permutation(groups.max() + 1)[groups]))
    chosen, counts, in_group = [], np.zeros(len(shown)), np.zeros((groups.max() + 1, len(shown)))
    for video in order:
        if (shown[:, video] & (counts < shots) & (in_group[groups[video]] < per_group)).any():
            chosen.append(video)
            counts += shown[:, video]
            in_group[groups[video]] += shown[:, video]
    return np.array(chosen, int)


def draw_rounds(study: Study, shots: int = 3, rounds: int = 5, seed: int = 0) -> list[Round]:
    """Random rounds with `shots` labelled target videos an event. A source video sits out when its group is tested."""
    source, target, groups = np.flatnonzero(~study.is_target), np.flatnonzero(study.is_target), study.groups
    splits = split_target(study.labels[:, target], groups[target], study.events, shots, rounds, seed)
    if shared := np.isin(groups[source], groups[target]).sum():
        if shared == len(source):
            raise UserError("every source video shares a file or a group with the target; give them different groups")
        log.warning(
            "a source video%s shares a file or a group with the target, and is left out when that is tested",
            and_more(shared),
        )
    return [
        Round(np.append(source[~np.isin(groups[source], groups[target[test]])], target[labelled]), target[test])
        for labelled, test in splits
    ]


def run_round(study: Study, split: Round, config: ConfigDict | Settings) -> tuple[np.ndarray, Fit]:
    """Learns as `train` does, and returns the test videos' scores [test, events]. Their labels are never seen."""
    settings = to_settings(config)

    (known, places), (tested, test_places) = study.rows_of(split.labelled), study.rows_of(split.test)
    videos, windows = split.labelled[places], study.windows

    rows = np.append(known, tested)
    problem = Problem(
        study.distances[:, rows[:, None], rows],
        *(study.labels[:, videos], study.is_target[videos], study.groups[videos]),
        study.name_scores[rows] if study.name_scores is not None and settings.auto.names else None,
        study.channel_priors,
        windows.near_copies[tested] if windows else study.groups[split.test],
        places,
        windows.is_somewhere[known] if windows else None,
        are_mostly_windows(test_places),
        channel_features=features_of(study.channels),
    )
    fit = fit_any_size(LargeProblem.of(problem), settings)
    if fit.rejects_source and study.without_source:
        target, rank = np.flatnonzero(study.is_target), study.is_target.cumsum() - 1
        alone = Round(rank[np.intersect1d(split.labelled, target)], rank[split.test])
        return run_round(study.without_source(), alone, settings)
    for line in fit.warnings:
        log.warning("%s: %s", name_of(settings.method), line)
    outputs = decision_values(fit.classifier, problem.distances[:, len(known) :])
    if study.name_scores is not None and fit.name_mixing is not None:
        outputs += study.name_scores[tested] @ fit.name_mixing
    scores = class_scores(outputs, fit.classifier.link, len(study.labels), fit.classifier.tail)[:, :-1]
    return np.maximum.reduceat(scores, np.flatnonzero(np.diff(test_places, prepend=-1))) if len(scores) else scores, fit


def compare_variants(
    study: Study | Mapping[str, Study],
    rounds: Sequence[Round],
    variants: Mapping[str, ConfigDict | Settings],
    progress: Callable[[Sequence[tuple[int, int]]], Iterable[tuple[int, int]]] = iter,
) -> Comparison:
    """Runs each named config on every round, of one study or of a study for each name, all of the same videos."""
    names = tuple(variants)
    studies = [study if isinstance(study, Study) else study[name] for name in names]
    labels, events = studies[0].labels, studies[0].events
    ap, accuracy = np.empty((len(names), len(rounds), len(events))), np.empty((len(names), len(rounds)))
    for variant, number in progress(list(np.ndindex(accuracy.shape))):
        labelled, test = rounds[number]
        scores, fit = run_round(studies[variant], rounds[number], variants[names[variant]])
        shown = labels[:, test] > 0
        ap[variant, number] = average_precisions(scores, shown)
        predicted = likeliest(scores, fit.classifier.link, bool((labels[:, labelled] < 0).all(0).any()))
        accuracy[variant, number] = np.vstack([shown, ~shown.any(0)])[predicted, np.arange(len(test))].mean()
    tested = np.flatnonzero(~np.isnan(ap.sum((0, 1))))
    tested_events = tuple(events[event] for event in tested)
    return Comparison(names, tested_events, ap[:, :, tested], accuracy, tuple(rounds), studies[0].clips)
