"""Gaussian process classification from a few labels and many unlabelled videos, most of which may show no event.

The unlabelled videos are *closed* if each shows one of the events, and *open* if the events are rare among them. Open
ones teach what is ordinary: each is a noisy example of no event. Closed ones join in with guessed labels.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from evjax.ops.gaussian.calibration import sharpness, standard_scores, standing_out, tail_onset
from evjax.ops.gaussian.coverage import measure_coverage
from evjax.ops.gaussian.posterior import Regression, class_means, masked_mean, masked_std, product

OPEN, UNDECIDED, CLOSED = -1, 0, 1
_FEWEST_UNLABELLED, _MANY_LABELS = 10, 24
# The noise of an unlabelled video's target. Overlapping windows repeat each other, so each of them counts for less.
_OPEN_NOISE, _WINDOW_NOISE, _GUESS_NOISE, _CAUTIOUS_NOISE, _IGNORED = 4.0, 10.0, 4.0, 30.0, 1e3
_GUESS_ROUNDS, _GUESS_SHARPNESS = 3, (8.0, 18.0)  # The sharpness with no skill, and with a held-out skill of a half.
# Guesses about open videos help only if most are right: if events are this common, or the labelled ones stand this far
# out. Otherwise a larger cluster of something similar takes the event's place.
_SAFE_SHARE, _SAFE_HEIGHT = 0.04, 4.0
_RARE_SLOPE, _RARE_REACH, _RARE_LEAST = 4.0, 0.7, 3.0  # Log-odds a deviation; a share of the height; deviations.
_UNFAMILIAR = 0.6  # The share of the sharpness that is kept when nothing shows that other kinds of video are absent.
_WITHOUT_PRIOR = 1.2  # Scores from a few labels alone are fainter than those with a prior mean, at the same accuracy.


class OpenSetFit(NamedTuple):
    """The logits of a video x are `gain (mean(x) + covariance(x, videos) coef) + offset`."""

    coef: jax.Array  # [n, classes]
    gain: jax.Array  # [classes]
    offset: jax.Array  # [classes]
    held_out: jax.Array  # [n, classes]: each video's logits from the other groups.
    state: jax.Array  # What the labels say of the unlabelled videos: -1 for open, 0 for undecided and 1 for closed.
    coverage: jax.Array  # An estimate of the share of unlabelled videos that show an event; too high if that is hard.
    is_thresholded: jax.Array  # Whether an event is whatever stands out from the unlabelled videos.
    tail: jax.Array  # An event's log-odds L, where positive, are best taken as `tail asinh(L / tail)`.
    noises: jax.Array  # [n]: those that `coef` was solved with.
    is_sparse: jax.Array  # Whether the unlabelled videos are windows, of which few are taken to show an event.


class _Scores(NamedTuple):
    coef: jax.Array
    fitted: jax.Array
    held_out: jax.Array


@partial(jax.jit, static_argnames="exclusive")
@jax.numpy_rank_promotion("allow")  # Masks and per-class values broadcast over the rows.
def fit_open_set_gp(
    mean: jax.Array,
    covariance: jax.Array,
    targets: jax.Array,
    groups: jax.Array,
    is_labelled: jax.Array,
    is_unlabelled: jax.Array,
    noise: jax.Array | float,
    stated: jax.Array | int = UNDECIDED,
    self_train: jax.Array | bool = True,
    are_windows: jax.Array | bool = False,
    event_share: jax.Array | float = 0.0,
    *,
    exclusive: bool = True,
) -> OpenSetFit:
    """Regresses on the labels, `coef = (covariance + diag(noises))^-1 (targets - mean)`, and calibrates the scores.

    An unlabelled video has a large noise, and a target of 0 or, where that is safe, a guess from the other groups. Its
    noise and its guess depend on whether held-out labels show the unlabelled videos to be open or closed.

    Args:
        mean: [n, classes]: the prior mean, such as that from `condition_on_source`.
        covariance: [n, n]: the prior covariance.
        targets: [n, classes] of 0 and 1. If `exclusive`, the last class is `background`, and may have no example.
        groups: [n] int. A group is held out as a whole.
        is_labelled, is_unlabelled: [n] bool. Rows that are neither are padding.
        noise: The variance of a label.
        stated: -1 if the unlabelled videos are known to be open, 1 if closed, and 0 to infer it.
        self_train: Whether unlabelled videos may get guessed labels.
        are_windows: Whether the unlabelled videos are mostly overlapping windows of long ones. Those are taken to be
            open where the labels cannot tell.
        event_share: The share of the time that an event takes in the videos that have it; 0 if that is not known.
        exclusive: Whether the logits are for a softmax, or for one sigmoid each.

    >>> x = jnp.array([0.0, 0.1, *jnp.linspace(3, 9, 20)])  # Two examples of an event, and 20 ordinary videos.
    >>> kernel, labelled = jnp.exp(-((x[:, None] - x) ** 2)), x < 1
    >>> y = labelled[:, None] * jnp.array([1.0, 0])
    >>> fit = fit_open_set_gp(0 * y, kernel, y, jnp.arange(22), labelled, ~labelled, 0.1)
    >>> int(fit.state), (fit.gain * (kernel @ fit.coef) + fit.offset).argmax(1)[:3].tolist()
    (-1, [0, 0, 1])
    """
    events, are_windows = targets.shape[1] - exclusive, jnp.asarray(are_windows)  # `~` does not negate Python's bools.
    targets, is_event = targets * is_labelled[:, None], jnp.arange(targets.shape[1]) < events
    shown = targets > 0.5
    has_background = (is_labelled & ~shown[:, :events].any(1)).any() | (exclusive & mean[:, -1].any())
    classes, has_no_rival = is_event | has_background, (events == 1) & ~has_background
    is_unlabelled &= has_no_rival | (is_unlabelled.sum() >= _FEWEST_UNLABELLED)
    has_unlabelled, mask = is_unlabelled.any(), is_labelled | is_unlabelled

    def regress(unlabelled_noise: jax.Array | float) -> Regression:
        return Regression.of(covariance, jnp.where(is_labelled, noise, unlabelled_noise), groups, mask)

    def predict(regression: Regression, given: jax.Array) -> _Scores:
        coef = regression.coef(given - mean)
        return _Scores(coef, mean + product(covariance, coef), given - regression.held_out_error(coef))

    # What are the unlabelled videos?
    cautious = regress(_CAUTIOUS_NOISE)
    closedness, coverage = measure_coverage(cautious, targets[:, :events], mean[:, :events], groups, is_unlabelled)
    # Examples that are hard to recognise make any videos look closed. Those whose labelled spans are sparse are not.
    may_be_closed = ~(are_windows & (event_share > 0) & (event_share < _SAFE_SHARE)) & has_unlabelled
    is_open, is_closed = (closedness < 0.05) & (coverage < 0.45), may_be_closed & (closedness > 0.85) & (coverage > 0.8)
    state = jnp.where(has_unlabelled, is_closed.astype(int) - is_open, UNDECIDED)
    # Many labels leave the question open only where most unlabelled videos do show an event, and guesses then pay.
    is_mostly_closed = may_be_closed & (is_labelled.sum() >= _MANY_LABELS) & (closedness > 0.15) & (coverage > 0.7)
    # Long videos are seldom filled with events, and taking them to be so would turn whole minutes into false alarms.
    inferred = jnp.where(has_unlabelled & are_windows & (state == UNDECIDED) & ~is_mostly_closed, OPEN, state)
    acting = jnp.where(has_no_rival, OPEN, jnp.where(stated == UNDECIDED, inferred, stated))
    # Labelled background is a class like any other, unless the events are shown to be rare.
    is_thresholded = has_unlabelled & (acting == OPEN) & (~has_background | (state == OPEN))
    guesses_closed = (acting != OPEN) & ((state == CLOSED) | is_mostly_closed) & self_train
    # The posterior, before any guess.
    open_noise = jnp.where(are_windows, _WINDOW_NOISE, _OPEN_NOISE)
    # Where one event fills the unlabelled videos, the others stand out as if they were open. Only the coverage tells.
    doubt = jnp.fmax(closedness, 2 * (coverage - 0.45))
    undecided_noise = jnp.minimum(open_noise * (_CAUTIOUS_NOISE / open_noise) ** (4 * doubt), _IGNORED)
    cases = [is_thresholded, guesses_closed, acting == CLOSED]
    regression = regress(jnp.select(cases, [open_noise, _GUESS_NOISE, _IGNORED], undecided_noise))
    first = predict(regression, targets)
    plain = jax.tree.map(partial(jnp.where, guesses_closed), predict(cautious, targets), first)

    # Where a class is commoner among the labels, so are its scores, but it should be no likelier for that.
    influence = mask / (1 + jnp.where(guesses_closed, cautious.noises, regression.noises))
    shares = masked_mean(targets, influence)
    contrasts = class_means(plain.held_out, shown) - class_means(plain.held_out, is_labelled[:, None] & ~shown)
    skill = masked_mean(contrasts, shown.any(0)).clip(0, 1)
    centres = shares * (1 - skill) + (0 if exclusive else skill / 2 + (1 - skill) / 8)
    # Holding a video out makes its class rarer, which must not count against it.
    unbiased = plain.held_out + (targets - shares) * (1 - skill) / jnp.maximum(influence.sum(), 2) - centres

    # Self-training.
    height = standard_scores(first.fitted, first.held_out, shown, is_unlabelled)[-1]
    is_common = are_windows & (event_share >= _SAFE_SHARE)
    guesses_open = is_thresholded & self_train & (is_common | (height > _SAFE_HEIGHT)) & is_event

    def guess(_: int, now: _Scores) -> _Scores:
        logits = jnp.interp(skill, jnp.array([0, 0.5]), jnp.array(_GUESS_SHARPNESS)) * (now.held_out - centres)
        among = jax.nn.softmax(jnp.where(classes, logits, -1e9)) if exclusive else jax.nn.sigmoid(logits)
        among += masked_mean(targets, is_labelled) - masked_mean(among, is_unlabelled)  # Or one class would snowball.
        gain, offset = standing_out(now.held_out, now.held_out, shown, is_unlabelled, guesses_open)
        # A rare event is easily outnumbered by something similar, so only videos near its examples' height are guessed.
        standard, *_unused, height = standard_scores(now.held_out, now.held_out, shown, is_unlabelled)
        rare = _RARE_SLOPE * (standard - jnp.maximum(_RARE_REACH * height, _RARE_LEAST))
        standing = jax.nn.sigmoid(jnp.where(is_common, gain * now.held_out + offset, rare))
        guessed = jnp.where(guesses_closed, among, guesses_open * standing)
        return predict(regression, jnp.where(is_unlabelled[:, None], guessed, targets))

    final = jax.lax.fori_loop(0, jnp.where(guesses_closed | guesses_open.any(), _GUESS_ROUNDS, 0), guess, plain)

    # Logits among the classes. The labels show how well those are told apart, and nothing of other kinds of video.
    familiarity = jnp.where((acting == CLOSED) | has_background, 1, has_unlabelled * jnp.minimum(2 * closedness, 1))
    factor = sharpness(unbiased, targets, is_labelled, classes, exclusive)
    factor *= (_UNFAMILIAR + (1 - _UNFAMILIAR) * familiarity) * jnp.where(mean.any(), 1, _WITHOUT_PRIOR)

    def spread(scores: jax.Array) -> jax.Array:
        each = jax.vmap(masked_std, (0, None))(scores, classes) if exclusive else abs(scores - centres).mean(1)
        return masked_mean(each, is_unlabelled) + 1e-12

    # Guesses spread the scores far more than they add evidence, so the gain takes that back.
    gain, offset = factor * jnp.where(guesses_closed, spread(plain.fitted) / spread(final.fitted), 1), -factor * centres
    if exclusive:
        typical = masked_mean(gain * final.fitted + offset, jnp.where(has_unlabelled, is_unlabelled, is_labelled))
        # With no example, background is a constant. Below the events' mean logit it takes a share, but seldom wins.
        margin = jnp.select([acting == OPEN, acting == CLOSED], [1.5, -4.0], -0.2 - 2 * familiarity * (1 + closedness))
        odds = jnp.log(jnp.maximum(shown[:, -1].sum() * events / shown[:, :-1].sum().clip(1), 1))
        offset = offset.at[-1].set(
            jnp.where(has_background, offset[-1] + odds, masked_mean(typical, is_event) + margin)
        )

    # Or logits against the ordinary videos.
    is_sparse = are_windows & ~is_common & ~has_background  # Labelled background has taught the look-alikes.
    open_gain, open_offset = standing_out(final.fitted, final.held_out, shown, is_unlabelled, guesses_open, is_sparse)
    gain = jnp.where(is_thresholded, open_gain * is_event, gain * classes)
    offset = jnp.where(is_thresholded, open_offset * is_event, offset)
    held_out = jnp.where(is_thresholded, gain * final.held_out + offset, factor * unbiased * classes)
    tail = tail_onset(jnp.where(classes, unbiased, -jnp.inf), shown & is_event, familiarity * ~is_thresholded)
    coverage = jnp.where(has_unlabelled, coverage, jnp.nan)
    found = final.coef, gain, offset, held_out, state, coverage, is_thresholded, tail, regression.noises, is_sparse
    return OpenSetFit(*found)
