"""Learns from the answers about a pool of moments, quickly enough to keep up with a person, and picks the next ones."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.methods.fitting import fit
from evjax.methods.scoring import class_scores, decision_values, likeliest
from evjax.methods.suggestion import doubts, most_informative
from evjax.records import Classifier, Problem

_ROWS, _FEWEST_UNLABELLED = 512, 192  # In a fit. Unlabelled moments fill it up, so that one shape is compiled.
_CANDIDATES = 256  # The most doubtful moments, among which questions are chosen.
_VARIED_AMONG = 1024
_ENOUGH_EXAMPLES = 3  # An event with fewer is first looked for, and only then told from what resembles it.
_RARE = 0.1  # Of the moments.
_NEARBY = 3.0  # Seconds. A moment this near to one that was asked about would add little.


class Pool(NamedTuple):
    """Moments, and the distances between all of them. Each field but the channels' has a row for each moment."""

    distances: np.ndarray  # [channels, n, n]
    channel_priors: np.ndarray
    channel_features: np.ndarray
    files: np.ndarray  # [n] int
    spans: np.ndarray  # [n, 2], in seconds from the start of the file.
    groups: np.ndarray  # [n] int; see `Problem`.
    near_copies: np.ndarray  # [n] int
    is_target: np.ndarray  # [n] bool.

    def are_near(self, rows: np.ndarray, others: Iterable[int], seconds: float = _NEARBY) -> np.ndarray:
        """[rows] bool: it lies within so many seconds of one of the others."""
        taken, (starts, ends) = np.fromiter(others, int), self.spans.T
        is_close = (starts[rows, None] < ends[taken] + seconds) & (starts[taken] < ends[rows, None] + seconds)
        return np.asarray((is_close & (self.files[rows, None] == self.files[taken])).any(1))

    def unlikeness(self, rows: np.ndarray) -> np.ndarray:
        """[rows, n]: squared distances, each channel's at one scale and with its prior weight."""
        usual = np.mean(self.distances[:, :: len(self.files) // 16 + 1].astype(np.float32) ** 2, (1, 2)) + 1e-12
        return np.tensordot(self.channel_priors / usual, self.distances[:, rows].astype(np.float32) ** 2, 1)


class PoolFit(NamedTuple):
    """What the answers so far make of every moment. An event with no example has a score of 0 and a quality of NaN."""

    scores: np.ndarray  # [n, events]
    predicted: np.ndarray  # [n]: an event, or one past the last for `background`.
    quality: np.ndarray  # [events, 3]; see `FitDetails`.
    classifier: Classifier


def _shuffled(rows: np.ndarray) -> np.ndarray:
    """In an order that looks random, and that holds as rows come and go."""
    return rows[np.argsort(rows * 0.6180339887 % 1)]


def fit_pool(
    pool: Pool, shown: np.ndarray, is_labelled: np.ndarray, name_scores: np.ndarray | None, settings: Settings
) -> PoolFit | None:
    """Runs the method on the labelled moments and a sample of the rest. None while there is nothing to learn.

    `shown` is [n, events] bool, `is_labelled` [n] bool, and `name_scores` [n, events].
    """
    taught = np.flatnonzero(shown.any(0))
    labelled = np.flatnonzero(is_labelled)
    labelled = labelled[np.argsort(pool.is_target[labelled], kind="stable")]
    unlabelled = _shuffled(np.flatnonzero(pool.is_target & ~is_labelled))[
        : max(_ROWS - len(labelled), _FEWEST_UNLABELLED)
    ]
    if not len(taught) or (not len(unlabelled) and shown[labelled][:, taught].all(0).any()):
        return None
    rows, names = np.append(labelled, unlabelled), None if name_scores is None else name_scores[:, taught]
    distances = pool.distances[:, rows]
    problem = Problem(
        distances[:, :, rows].astype(np.float32),
        np.where(shown[labelled][:, taught].T, 1, -1).astype(np.float32),
        pool.is_target[labelled] | ~pool.is_target[labelled].any(),  # Until the first answer, a source stands in.
        pool.groups[labelled],
        None if names is None else names[rows],
        pool.channel_priors,
        pool.near_copies[unlabelled],
        channel_features=pool.channel_features,
    )
    found = fit(problem, settings)
    classifier = found.classifier
    outputs = decision_values(classifier, distances.swapaxes(1, 2))
    if names is not None and found.name_mixing is not None:
        outputs += names @ found.name_mixing
    scores, quality = np.zeros(shown.shape), np.full((shown.shape[1], 3), np.nan)
    scores[:, taught] = class_scores(outputs, classifier.link, len(taught), classifier.tail)[:, :-1]
    quality[taught] = np.nan if found.details.quality is None else found.details.quality
    return PoolFit(scores, likeliest(scores, classifier.link, knows_background=True), quality, classifier)


def varied_sample(pool: Pool, is_open: np.ndarray, seen: np.ndarray) -> Iterator[int]:
    """Takes in turn the open moment that is least like any that was seen or taken."""
    candidates = _shuffled(np.flatnonzero(is_open))[:_VARIED_AMONG]
    nearest = pool.unlikeness(seen[-_CANDIDATES:])[:, candidates].min(0, initial=np.inf)
    for _ in candidates:
        yield (row := int(candidates[best := nearest.argmax()]))
        nearest = np.minimum(nearest, pool.unlikeness(np.array([row]))[0, candidates])
        nearest[best] = -np.inf


def next_questions(
    pool: Pool, found: PoolFit | None, leads: list[np.ndarray | None], is_open: np.ndarray, seen: np.ndarray, count: int
) -> list[int]:
    """The moments that are most worth asking about, best first.

    Args:
        pool: The moments.
        found: The latest fit, if there is one.
        leads: For each event that is short of examples, moments that may show it, best first; None if nothing tells.
        is_open: [n] bool: it may be asked about.
        seen: The moments that were answered or skipped.
        count: How many to pick.
    """
    is_fresh = is_open & ~pool.are_near(np.arange(len(is_open)), seen)
    is_open = is_fresh if is_fresh.sum() >= count else is_open
    sources: list[Iterable[int]] = [each[is_open[each]].tolist() for each in leads if each is not None]
    if found and is_open.any() and len(leads) < found.scores.shape[1]:  # This is how `suggest` chooses.
        doubt = doubts(found.scores, found.classifier.link)
        rows = np.flatnonzero(is_open)[np.argsort(-doubt[is_open], kind="stable")[:_CANDIDATES]]
        distances = pool.distances[:, rows[:, None], rows].astype(np.float32)
        sources.append(rows[most_informative(distances, doubt[rows], found.classifier, 2 * count)].tolist())
        # Where events are rare, a false alarm costs more than a doubt, so the surest finds are checked too.
        alarms = np.flatnonzero(is_open & (found.predicted < found.scores.shape[1]))
        if len(alarms) < _RARE * is_open.sum():
            sources.append(alarms[np.argsort(-found.scores[alarms].max(1), kind="stable")].tolist())
    if not sources or any(each is None for each in leads):
        sources.append(varied_sample(pool, is_open, seen))
    # The sources take turns, and the first turn goes round, so that each event gets its share of the answers.
    turn = len(seen) % len(sources)
    return in_turn(pool, sources[turn:] + sources[:turn], count)


def in_turn(pool: Pool, sources: list[Iterable[int]], count: int) -> list[int]:
    """Takes a moment from each source in turn, passing over any that is near one already taken."""
    taken: list[int] = []
    for row in itertools.chain.from_iterable(itertools.zip_longest(*sources)):
        if row is not None and not pool.are_near(np.array([row]), taken)[0]:
            taken.append(row)
            if len(taken) == count:
                break
    return taken


def lacks_examples(shown: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """The events that are still to be looked for."""
    return np.flatnonzero(shown[is_target].sum(0) < _ENOUGH_EXAMPLES)


def found_moments(pool: Pool, found: PoolFit, is_open: np.ndarray) -> list[tuple[int, int, int, float]]:
    """The event, the first and last row, and the score of each run of open moments that show an event; surest first."""
    labels = np.where(is_open, found.predicted, found.scores.shape[1])
    goes_on = (np.diff(labels) == 0) & (np.diff(pool.files) == 0) & np.isclose(pool.spans[1:, 0], pool.spans[:-1, 1])
    edges = np.flatnonzero(np.r_[True, ~goes_on, True]).tolist()
    runs = [
        (int(event), first, stop - 1, float(found.scores[first:stop, event].max()))
        for first, stop in itertools.pairwise(edges)
        if (event := labels[first]) < found.scores.shape[1]
    ]
    return sorted(runs, key=lambda run: -run[3])
