"""Turns a Gaussian process's scores into logits: among classes, or against the ordinary videos."""

import jax
import jax.numpy as jnp

from evjax.ops.gaussian.posterior import class_means, masked_mean, masked_median, masked_std, product

_SLOPE = 1.75  # Log-odds for each standard deviation of the unlabelled videos' scores.
_OUTLYING = 2.25  # Standard deviations from which a video stands out, if events are too rare to widen the deviation.
# Among the windows of long videos, the threshold rises to a share of the highest scores, but not past so many standard
# deviations or a share of the examples' height, whichever is more.
_HIGHEST, _OF_HIGHEST, _WINDOW_OUTLYING, _OF_HEIGHT, _WINDOW_SLOPE = 0.99, 0.65, 3.25, 0.6, 1.2
_SHARPNESS, _SHARPNESS_PER_RIVAL, _SHARPNESS_DOUBT = 3.5, 4.6, 0.3  # See `sharpness`.
_LEAST_TAIL, _TAIL_MARGIN = 1.2, 0.5  # Log-odds; see `tail_onset`.


def standard_scores(
    scores: jax.Array, held_out: jax.Array, shown: jax.Array, is_unlabelled: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """The scores [n, classes] in standard deviations above the unlabelled videos' median; that median; that deviation;
    and the height, in the same units, at which each event's held-out examples stand.
    """
    centre, std = masked_median(scores, is_unlabelled[:, None]), masked_std(scores, is_unlabelled)
    heights = class_means((held_out - centre) / std, shown)
    height = (heights + masked_mean(heights, shown.any(0))) / 2  # Three labels say little, so events share evidence.
    return (scores - centre) / std, centre, std, height


@jax.numpy_rank_promotion("allow")  # Per-class values broadcast over the rows.
def standing_out(
    scores: jax.Array,
    held_out: jax.Array,
    shown: jax.Array,
    is_unlabelled: jax.Array,
    are_guessed: jax.Array,
    is_sparse: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """The gain and offset under which an event is whatever stands out from the unlabelled videos.

    The threshold stays near half the height of the event's examples, so that videos without the event raise no alarms
    merely by being the least unlike it. Each array is [n, classes], but for `is_unlabelled` [n] and `are_guessed`
    [classes].

    Long videos in which events are rare (`is_sparse`) hold many look-alikes for each occurrence, so the threshold is
    higher there, and confidence grows more slowly. A common event has low standard scores, and keeps its threshold.
    """
    standard, centre, std, height = standard_scores(scores, held_out, shown, is_unlabelled)
    # Guesses part the events from the rest, and widen `std`. The threshold then lies between the two clusters.
    ordinary_std = 1.48 * masked_median(abs(standard), is_unlabelled[:, None])
    between = jnp.maximum(class_means(standard, is_unlabelled[:, None] & (standard > 2)) / 2, _OUTLYING * ordinary_std)
    threshold = jnp.maximum(jnp.where(are_guessed, between, _OUTLYING), 0.45 * height)
    if is_sparse is None:
        return _SLOPE / std, -_SLOPE * (centre / std + threshold)
    own = jnp.where(is_unlabelled[:, None], standard, jnp.nan)
    highest = class_means(standard, own >= jnp.nanquantile(own, _HIGHEST, axis=0))
    raised = jnp.minimum(_OF_HIGHEST * highest, jnp.maximum(_WINDOW_OUTLYING, _OF_HEIGHT * height))
    threshold, slope = jnp.maximum(threshold, is_sparse * raised), jnp.where(is_sparse, _WINDOW_SLOPE, _SLOPE)
    return slope / std, -slope * (centre / std + threshold)


def sharpness(
    held_out: jax.Array, targets: jax.Array, is_labelled: jax.Array, classes: jax.Array, exclusive: bool
) -> jax.Array:
    """The factor from scores to logits: its posterior mean given the held-out labels, under a log-normal prior.

    Scores are not scaled to one spread first, so a model that knows little stays unsure. The prior's median grows with
    the logarithm of the number of `classes` in use, as more rivals take more evidence to rule out.
    """
    usual = _SHARPNESS + _SHARPNESS_PER_RIVAL * jnp.log(jnp.maximum(classes.sum(), 2) if exclusive else 4.0)
    logs = jnp.linspace(-1.5, 1.5, 25)
    logits = (usual * jnp.exp(logs))[:, None, None] * held_out
    if exclusive:
        fits = jnp.where(classes, targets * jax.nn.log_softmax(jnp.where(classes, logits, -1e9)), 0)
    else:
        fits = jax.nn.log_sigmoid(jnp.where(targets > 0.5, logits, -logits))
    counts = targets.sum(0)  # Many windows of background must not outvote a few examples of an event.
    weights = is_labelled * jnp.minimum(
        1, 3 * jnp.min(counts, where=counts > 0, initial=1e9) / product(targets, counts).clip(1)
    )
    belief = jnp.sum(fits.sum(2) * weights, 1) - (logs / _SHARPNESS_DOUBT) ** 2 / 2
    return usual * jnp.exp(jnp.sum(jax.nn.softmax(belief) * logs))


def tail_onset(held_out: jax.Array, shown: jax.Array, familiarity: jax.Array) -> jax.Array:
    """The log-odds past which confidence should grow only slowly: about those of a held-out example being right.

    A few labels cannot vouch for much higher odds. Nor can any number, for other kinds of video than theirs, so the
    onset falls to its least with the `familiarity`, from 1 to 0. Both arrays are [n, classes].
    """
    right = jnp.take_along_axis(shown, held_out.argmax(1)[:, None], 1).sum()
    odds = jnp.log((right + 1) / (shown.any(1).sum() - right + 1))
    return _LEAST_TAIL + familiarity * jnp.maximum(odds + _TAIL_MARGIN - _LEAST_TAIL, 0)
