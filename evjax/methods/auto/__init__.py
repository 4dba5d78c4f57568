"""`auto`: A-MKL's prelearned classifier plus a correction, with every weight learned from held-out evidence.

Squared loss takes the place of the hinge, because it gives held-out outputs and the labels' likelihood in closed form.
"""

import numpy as np

from evjax.config.settings import Settings
from evjax.methods.auto import naming, ridge, source, target
from evjax.methods.auto.kernel import mixed_kernel
from evjax.records import Classifier, Fit, Problem

_FEWEST_UNLABELLED = 10  # From fewer, guesses cannot be centred.
_SOURCE_SAY = 20  # On the names' weight, a source that transfers fully counts as this many target videos.
_SOLE_TEACHER = 0.8  # The least transfer when the source has a class that the target lacks.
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
    mixing /= ridge.spread(problem.name_scores @ mixing)
    return (problem.name_scores @ mixing).astype(np.float32), mixing


def auto(problem: Problem, settings: Settings) -> Fit:
    options, (y, exclusive) = settings.auto, _classes(problem)
    mixed = mixed_kernel(problem, y, options.weigh_features)
    kernel, (labelled, classes) = mixed.kernel, y.shape
    others = np.flatnonzero(~problem.is_target)
    own = np.concatenate([np.flatnonzero(problem.is_target), np.arange(labelled, len(kernel))])
    known = y[problem.is_target]
    targets = known - known.mean(0)
    names, mixing = _name_scores(problem, classes, exclusive)
    name_offset, across = names[own].mean(0), kernel[np.ix_(others, own)]

    lesson, reach, familiarity = np.zeros((0, classes)), across, 0.0
    if len(others):
        among, given, groups = kernel[np.ix_(others, others)], y[others], problem.groups[others]
        source_names = names[others] - names[others].mean(0)
        taught = source.teach(among, given, source_names, groups)
        is_skilled = ridge.skill(taught.held_out, given - given.mean(0)) > 0
        if exclusive and options.clean_labels:
            taught = source.teach(among, source.true_classes(given, taught.held_out, groups), source_names, groups)
        solved = ridge.solve(taught.noisy_kernel, np.hstack([taught.residuals, across]))
        lesson, reach = np.split(solved, [classes], axis=1)
        at_home = ridge.spread(taught.held_out - taught.name_weight * source_names)
        familiarity = is_skilled * ridge.spread(across.T @ lesson) / at_home
    setting = target.Setting(kernel[np.ix_(own, own)], across.T @ lesson, across.T @ reach, names[own] - name_offset)
    noise, transfer = target.label_noise(setting, targets), 0.0
    if len(others):
        transfer = (
            target.transfer(setting, targets, noise, familiarity, taught.name_weight) if options.weigh_source else 1.0
        )
        if (y[others].any(0) & ~known.any(0)).any():
            transfer = max(transfer, _SOLE_TEACHER)
    name_weight = 0.0
    if problem.name_scores is not None:
        plain, named = (target.held_out(*setting.prior(transfer, weight), targets, noise) for weight in (0, 1))
        evidence = naming.name_evidence(plain, named - plain, targets, len(known))
        if len(others):
            evidence += _SOURCE_SAY * transfer * taught.name_evidence
        name_weight = naming.name_weight(evidence)

    mean, covariance = setting.prior(transfer, name_weight)
    guess = options.self_train and len(own) - len(known) >= _FEWEST_UNLABELLED
    coef = np.zeros((len(kernel), classes))
    coef[own] = target.correction(mean, covariance, targets, noise, exclusive, guess)
    coef[others] = transfer * lesson - transfer**2 * reach @ coef[own]

    rates = (known.sum(0) + 0.5) / (len(known) + 1)
    offsets = np.zeros(classes) if exclusive else np.log(rates / (1 - rates))
    unseen = target.held_out(mean, covariance, targets, noise)
    typical = (mean + covariance @ coef[own])[len(known) :] if guess else unseen
    gain = target.sharpness(unseen, known, offsets, exclusive) / ridge.spread(typical)
    classifier = Classifier(
        channel=np.arange(len(mixed.gamma), dtype=np.int32),
        family=mixed.family,
        gamma=mixed.gamma,
        coef=(gain * mixed.factors[:, None, None] * coef.T).astype(np.float32),
        bias=(gain * (coef[own].sum(0) - name_weight * name_offset) + offsets).astype(np.float32),
        link="softmax" if exclusive else "sigmoid",
    )
    details = {
        "channel_weights": mixed.weights,
        "transfer": np.array(transfer),
        "name_weight": np.array(name_weight),
    }
    return Fit(classifier, (), details, name_mixing=gain * name_weight * mixing)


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
        scores = source.teach(kernel, beliefs, names - names.mean(0), problem.groups, noises=(0.3,)).held_out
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
