"""Folds for scoring training videos out of sample."""

import numpy as np


def group_folds(groups: np.ndarray, labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each video's fold. A group stays whole, and goes where its classes are scarcest.

    Shapes: [n] int, [classes, n] with positives above 0 -> [n].

    >>> group_folds(np.array([0, 0, 1]), np.array([[1, 1, 1]]), count=2, seed=0).tolist()
    [0, 0, 1]
    """
    _, group = np.unique(groups, return_inverse=True)
    shown = np.zeros((group.max() + 1, len(labels) + 1))
    np.add.at(shown, group, np.vstack([labels > 0, np.full(len(group), 1e-2)]).T)  # The last column evens out sizes.
    order = np.random.default_rng(seed).permutation(len(shown))
    held, fold = np.zeros((count, shown.shape[1])), np.empty(len(shown), int)
    for each in order[np.argsort(-shown[order, -1], kind="stable")]:
        fold[each] = np.argmin(held @ shown[each])
        held[fold[each]] += shown[each]
    return fold[group]
