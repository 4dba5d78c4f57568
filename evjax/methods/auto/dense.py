"""Fits `auto` on a problem whose distances are all in memory."""

from typing import NamedTuple

import jax
import numpy as np

from evjax import ops
from evjax.config.settings import Auto
from evjax.methods.auto import naming, ridge
from evjax.methods.auto.kernel import ChannelKernels, MixedKernel
from evjax.methods.auto.label_noise import class_targets, held_out_scores, true_classes, with_label_noise
from evjax.methods.auto.quality import estimate_quality
from evjax.methods.padding import pad
from evjax.ops.compiling import quickly_compiled
from evjax.records import Classifier, Fit, FitDetails, PileFinding, Problem

_PILES = {"open": -1, "infer": 0, "closed": 1}
_SOLE_TEACHER = 0.8  # The least transfer for a class that only the source has.
_LEAST_NOISE = 0.05
_USELESS_TRANSFER = 0.1
_SOURCE_SAY = 20  # On the names' weight, a source that transfers fully counts as this many target videos.
_MOST_FOR_TRANSFER = 256  # Labelled target videos.


class _Prior(NamedTuple):
    """The target's Gaussian process before its own labels are seen."""

    mean: np.ndarray  # [target, classes]
    covariance: np.ndarray  # [target, target]
    transfer: float = 0.0
    source_coef: np.ndarray | None = None  # [source, classes]: gives `mean`.
    projection: np.ndarray | None = None  # [source, target]: takes coefficients on the target off the source.
    name_evidence: np.ndarray | float = 0.0
    class_transfers: np.ndarray | float = 0.0  # [classes]
    source_name_weight: float = 0.0


class Constants(NamedTuple):
    """What a fit chose, which is all that is needed to solve for more rows of the same kind."""

    mixed: MixedKernel
    source_noise: float
    prior: _Prior
    posterior: ops.OpenSetFit  # Of the target's rows, with the labelled ones first, and then padding.
    residuals: np.ndarray  # [target, classes]: what those rows were fitted to, less the names' part.
    name_mixing: np.ndarray  # [events, classes]: from a row's `name_scores` to its standard names.
    name_offset: np.ndarray  # [classes]
    name_weight: float

    def classifier(
        self, coef: np.ndarray, target: np.ndarray, outputs: int, exclusive: bool
    ) -> tuple[Classifier, np.ndarray]:
        """The calibrated classifier of coefficients [rows, classes], and its `name_mixing`. `target` indexes rows."""
        mixed, gain = self.mixed, np.asarray(self.posterior.gain)
        bias = gain * (coef[target].sum(0) - self.name_weight * self.name_offset) + self.posterior.offset
        classifier = Classifier(
            channel=np.arange(len(mixed.gamma), dtype=np.int32),
            family=mixed.family,
            gamma=mixed.gamma,
            coef=(mixed.factors[:, None, None] * (gain * coef).T[:outputs]).astype(np.float32),
            bias=bias[:outputs].astype(np.float32),
            link="softmax" if exclusive else "sigmoid",
            tail=float(self.posterior.tail),
        )
        return classifier, (gain * self.name_weight * self.name_mixing)[:, :outputs]


def fit_dense(problem: Problem, options: Auto) -> tuple[Fit, Constants]:
    labels, exclusive = class_targets(problem.labels)
    events, labelled, total = len(problem.labels), len(labels), problem.distances.shape[1]
    source, known, unlabelled = (
        np.flatnonzero(~problem.is_target),
        np.flatnonzero(problem.is_target),
        np.r_[labelled:total],
    )
    target, y, groups = (
        np.append(known, unlabelled),
        np.pad(labels, ((0, total - labelled), (0, 0))),
        _fold_groups(problem),
    )
    outputs = max(labels.any(0).sum() - exclusive, 1)

    kernels = ChannelKernels(problem)
    learned = kernels.learn((source, known, unlabelled), y, groups, outputs)
    weights = np.asarray(
        learned.weights if options.weigh_features else np.full_like(learned.weights, 1 / len(learned.weights))
    )
    mixed, noise = kernels.mix(weights, float(learned.width)), float(learned.noise)
    names, mixing = naming.standard_names(problem, labels, exclusive)
    prior = _Prior(np.zeros((len(target), y.shape[1]), np.float32), mixed.kernel[np.ix_(target, target)] + 1)
    if len(source):
        prior = _source_prior(
            prior, mixed.kernel, (source, target, len(known)), y, names, groups, learned, exclusive, options
        )
    name_offset, name_weight = names[target].mean(0), 0.0
    if problem.name_scores is not None:
        name_weight = _name_weight(prior, names[target] - name_offset, y[known], groups[known], noise)
    mean = (prior.mean + name_weight * (names[target] - name_offset)).astype(np.float32)

    is_labelled = np.arange(len(target)) < len(known)
    rows = pad(y[target].T).T, pad(groups[target].astype(np.int32) + 1), pad(is_labelled), pad(~is_labelled)
    choices = (
        np.float32(noise),
        np.int32(_PILES[options.pile]),
        np.bool_(options.self_train),
        np.bool_(problem.are_windows),
        np.float32(problem.event_share),
    )
    fit = jax.device_get(
        quickly_compiled(ops.fit_open_set_gp)(
            pad(mean.T).T, pad(prior.covariance, 2), *rows, *choices, exclusive=exclusive
        )
    )
    coef = np.zeros_like(y)
    coef[target] = fit.coef[: len(target)]
    if prior.source_coef is not None:
        coef[source] = prior.source_coef - prior.projection @ coef[target]

    has_background = not exclusive or labels[:, -1].any() or options.pile != "closed"
    # The coefficients solve `(covariance + noises) coef = targets - mean`, for labels and for guesses alike.
    residuals = prior.mean + prior.covariance @ coef[target] + fit.noises[: len(target), None] * coef[target]
    constants = Constants(mixed, float(learned.source_noise), prior, fit, residuals, mixing, name_offset, name_weight)
    classifier, name_mixing = constants.classifier(coef, target, y.shape[1] if has_background else events, exclusive)
    details = FitDetails(
        channel_weights=weights,
        transfer=np.array(prior.transfer),
        name_weight=np.array(name_weight),
        pile=PileFinding(float(fit.state), float(fit.coverage), float(fit.is_thresholded)) if len(unlabelled) else None,
        quality=_quality(
            *(fit, y[target, :events] > 0, groups[target], is_labelled, abs(prior.mean[:, :events]).sum(0) > 0),
            *(exclusive, options.pile == "closed" or bool(fit.state > 0)),
        ),
    )
    is_sole_teacher = (y[source].any(0) & ~y[known].any(0)).any()
    rejects_source = bool(len(source) and prior.transfer < _USELESS_TRANSFER and not is_sole_teacher)
    return Fit(classifier, (), details, name_mixing, rejects_source), constants


def _fold_groups(problem: Problem) -> np.ndarray:
    """What is held out together, for every row: a group or, if one group holds all of an event's examples, a clip."""
    groups, shown = problem.groups.copy(), (problem.labels > 0) & problem.is_target
    if any(len(set(groups[has])) == 1 < has.sum() for has in shown):
        clips = np.arange(len(groups)) if problem.videos is None else problem.videos
        groups[problem.is_target] = groups.max() + 1 + clips[problem.is_target]
    count = problem.distances.shape[1] - len(groups)
    unlabelled = np.arange(count) if problem.unlabelled_groups is None else problem.unlabelled_groups
    return np.append(groups, groups.max() + 1 + unlabelled)


def source_noises(noise: float) -> tuple[float, float]:
    """That of each source label, and that which a group shares. Its labels are usually all right or all wrong."""
    return _LEAST_NOISE + noise / 3, noise


def _source_prior(
    alone: _Prior,
    kernel: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray, int],
    y: np.ndarray,
    names: np.ndarray,
    groups: np.ndarray,
    learned: ops.GpHyperparameters,
    exclusive: bool,
    options: Auto,
) -> _Prior:
    """`rows` are those of the source, those of the target, and how many of the latter are labelled."""
    source, target, known = rows
    given, groups, names = y[source], groups[source], names[source] - names[source].mean(0)
    noisy = with_label_noise(kernel[np.ix_(source, source)], groups, *source_noises(float(learned.source_noise)))
    held_out, name_weight, name_evidence = held_out_scores(noisy, given, names, groups)
    is_skilled = ridge.skill(held_out[:, given.any(0)], (given - given.mean(0))[:, given.any(0)]) > 0
    cleaned = true_classes(given, held_out, groups) if exclusive and options.clean_labels else given
    residuals = (cleaned - cleaned.mean(0) - name_weight * names).astype(np.float32)
    padded = ridge.padded(noisy), pad(kernel[np.ix_(source, target)], 2), pad(residuals.T).T
    coef, projection, mean, explained = jax.device_get(quickly_compiled(ops.condition_on_source)(*padded))
    mean, explained = mean[: len(target)], explained[: len(target), : len(target)]

    transfer = 1.0
    if options.weigh_source:
        familiarity = is_skilled * ridge.score_std(mean) / ridge.score_std(held_out - name_weight * names)
        some = np.arange(known)[:: -(-known // _MOST_FOR_TRANSFER)]
        squares = (pad(each[np.ix_(some, some)], 2) for each in (alone.covariance - 1, explained))
        columns = (pad(each.T).T for each in (mean[some], y[target[some]] - y[target[some]].mean(0)))
        outputs = max(y[target].any(0).sum() - exclusive, 1)
        scalars = map(np.float32, (learned.noise, outputs, familiarity))
        # Labels of one class centre to 0, which a transfer of 0 would fit perfectly, so the prior alone decides.
        counted = np.full(len(some), np.ptp(y[target[some]], axis=0).any())
        transfer = float(quickly_compiled(ops.estimate_transfer)(*squares, *columns, pad(counted), *scalars))
    # The target's labels say nothing of a class that they lack, and that class says nothing of the others.
    by_class = np.where(given.any(0) & ~y[target].any(0), max(transfer, _SOLE_TEACHER), transfer).astype(np.float32)
    return _Prior(
        by_class * mean,
        alone.covariance - np.float32(transfer**2) * explained,
        transfer,
        by_class * coef[: len(source)],
        np.float32(transfer**2) * projection[: len(source), : len(target)],
        _SOURCE_SAY * transfer * name_evidence,
        by_class,
        name_weight,
    )


def _name_weight(prior: _Prior, names: np.ndarray, y: np.ndarray, groups: np.ndarray, noise: float) -> float:
    """The weight of the names that best fits the held-out labels of both domains."""
    n = len(y)
    targets, noisy = y - y.mean(0), prior.covariance[:n, :n] + noise * np.eye(n)
    errors = np.hstack([targets - prior.mean[:n], names[:n]])
    # Leaving a video out makes its class rarer, which the bias would hold against it. The last term undoes that.
    predicted = ridge.held_out(noisy, errors, groups) + (errors - errors.mean(0)) / max(n - 1, 1)
    from_labels, from_names = np.split(predicted, 2, axis=1)
    evidence = naming.name_evidence(prior.mean[:n] + from_labels, names[:n] - from_names, targets, n)
    return naming.name_weight(evidence + prior.name_evidence)


def _quality(
    fit: ops.OpenSetFit,
    shown: np.ndarray,
    groups: np.ndarray,
    is_labelled: np.ndarray,
    has_source: np.ndarray,
    exclusive: bool,
    is_closed: bool,
) -> np.ndarray:
    """The expected average precision of each event; see `estimate_quality`."""
    events, logits = shown.shape[1], np.asarray(fit.held_out)[: len(shown)]
    examples = shown & (np.array([len(set(groups[has])) > 1 for has in shown.T]) | has_source)
    ordinary = np.broadcast_to(~is_labelled[:, None], shown.shape)
    if fit.is_thresholded:
        return estimate_quality(logits[:, :events], examples, ordinary, (logits[~is_labelled, :events] > 0).mean(0) / 2)
    among = logits - (logits[:, np.asarray(fit.gain) > 0].mean(1, keepdims=True) if exclusive else 0)
    quality = estimate_quality(among[:, :events], examples, is_labelled[:, None] & ~shown, shown[is_labelled].mean(0))
    if not is_closed and ordinary.sum() > 10 * events:  # The range then reaches down to what rare events would give.
        rare = estimate_quality(logits[:, :events], examples, ordinary, np.zeros(events))
        quality[:, 1] = np.fmin(quality[:, 1], rare[:, 0])
    return quality
