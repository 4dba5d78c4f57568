"""`auto`: a Gaussian process on the source, the labelled target videos and the unlabelled ones.

It keeps the form of A-MKL, a prelearned classifier plus a correction. Squared loss takes the place of the hinge, as
it gives held-out scores and the labels' likelihood in closed form. The mathematics is in `evjax.ops.gaussian`.
"""

from dataclasses import replace

import numpy as np

from evjax.config.settings import Auto, Settings
from evjax.methods.auto.dense import fit_dense
from evjax.methods.auto.described import fit_with_guesses
from evjax.methods.auto.kernel import ChannelKernels
from evjax.methods.auto.large import fit_large
from evjax.methods.auto.localizing import are_events_sparse, locate_events
from evjax.records import Fit, Problem

_SPARSE_SHARE = 0.01  # Of a long video's time, taken for events that evidently do not fill it.


def auto(problem: Problem, settings: Settings) -> Fit:
    """Learns every event. In a long video that is labelled as a whole, it first finds where the event is."""
    if problem.is_somewhere is None or not problem.is_somewhere.any():
        return fit_with_guesses(problem, settings.auto, _fit)
    kernels = ChannelKernels(problem)
    kernel = kernels.mix(kernels.prior_weights).kernel
    shown = locate_events(problem, kernel)
    share = problem.event_share or _SPARSE_SHARE * are_events_sparse(problem, kernel)
    # A target video's other windows become unlabelled. A source video's are dropped, being of another domain.
    is_labelled, total = shown.any(0) | ~problem.is_somewhere, problem.distances.shape[1]
    rows = np.r_[
        np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled & problem.is_target), len(is_labelled) : total
    ]
    located = replace(problem, labels=np.where(shown, 1, -1).astype(np.float32), event_share=share)
    are_windows = problem.are_windows or 2 * (total - len(is_labelled)) < len(rows) - is_labelled.sum()
    located = replace(located.of_rows(rows, labelled=int(is_labelled.sum())), are_windows=bool(are_windows))
    fit = fit_with_guesses(located, settings.auto, _fit)
    coef = np.zeros((*fit.classifier.coef.shape[:2], total), np.float32)
    coef[:, :, rows] = fit.classifier.coef
    # Windows that were chosen for being alike say nothing of how well others will be found.
    is_trimmed = (shown & problem.is_target & ~problem.is_somewhere).sum(1) > 1
    details = replace(fit.details, quality=np.where(is_trimmed[:, None], np.asarray(fit.details.quality), np.nan))
    return replace(fit, classifier=replace(fit.classifier, coef=coef), details=details)


def _fit(problem: Problem, options: Auto) -> Fit:
    return fit_dense(problem, options)[0]


vars(auto).update(learns_from_windows=True, fit_large=fit_large)
