"""`auto`: A-MKL's prelearned classifier plus a correction, with every weight learned from held-out evidence.

Squared loss takes the place of the hinge, because it gives held-out outputs and the labels' likelihood in closed form.
"""

import numpy as np

from evjax.config.settings import Settings
from evjax.methods.auto import naming, ridge, source, target
from evjax.methods.auto.kernel import mixed_kernel
from evjax.records import Classifier, Fit, FitDetails, Problem

_FEWEST_UNLABELLED = 10  # From fewer, guesses cannot be centred.
_SOURCE_SAY = 20  # On the names' weight, a source that transfers fully counts as this many target videos.
_SOLE_TEACHER = 0.8  # The least transfer when the source has a class that the target lacks.
_USELESS_TRANSFER = 0.1
_AUDIT_ROUNDS = 4


def _classes(problem: Problem) -> tuple[np.ndarray, bool]:
    """[labelled, classes] of 0 and 1, and whether they exclude each other. If so, `background` is a last class."""
    y = (problem.labels.T > 0).astype(np.float32)
    exclusive = bool(y.sum(1).max() <= 1)
    return np.column_stack([y, 1 - y.sum(1)]) if exclusive and not y.any(1).all() else y, exclusive


def _name_scores(problem: Problem, classes: int, exclusive: bool) -> tuple[np.ndarray, np.ndarray]:
    """The names' scores [videos, classes] at unit spread, and the matrix [events, classes] that made them."""
    events, videos = len(problem.labels), problem.distances.shape[1]
    if problem.name_scores is None:
        return np.zeros((videos, classes), np.float32), np.zeros((events, classes), np.float32)
    mixing = np.eye(events, classes) - (exclusive / classes)  # Among exclusive classes, only differences count.
    mixing /= ridge.score_std(problem.name_scores @ mixing)
    return (problem.name_scores @ mixing).astype(np.float32), mixing


def auto(problem: Problem, settings: Settings) -> Fit:
    options, (y, exclusive) = settings.auto, _classes(problem)
    mixed = mixed_kernel(problem, y, options.weigh_features)
    kernel, (labelled, classes) = mixed.kernel, y.shape
    source_rows = np.flatnonzero(~problem.is_target)
    target_rows = np.concatenate([np.flatnonzero(problem.is_target), np.arange(labelled, len(kernel))])
    known = y[problem.is_target]
    targets = known - known.mean(0)
    names, mixing = _name_scores(problem, classes, exclusive)
    name_offset, across = names[target_rows].mean(0), kernel[np.ix_(source_rows, target_rows)]

    source_coef, reach, familiarity = np.zeros((0, classes)), across, 0.0
    if len(source_rows):
        among, given, groups = kernel[np.ix_(source_rows, source_rows)], y[source_rows], problem.groups[source_rows]
        source_names = names[source_rows] - names[source_rows].mean(0)
        source_fit = source.fit_source(among, given, source_names, groups)
        is_skilled = ridge.skill(source_fit.held_out, given - given.mean(0)) > 0
        if exclusive and options.clean_labels:
            source_fit = source.fit_source(
                among, source.true_classes(given, source_fit.held_out, groups), source_names, groups
            )
        solved = ridge.solve(source_fit.noisy_kernel, np.hstack([source_fit.residuals, across]))
        source_coef, reach = np.split(solved, [classes], axis=1)
        at_home = ridge.score_std(source_fit.held_out - source_fit.name_weight * source_names)
        familiarity = is_skilled * ridge.score_std(across.T @ source_coef) / at_home
    setting = target.Setting(
        kernel[np.ix_(target_rows, target_rows)],
        across.T @ source_coef,
        across.T @ reach,
        names[target_rows] - name_offset,
    )
    noise, transfer = target.label_noise(setting, targets), 0.0
    if len(source_rows):
        transfer = (
            target.transfer(setting, targets, noise, familiarity, source_fit.name_weight)
            if options.weigh_source
            else 1.0
        )
        if (y[source_rows].any(0) & ~known.any(0)).any():
            transfer = max(transfer, _SOLE_TEACHER)
    name_weight = 0.0
    if problem.name_scores is not None:
        plain, named = (target.held_out(*setting.prior(transfer, weight), targets, noise) for weight in (0, 1))
        evidence = naming.name_evidence(plain, named - plain, targets, len(known))
        if len(source_rows):
            evidence += _SOURCE_SAY * transfer * source_fit.name_evidence
        name_weight = naming.name_weight(evidence)

    mean, covariance = setting.prior(transfer, name_weight)
    guess = options.self_train and len(target_rows) - len(known) >= _FEWEST_UNLABELLED
    coef = np.zeros((len(kernel), classes))
    coef[target_rows] = target.correction(mean, covariance, targets, noise, exclusive, guess)
    coef[source_rows] = transfer * source_coef - transfer**2 * reach @ coef[target_rows]

    rates = (known.sum(0) + 0.5) / (len(known) + 1)
    offsets = np.zeros(classes) if exclusive else np.log(rates / (1 - rates))
    unseen = target.held_out(mean, covariance, targets, noise)
    typical = (mean + covariance @ coef[target_rows])[len(known) :] if guess else unseen
    gain = target.sharpness(unseen, known, offsets, exclusive) / ridge.score_std(typical)
    classifier = Classifier(
        channel=np.arange(len(mixed.gamma), dtype=np.int32),
        family=mixed.family,
        gamma=mixed.gamma,
        coef=(gain * mixed.factors[:, None, None] * coef.T).astype(np.float32),
        bias=(gain * (coef[target_rows].sum(0) - name_weight * name_offset) + offsets).astype(np.float32),
        link="softmax" if exclusive else "sigmoid",
    )
    details = FitDetails(channel_weights=mixed.weights, transfer=np.array(transfer), name_weight=np.array(name_weight))
    return Fit(
        classifier, (), details, gain * name_weight * mixing, bool(len(source_rows) and transfer < _USELESS_TRANSFER)
    )


def label_beliefs(problem: Problem) -> np.ndarray:
    """[labelled, events + 1]: how likely each event, and none, is for each video, in the light of all the others."""
    y, exclusive = _classes(problem)
    n, events = len(y), len(problem.labels)
    kernel, names = (
        mixed_kernel(problem, y, weigh=True).kernel[:n, :n],
        _name_scores(problem, y.shape[1], exclusive)[0][:n],
    )
    beliefs = y
    for _ in range(_AUDIT_ROUNDS):
        scores = source.fit_source(kernel, beliefs, names - names.mean(0), problem.groups, noises=(0.3,)).held_out
        if exclusive:
            beliefs = source.true_classes(y, scores, problem.groups)
        else:
            pairs = (
                (np.column_stack([has, 1 - has]), np.column_stack([score, -score]))
                for has, score in zip(y.T, scores.T, strict=True)
            )
            beliefs = np.column_stack([source.true_classes(*pair, problem.groups)[:, 0] for pair in pairs])
        beliefs[problem.is_target] = y[problem.is_target]
    none = 1 - beliefs[:, :events].sum(1) if exclusive else np.prod(1 - beliefs, axis=1)
    return np.column_stack([beliefs[:, :events], none.clip(0)]).astype(np.float32)
