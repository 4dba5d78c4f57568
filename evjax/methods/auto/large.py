"""`auto` on more labelled videos than a dense fit can take: a sample gives the constants, and one solve has all.

The two domains are one Gaussian process, whose kernel between them is scaled by the transfer.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from evjax.config.settings import Settings
from evjax.methods import shards
from evjax.methods.auto import ridge
from evjax.methods.auto.dense import Constants, fit_dense, source_noises
from evjax.methods.auto.described import lack_of_labels
from evjax.methods.auto.label_noise import class_targets, label_probabilities
from evjax.methods.auto.quality import estimate_quality
from evjax.methods.auto.tiled import Covariance, TiledKernel
from evjax.methods.fitting import Progress
from evjax.ops.compiling import quickly_compiled
from evjax.ops.gaussian.calibration import standing_out
from evjax.records import Fit, LargeProblem

_SAMPLE, _LARGE_SOURCE = 2000, 3000  # Labelled rows. With a larger source, this is quicker than a dense fit.
_LOWERED, _LOWERINGS = 0.2, 2  # What the labels' noise is multiplied by, and how often at most.
_LEAST_TRANSFER = 0.02  # So that a class which only the source has can still be scaled up to its own transfer.


def fit_large(problem: LargeProblem, settings: Settings, progress: Progress) -> Fit | None:
    """None if a dense fit will do, or is needed: to locate events in long videos, or to guess them from words."""
    is_large = len(problem.is_target) > settings.shard or np.sum(~problem.is_target) > _LARGE_SOURCE
    if not is_large or (problem.is_somewhere is not None and problem.is_somewhere.any()):
        return None
    sampled = shards.deal(problem.labels, problem.is_target, min(settings.shard, _SAMPLE), settings.seed)[0]
    if lack_of_labels(sample := problem.of_labelled(sampled)).any():
        return None
    fit, constants = fit_dense(sample, settings.auto)
    rows = _Rows(problem, constants, unlabelled=sample.distances.shape[1] - len(sampled))
    covariance, held_out = _cross_validate(rows.covariance(progress), rows)
    is_source, beliefs = ~rows.is_target, rows.y.copy()
    if is_source.any():
        judged = rows.y[is_source], held_out[is_source], rows.groups[is_source]
        beliefs[is_source] = label_probabilities(*judged, rows.exclusive)
    residuals = rows.residuals(beliefs if rows.exclusive and settings.auto.clean_labels else rows.y)
    coef, has_converged = covariance.solve(residuals)

    posterior, is_own = constants.posterior, rows.is_target & rows.is_labelled
    gain, offset, details = posterior.gain, posterior.offset, fit.details
    shown = (rows.y > 0) & is_own[:, None] & (np.arange(rows.y.shape[1]) < len(problem.labels))
    if posterior.is_thresholded:  # What stands out has to be judged by the scores that the pile has now.
        fitted = residuals - covariance.noises[:, None] * coef + rows.from_names
        arrays = fitted.astype(np.float32), held_out, shown, ~rows.is_labelled, np.zeros(len(gain), bool)
        gain, offset = (
            jnp.where(gain > 0, each, 0) for each in quickly_compiled(standing_out)(*arrays, posterior.is_sparse)
        )
    else:
        own = shown[is_own, : len(problem.labels)]
        details = replace(details, quality=estimate_quality(held_out[is_own, : own.shape[1]], own, ~own, own.mean(0)))
    if not rows.exclusive:
        beliefs = np.column_stack([beliefs, np.prod(1 - beliefs, axis=1)])
    details = replace(details, label_beliefs=beliefs[rows.is_labelled] if is_source.any() else None)
    weighted = coef * np.where(rows.is_target, 1, rows.transfer)[:, None]
    calibrated = constants._replace(posterior=posterior._replace(gain=gain, offset=offset))
    classifier, name_mixing = calibrated.classifier(weighted, rows.is_target, len(fit.classifier.bias), rows.exclusive)
    warnings = () if has_converged else ("the solve for all the labelled videos had not converged in its steps",)
    return Fit(classifier, warnings, details, name_mixing, fit.rejects_source)


class _Rows:
    """Every row of the problem, with the unlabelled ones last, as the sample's constants would have it."""

    def __init__(self, problem: LargeProblem, constants: Constants, unlabelled: int) -> None:
        self._problem, self._constants = problem, constants
        given, self.exclusive = class_targets(problem.labels)
        self.y = np.pad(given, ((0, unlabelled), (0, 0)))
        self.is_labelled = np.arange(len(self.y)) < len(given)
        self.is_target = np.pad(problem.is_target, (0, unlabelled), constant_values=True)
        self.groups = np.append(problem.groups, problem.groups.max() + 1 + np.arange(unlabelled))
        self.halves = _halves(self.groups, self.y, self.is_target)
        self.transfer = max(constants.prior.transfer, _LEAST_TRANSFER)
        self.from_names = _from_names(problem, constants, self.is_target)
        # A class that only the source has is scaled up to the transfer that it has alone.
        by_class = np.maximum(constants.prior.class_transfers, self.transfer) / self.transfer
        self.scales = np.where(self.is_target[:, None], 1, by_class)

    def covariance(self, progress: Progress) -> Covariance:
        constants, (own, shared) = self._constants, source_noises(self._constants.source_noise)
        of_label, of_pile = constants.posterior.noises[[0, len(constants.residuals) - 1]]
        noises = np.select([~self.is_target, self.is_labelled], [own, of_label], of_pile) + constants.mixed.lift
        # Each half, and each domain within it, then lies in few tiles.
        order = np.lexsort((self.is_target == self.halves, self.halves))
        kernel = TiledKernel(self._problem, constants.mixed, order, progress)
        return Covariance(kernel, self.is_target, self.transfer, noises, self.groups, shared * ~self.is_target)

    def residuals(self, labels: np.ndarray) -> np.ndarray:
        """What the kernel is to fit. The unlabelled rows keep the targets that the sample gave them."""
        is_source, sampled = ~self.is_target[:, None], self._constants.residuals
        centre = is_source * np.sum(labels, 0, where=is_source) / max(is_source.sum(), 1)
        found = (labels - centre - self.from_names) * self.scales
        found[~self.is_labelled] = sampled[len(sampled) - np.sum(~self.is_labelled) :]
        return found


def _cross_validate(covariance: Covariance, rows: _Rows) -> tuple[Covariance, np.ndarray]:
    """The covariance with the noise that predicts one half best from the other, and every row's held-out scores.

    A sample takes for noise what only many more videos can explain, so the noise is lowered for as long as that helps.
    """
    residuals, is_judged = rows.residuals(rows.y), rows.is_labelled & ~rows.halves

    def predicted(trial: Covariance, taught: np.ndarray) -> np.ndarray:
        return trial.times(trial.solve(residuals, taught)[0]) / rows.scales + rows.from_names

    def skill(scores: np.ndarray) -> float:
        return ridge.correlation(scores[is_judged], (rows.y - rows.y[is_judged].mean(0))[is_judged])

    held_out = predicted(covariance, rows.halves)
    for _ in range(_LOWERINGS):
        lower = np.where(rows.is_labelled, _LOWERED, 1)
        trial = replace(covariance, noises=lower * covariance.noises, group_noises=lower * covariance.group_noises)
        if skill(scores := predicted(trial, rows.halves)) <= skill(held_out):
            break
        covariance, held_out = trial, scores
    held_out[rows.halves] = predicted(covariance, ~rows.halves)[rows.halves]
    return covariance, held_out.astype(np.float32)


def _halves(groups: np.ndarray, y: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """[rows] bool. The groups of each class and domain take turns."""
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((y[firsts].argmax(1), is_target[firsts]))
    return (order.argsort() % 2 == 1)[numbers]


def _from_names(problem: LargeProblem, constants: Constants, is_target: np.ndarray) -> np.ndarray | float:
    """[rows, classes]: the part of each row's scores that the events' names give."""
    if problem.name_scores is None:
        return 0.0
    names = problem.name_scores @ constants.name_mixing
    in_source = constants.prior.source_name_weight * (
        names - names.sum(0, where=~is_target[:, None]) / max((~is_target).sum(), 1)
    )
    return np.where(is_target[:, None], constants.name_weight * (names - constants.name_offset), in_source)
