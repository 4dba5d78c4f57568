"""Finds where an event is in long videos that are labelled only as a whole: multiple-instance learning."""

import numpy as np

from evjax.methods.auto import ridge
from evjax.records import Problem

_ROUNDS = 4
_CHOSEN_NOISE, _ORDINARY_NOISE = 0.3, 3.0
_NEAR_BEST = 0.7  # A window is chosen if it scores this share of its video's best, both above the video's median.


def _nearest_in_each(kernel: np.ndarray, videos: np.ndarray) -> np.ndarray:
    """[rows, videos]: each row's greatest similarity to any row of each video, whose rows are consecutive."""
    return np.maximum.reduceat(kernel, np.flatnonzero(np.diff(videos, prepend=-1)), axis=1)


def locate_events(problem: Problem, kernel: np.ndarray) -> np.ndarray:
    """[events, labelled] bool: the windows that show each event. Rows that are not `is_somewhere` keep their labels.

    An event is what the videos of its label have in common, and other videos lack. The search starts from each window's
    nearest neighbours in the other videos, and goes on with a classifier that has not seen the window's own video.
    """
    assert problem.videos is not None and problem.is_somewhere is not None
    shown, somewhere, n = problem.labels > 0, problem.is_somewhere, len(problem.is_target)
    videos = np.unique(problem.videos, return_inverse=True)[1]
    starts = np.flatnonzero(np.diff(videos, prepend=-1))
    nearest, is_other = _nearest_in_each(kernel[:n, :n], videos), videos[:, None] != np.arange(len(starts))

    def mean_nearest(weights: np.ndarray) -> np.ndarray:
        return (nearest * is_other * weights).sum(1) / np.maximum((is_other * weights).sum(1), 1)

    # What every video has is ordinary, even with no video of another label to show it.
    usual = np.quantile(
        np.where(videos[:, None] == np.pad(videos, (0, len(kernel) - n), constant_values=-1), kernel.min(), kernel[:n]),
        0.9,
        axis=1,
    )
    lengths = np.bincount(videos)  # A short clip lacks nearly everything, so what it lacks counts for little.
    scores = np.array([mean_nearest(has) - np.maximum(mean_nearest(~has * lengths), usual) for has in shown[:, starts]])
    groups = np.append(videos, len(starts) + np.arange(len(kernel) - n))
    for number in range(_ROUNDS + 1):
        chosen = shown & ~somewhere
        for first, last in zip(starts, [*starts[1:], n], strict=True):
            if somewhere[first]:
                above = scores[:, first:last] - np.median(scores[:, first:last], axis=1, keepdims=True)
                least = (_NEAR_BEST if number else 0.85) * above.max(1, keepdims=True)
                chosen[:, first:last] = shown[:, first:last] & (above >= least)
        if number < _ROUNDS:
            is_sure = np.pad(chosen.any(0) | ~somewhere, (0, len(kernel) - n))
            noisy = kernel + 1 + np.diag(np.where(is_sure, _CHOSEN_NOISE, _ORDINARY_NOISE).astype(np.float32))
            scores = ridge.held_out(noisy, np.pad(chosen.T, ((0, len(kernel) - n), (0, 0))), groups)[:n].T
    return chosen
