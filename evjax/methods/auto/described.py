"""Learns events from their descriptions: the unlabelled videos that the words fit best stand in for labelled ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from evjax.config.settings import Auto
from evjax.methods.auto import ridge
from evjax.methods.auto.kernel import ChannelKernels
from evjax.methods.scoring import decision_values
from evjax.records import Fit, Problem

_ENOUGH_LABELS = 3  # An event with so many needs no guesses.
_GUESSES, _ROWS_FOR_A_GUESS = 8, 15  # For an event with no label; a small pile gives fewer, as most would be wrong.
_CLOSED_SHARE = 0.5  # Of a closed pile, the share that is guessed.
_NEIGHBOURS, _SPREAD, _STEPS = 6, 0.8, 20  # A row takes the second share of its score from its neighbours.
_SHARPNESS, _NO_EVENT = 2.0, 1.0  # Log-odds for each standard deviation, and the score of showing none of the events.
_LABEL_NOISE, _GUESS_NOISE = 0.3, 3.0
_WORDS_SAY = 0.5  # In the scores of an event with no label, where the classifier has a say of 1.
_ROUNDS, _KERNEL_SAY = 4, 3.0  # Of self-training in a closed pile, where the words have a say of 1.


def fit_with_guesses(problem: Problem, options: Auto, fit: Callable[[Problem, Auto], Fit]) -> Fit:
    """Calls `fit`, after guessing examples of each described event that is short of labels."""
    if problem.is_described is None or not problem.is_described.any():
        return fit(problem, options)
    if (lack := lack_of_labels(problem)).max() < 0.5:
        plain = fit(problem, options)
        # Two labels an event can show the pile to be closed, and then learn from all of it already.
        if not lack.any() or (plain.details.pile and plain.details.pile.state > 0 and options.pile != "open"):
            return replace(plain, details=replace(plain.details, guesses=np.zeros(len(lack), int)))
    labelled, total = len(problem.is_target), problem.distances.shape[1]
    groups = np.arange(total - labelled) if problem.unlabelled_groups is None else problem.unlabelled_groups
    is_closed = options.pile == "closed" and options.self_train and len(lack) > 1
    most = min(_GUESSES, len(groups) / max(_ROWS_FOR_A_GUESS, 3 * len(lack)))
    most = max(most, is_closed * _CLOSED_SHARE * len(groups) / len(lack))
    counts = np.where(lack == 1, max(most, 1), lack * most).round().astype(int)
    guesses = _guess(_pile_scores(problem, groups, is_closed), groups, counts)
    # Guesses stand out from the pile whatever it holds, so they cannot tell what it is. Open is the safe choice.
    if (is_untold := guesses.any(1).all()) and options.pile == "infer":
        options = replace(options, pile="open")
    guessed, rows = _promoted(problem, guesses, groups)
    found = fit(guessed, options)
    coef = np.zeros((*found.classifier.coef.shape[:2], total), np.float32)
    coef[:, :, rows] = found.classifier.coef
    details = replace(
        found.details,
        # Examples that were chosen for being alike say nothing of how well others will be found.
        quality=np.where(guesses.any(1, keepdims=True), np.nan, np.asarray(found.details.quality)),
        pile=None if is_untold else found.details.pile,
        guesses=guesses.sum(1),
    )
    found = replace(found, classifier=replace(found.classifier, coef=coef), details=details)
    return _with_words(found, problem, _WORDS_SAY * lack)


def _with_words(fit: Fit, problem: Problem, says: np.ndarray) -> Fit:
    """Gives each event's words a fixed say, since guesses cannot weigh the words that made them.

    The logits keep their mean and their spread over the pile, and so their calibration.
    """
    assert problem.name_scores is not None and fit.name_mixing is not None
    classifier, pile = fit.classifier, slice(len(problem.is_target), None)
    words, mixing = problem.name_scores[pile], fit.name_mixing
    logits = np.asarray(decision_values(classifier, problem.distances[:, pile])) + words @ mixing
    added = says[:, None] * np.eye(*mixing.shape) * logits.std(0) / ridge.score_std(words)
    blended = logits + words @ added
    factors = (logits.std(0) + 1e-9) / (blended.std(0) + 1e-9)
    bias = factors * (classifier.bias - blended.mean(0)) + logits.mean(0)
    coef = factors[:, None] * classifier.coef
    classifier = replace(classifier, coef=coef.astype(np.float32), bias=bias.astype(np.float32))
    return replace(fit, classifier=classifier, name_mixing=factors * (mixing + added))


def lack_of_labels(problem: Problem) -> np.ndarray:
    """[events]: 1 for a described event with no labelled video, falling to 0 as labels arrive."""
    labelled = len(problem.is_target)
    if problem.is_described is None or problem.name_scores is None or labelled == problem.distances.shape[1]:
        return np.zeros(len(problem.labels))
    videos = np.arange(labelled) if problem.videos is None else problem.videos
    # A source teaches only as far as some of the target's videos bear it out, so with none they must be guessed.
    counts = np.array([len(set(videos[shown])) for shown in problem.labels > 0]) * problem.is_target.any()
    return problem.is_described * (1 - counts / _ENOUGH_LABELS).clip(0)


def _standardised(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean(0)) / (scores.std(0) + 1e-6)


def _among_events(scores: np.ndarray) -> np.ndarray:
    """Log-probabilities, under which an event has to beat the others, and none."""
    return log_softmax(_SHARPNESS * np.pad(scores, ((0, 0), (0, 1)), constant_values=_NO_EVENT), axis=1)[:, :-1]


def _pile_scores(problem: Problem, groups: np.ndarray, is_closed: bool) -> np.ndarray:
    """[unlabelled, events]: the log-probability of each event, from its words, any labels, and like videos."""
    assert problem.name_scores is not None
    labelled, kernels = len(problem.is_target), ChannelKernels(problem)
    kernel = kernels.mix(kernels.prior_weights).kernel
    words = problem.name_scores[labelled:] - problem.name_scores[labelled:].mean(0)
    words /= ridge.score_std(words)
    if labelled:
        words += _taught(problem, kernel, words)
    kernel = kernel[labelled:, labelled:]
    scores = _standardised(_spread(words, kernel, groups))
    # In an open pile this would hand an event to the largest cluster of something similar.
    for _ in range(_ROUNDS * is_closed):
        noisy = kernel + 1 + _GUESS_NOISE * np.eye(len(kernel))
        learned = ridge.held_out(noisy, np.exp(_among_events(scores)), groups)
        scores = _standardised(_standardised(words) + _KERNEL_SAY * _standardised(learned))
    return _among_events(scores)


def _taught(problem: Problem, kernel: np.ndarray, words: np.ndarray) -> np.ndarray:
    """[unlabelled, events]: what the labels add to the words. A source counts as far as it agrees with them."""
    shown, labelled = problem.labels.T > 0, len(problem.is_target)
    noises = np.pad(np.full(labelled, _LABEL_NOISE), (0, len(words)), constant_values=_GUESS_NOISE)
    targets = np.pad(shown, ((0, len(words)), (0, 0)))
    scores = _standardised(ridge.held_out(kernel + 1 + np.diag(noises), targets, np.arange(len(kernel)))[labelled:])
    agreement = np.clip(2 * ridge.correlation(scores[:, shown.any(0)], words[:, shown.any(0)]), 0, 1)
    return scores * np.where(shown[problem.is_target].any(0), 1, agreement)


def _spread(scores: np.ndarray, kernel: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Label spreading (Zhou et al., 2004): words err on single videos more often than on a cluster of like ones."""
    centred = kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()
    # Near copies would only repeat a row's own score, so they come last.
    cosines = centred / np.sqrt(np.outer(*2 * [centred.diagonal().clip(1e-6)])) - 2 * (groups[:, None] == groups)
    count = int(np.clip(len(kernel) // _ROWS_FOR_A_GUESS, 1, _NEIGHBOURS))
    nearest = np.argpartition(-cosines, count - 1, axis=1)[:, :count].ravel()
    links = csr_array((np.ones(len(nearest)), (np.arange(len(nearest)) // count, nearest)), shape=kernel.shape)
    links += links.T
    spread, degrees = scores, links.sum(1)[:, None]
    for _ in range(_STEPS):
        spread = (1 - _SPREAD) * scores + _SPREAD * (links @ spread) / degrees
    return spread


def _guess(scores: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[events, unlabelled] bool: up to `counts` rows for each event, of different groups where that costs little."""
    guesses = np.zeros(scores.shape[::-1], bool)
    wanting = np.flatnonzero(counts)
    for event in wanting[np.argsort(-scores.max(0)[wanting])]:  # Each gets one, even if it is nowhere the likeliest.
        guesses[event, np.where(guesses.any(0), -np.inf, scores[:, event]).argmax()] = True
    for event in wanting:
        rows = np.flatnonzero(guesses[event] | (scores.argmax(1) == event) & ~guesses.any(0))
        rows = rows[np.argsort(-scores[rows, event], kind="stable")][: 2 * counts[event]]
        repeats = np.tril(groups[rows, None] == groups[rows]).sum(1)
        guesses[event, rows[np.argsort(repeats, kind="stable")[: counts[event]]]] = True
    return guesses


def _promoted(problem: Problem, guesses: np.ndarray, groups: np.ndarray) -> tuple[Problem, np.ndarray]:
    """The problem in which the guesses are labelled target videos, and the given row of each of its own."""
    labelled, is_guess = len(problem.is_target), guesses.any(0)
    rows = np.r_[:labelled, labelled + np.argsort(~is_guess, kind="stable")]
    videos = np.arange(labelled) if problem.videos is None else problem.videos
    everything = replace(
        problem,
        labels=np.hstack([problem.labels, np.where(guesses, 1, -1).astype(np.float32)]),
        is_target=np.append(problem.is_target, np.ones(len(groups), bool)),
        groups=np.append(problem.groups, problem.groups.max(initial=-1) + 1 + groups),
        unlabelled_groups=None,
        videos=np.append(videos, videos.max(initial=-1) + 1 + np.arange(len(groups))),
        is_somewhere=None,
    )
    return everything.of_rows(rows, labelled + int(is_guess.sum())), rows
