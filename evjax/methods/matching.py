"""Ranks videos by their aligned pyramid distance to one query."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from evjax import ops
from evjax.methods.moments import spaced_peaks


def level_costs(costs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Merges the features' costs [videos, query volumes, volumes] into one array for each level, finest last.

    Each counts relative to its mean, since features differ in their units. One matching then serves them all.
    """
    levels = defaultdict(list)
    for cost in costs:
        levels[cost.shape[1]].append(cost / max(cost.mean(), 1e-30))
    return [np.mean(levels[volumes], 0) for volumes in sorted(levels)]


def nearest(
    costs: Sequence[np.ndarray], spans: np.ndarray, count: int
) -> list[tuple[int, float, tuple[int, ...], tuple[float, ...]]]:
    """The `count` windows with the least mean cost over the levels whose `spans` do not overlap; see `level_costs`.

    Each has its index, its distance, the volume that each of the query's was matched to, and the cost of each match.
    """
    levels = level_costs(costs)
    distances = np.mean([ops.assignment_cost(cost) for cost in levels], 0)
    rows = np.array(spaced_peaks(spans, -distances, count))
    partners = np.asarray(ops.assignment(levels[-1][rows]).permutation)
    paid = np.take_along_axis(levels[-1][rows], partners[:, :, None], 2)[:, :, 0]
    matches = (map(tuple, each.tolist()) for each in (partners, paid))
    return list(zip(rows.tolist(), distances[rows].tolist(), *matches, strict=True))
