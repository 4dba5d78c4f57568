"""Learning from distances that are computed once: the paper's protocol of random rounds."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evjax import methods
from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.methods.scoring import average_precisions, event_scores, likeliest
from evjax.pipeline.progress import log, progress
from evjax.records import BACKGROUND, Comparison, Fit, Problem

_ATTEMPTS = 100


@dataclass(frozen=True)
class Study:
    """Videos of both domains, with the distances between all of them."""

    distances: np.ndarray  # [channels, videos, videos]
    channels: tuple[str, ...]
    events: tuple[str, ...]
    labels: np.ndarray  # [events, videos] of +-1.
    is_target: np.ndarray  # [videos] bool.
    groups: np.ndarray  # [videos] int.
    name_scores: np.ndarray | None = None  # As in `Problem`.

    def only(self, channels: Sequence[str]) -> "Study":
        chosen = [self.channels.index(channel) for channel in channels]
        return replace(self, distances=self.distances[chosen], channels=tuple(channels))

    def of_videos(self, videos: np.ndarray) -> "Study":
        return replace(
            self,
            distances=self.distances[:, videos[:, None], videos],
            labels=self.labels[:, videos],
            is_target=self.is_target[videos],
            groups=self.groups[videos],
            name_scores=None if self.name_scores is None else self.name_scores[videos],
        )


class Round(NamedTuple):
    labelled: np.ndarray  # Indices of the source and target videos whose labels may be used.
    test: np.ndarray  # Indices of target videos, which also serve as the unlabelled ones.


def label_matrix(labels: Sequence[Sequence[str]], events: Sequence[str]) -> np.ndarray:
    """[events, videos] of +-1."""
    return np.array([[1 if event in own else -1 for own in labels] for event in events], np.float32)


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def draw_rounds(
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


def with_source(rounds: Sequence[Round], is_target: np.ndarray) -> list[Round]:
    """Rounds drawn among the target videos alone, as indices into all videos, with the whole source labelled."""
    source, target = np.flatnonzero(~is_target), np.flatnonzero(is_target)
    return [Round(np.concatenate([source, target[each.labelled]]), target[each.test]) for each in rounds]


def run_round(study: Study, split: Round, settings: Settings) -> tuple[np.ndarray, Fit]:
    """The test videos' scores [test, events]. The method is handed none of their labels."""
    used, known = study.of_videos(np.concatenate(split)), len(split.labelled)
    problem = Problem(
        used.distances,
        used.labels[:, :known],
        used.is_target[:known],
        used.groups[:known],
        used.name_scores if settings.auto.names else None,
    )
    fit = methods.fit(problem, settings)
    for line in fit.warnings:
        log.warning("%s: %s", settings.method, line)
    outputs = methods.decision_values(fit.classifier, used.distances[:, known:])
    if problem.name_scores is not None and fit.name_mixing is not None:
        outputs += problem.name_scores[known:] @ fit.name_mixing
    return event_scores(outputs, fit.classifier.link, len(study.labels)), fit


def compare_methods(study: Study, rounds: Sequence[Round], variants: dict[str, Settings]) -> Comparison:
    """Runs each named variant on every round."""
    ap, accuracy = np.empty((len(variants), len(rounds), len(study.events))), np.empty((len(variants), len(rounds)))
    runs = [(row, column) for column in range(len(rounds)) for row in range(len(variants))]
    for row, column in progress(runs, len(runs), "Comparing methods"):
        scores, fit = run_round(study, rounds[column], list(variants.values())[row])
        shown = study.labels[:, rounds[column].test] > 0
        ap[row, column] = average_precisions(scores, shown)
        named = likeliest(
            scores, fit.classifier.link, bool((study.labels[:, rounds[column].labelled] < 0).all(0).any())
        )
        accuracy[row, column] = np.vstack([shown, ~shown.any(0)])[named, np.arange(len(named))].mean()
    tested = np.flatnonzero(~np.isnan(ap.sum((0, 1))))
    events = tuple(study.events[event] for event in tested)
    return Comparison(tuple(variants), events, ap[:, :, tested], accuracy)
