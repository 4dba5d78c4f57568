"""Runs the method that the settings choose, on any number of videos."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from evjax.config.checking import name_of
from evjax.config.settings import METHODS, Settings
from evjax.errors import UserError
from evjax.methods import shards
from evjax.records import Fit, Problem

Method = Callable[[Problem, Settings], Fit]


def _function(settings: Settings) -> Method:
    return pkgutil.resolve_name(METHODS[settings.method]) if isinstance(settings.method, str) else settings.method


def learns_from_windows(settings: Settings) -> bool:
    """Whether the method takes a long video as many rows; see `Problem`."""
    return getattr(_function(settings), "learns_from_windows", False)


def fit(problem: Problem, settings: Settings) -> Fit:
    """Learns a classifier for every event by `settings.method`, which is a name or a function."""
    found = _function(settings)(problem, settings)
    events, videos = len(problem.labels), problem.distances.shape[1]
    shape = np.shape(found.classifier.coef) if isinstance(found, Fit) else ()
    if len(shape) != 3 or shape[1] not in (events, events + 1) or shape[2] > videos:
        raise UserError(
            f"the method {name_of(settings.method)} must return a Fit whose coef is [kernels, {events}, {videos}]"
        )
    return found


def fit_in_shards(
    problem_of: Callable[[np.ndarray], Problem],
    labels: np.ndarray,
    is_target: np.ndarray,
    settings: Settings,
    progress: Callable[[Sequence[np.ndarray]], Iterable[np.ndarray]] = iter,
) -> Fit:
    """As `fit`, but past `settings.shard` labelled videos it averages the classifiers of random shards.

    `problem_of` makes the problem of some of the labelled videos, followed by all the unlabelled ones.
    """
    dealt = shards.deal(labels, is_target, settings.shard, settings.seed)
    if len(dealt) == 1:
        return fit(problem_of(dealt[0]), settings)
    fits, videos = [], []
    for rows in progress(dealt):
        fits.append(fit(problem := problem_of(rows), settings))
        videos.append(np.append(rows, len(is_target) + np.arange(problem.distances.shape[1] - len(rows))))
    return shards.mean_fit(fits, videos)
