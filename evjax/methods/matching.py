"""Ranks videos by their aligned pyramid distance to one query."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from evjax import ops


def level_costs(costs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Merges the features' costs [videos, query volumes, volumes] into one array for each level, finest last.

    Each counts relative to its mean, since features differ in their units. One matching then serves them all.
    """
    levels = defaultdict(list)
    for cost in costs:
        levels[cost.shape[1]].append(cost / max(cost.mean(), 1e-30))
    return [np.mean(levels[volumes], 0) for volumes in sorted(levels)]


def distances(levels: Sequence[np.ndarray]) -> np.ndarray:
    """[videos]: the mean over the levels of the cost of the best matching."""
    return np.mean([ops.assignment_cost(cost) for cost in levels], 0)


def partners(cost: np.ndarray) -> np.ndarray:
    """The volume that each of the query's is matched to. Where it makes no difference, a volume stays in place.

    >>> partners(np.array([[5.0, 1, 5], [1, 5, 5], [5, 5, 5]])).tolist(), partners(np.zeros((2, 2))).tolist()
    ([1, 0, 2], [0, 1])
    """
    return linear_sum_assignment(cost - 1e-6 * np.eye(len(cost)))[1]
