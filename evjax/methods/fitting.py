"""Runs the method that the settings choose, on any number of videos."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from evjax.config.checking import name_of
from evjax.config.settings import METHODS, Settings
from evjax.errors import UserError
from evjax.methods import shards
from evjax.records import Fit, LargeProblem, Problem

Method = Callable[[Problem, Settings], Fit]
Progress = Callable[[Iterable, int, str], Iterable]  # Passes on so many items, and tells the user what they are for.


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


def fit_any_size(
    problem: LargeProblem,
    settings: Settings,
    on_dense: Callable[[np.ndarray, Problem], None] = lambda rows, problem: None,
    progress: Progress = lambda items, count, what: items,
) -> Fit:
    """As `fit`, but past `settings.shard` labelled videos it averages the classifiers of random shards.

    A method that has a `fit_large` is first offered the whole problem, which it declines with None. `on_dense` is shown
    each set of labelled rows that is learned from as a `Problem`.
    """
    fit_large = getattr(_function(settings), "fit_large", None)
    if fit_large and (found := fit_large(problem, settings, progress)):
        return found
    dealt = shards.deal(problem.labels, problem.is_target, settings.shard, settings.seed)
    fits, videos, labelled = [], [], len(problem.is_target)
    for rows in progress(dealt, len(dealt), "Learning from shards") if len(dealt) > 1 else dealt:
        on_dense(rows, part := problem.of_labelled(rows))
        fits.append(fit(part, settings))
        videos.append(np.append(rows, labelled + np.arange(part.distances.shape[1] - len(rows))))
    if len(fits) == 1:
        return fits[0]
    mean = shards.mean_fit(fits, videos)
    line = (
        f"{labelled:,} labelled videos and windows are more than {name_of(settings.method)} can learn from at once, so "
        f"the model is the mean of {len(fits)} shards, which costs accuracy; raise the setting shard if memory allows"
    )
    return replace(mean, warnings=(line, *mean.warnings))
