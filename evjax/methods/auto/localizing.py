"""Finds where an event is in long videos that are labelled only as a whole: multiple-instance learning."""

import numpy as np

from evjax.methods.auto import ridge
from evjax.records import Problem

_ROUNDS = 2
_CHOSEN_NOISE, _ORDINARY_NOISE = 0.3, 3.0
_NEAR_BEST = 0.8  # A window is chosen if it scores this share of its video's best, both above the video's median.
_EVEN_SAY = 6  # With so many other videos of an event, a classifier counts as much as the nearest neighbours do.
_FILLING = 0.25  # Of the way from chance to all: the windows that resemble their video's label, if events fill videos.


def _whitened(kernel: np.ndarray) -> np.ndarray:
    """Cosine similarities that play down what many windows share, such as the scene."""
    centred = kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()
    whitened = ridge.solve(centred + np.float32(_ORDINARY_NOISE) * np.eye(len(kernel), dtype=np.float32), centred)
    lengths = np.sqrt(whitened.diagonal().clip(1e-6))
    return whitened / lengths / lengths[:, None]


def _standardised(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return scores / (scores[:, rows].std(1, keepdims=True) + 1e-9)


def locate_events(problem: Problem, kernel: np.ndarray) -> np.ndarray:
    """[events, labelled] bool: the windows that show each event. Rows that are not `is_somewhere` keep their labels.

    An event is what the videos of its label have in common, and other videos lack. So a window scores by its nearest
    neighbours in the other videos, by a classifier that has not seen its own video, and by the event's name.
    """
    assert problem.videos is not None and problem.is_somewhere is not None
    shown, somewhere, n = problem.labels > 0, problem.is_somewhere, len(problem.is_target)
    videos = np.unique(problem.videos, return_inverse=True)[1]
    starts = np.flatnonzero(np.diff(videos, prepend=-1))
    is_other = videos[:, None] != np.arange(len(starts))

    def contrasts(similarities: np.ndarray) -> np.ndarray:
        nearest = np.maximum.reduceat(similarities[:n, :n], starts, axis=1)  # [rows, videos]
        found = [
            (nearest * (is_other & has)).sum(1) / np.maximum((is_other & has).sum(1), 1)
            - np.max(nearest, 1, where=is_other & ~has, initial=0)
            for has in shown[:, starts]
        ]
        return _standardised(np.array(found), somewhere)

    # Whitening plays down an event too, where the unlabelled videos have it, so the plain kernel has an equal say.
    first = (contrasts(_whitened(kernel)) + contrasts(kernel)) / 2
    if problem.name_scores is not None:
        first += _standardised(problem.name_scores[:n].T, somewhere)
    # A video that is sure to show its event teaches as much as several in which it is only somewhere.
    say = (shown[:, starts] * np.where(somewhere[starts], 1, _EVEN_SAY)).sum(1, keepdims=True) / _EVEN_SAY

    def choose(scores: np.ndarray) -> np.ndarray:
        chosen = shown & ~somewhere
        for rows in np.split(np.arange(n), starts[1:]):
            if somewhere[rows[0]]:
                above = scores[:, rows] - np.median(scores[:, rows], axis=1, keepdims=True)
                chosen[:, rows] = shown[:, rows] & (above >= _NEAR_BEST * above.max(1, keepdims=True))
        return chosen

    chosen, spare = choose(first), len(kernel) - n
    groups = np.append(videos, len(starts) + np.arange(spare))
    for _ in range(_ROUNDS):
        is_sure = np.pad(chosen.any(0) | ~somewhere, (0, spare))
        noisy = kernel + 1 + np.diag(np.where(is_sure, _CHOSEN_NOISE, _ORDINARY_NOISE).astype(np.float32))
        learned = ridge.held_out(noisy, np.pad(chosen.T, ((0, spare), (0, 0))), groups)[:n].T
        chosen = choose(first + np.minimum(say, 4) * _standardised(learned, somewhere))
    return chosen


def are_events_sparse(problem: Problem, kernel: np.ndarray) -> bool:
    """Whether most windows of the target's long videos are as like the videos of other labels as those of their own."""
    assert problem.videos is not None and problem.is_somewhere is not None
    shown, rows = problem.labels > 0, np.flatnonzero(problem.is_somewhere & problem.is_target)
    is_other = problem.videos[rows, None] != problem.videos
    counts = is_other @ shown.T.astype(np.float32)
    if not counts.size or not counts.all():  # Some event has no second video to be compared with.
        return False
    likeness = (kernel[rows, : shown.shape[1]] * is_other) @ shown.T / counts
    right, chance = shown[(likeness - likeness.mean(0)).argmax(1), rows].mean(), shown[:, rows].mean()
    return bool(right - chance < _FILLING * (1 - chance))
