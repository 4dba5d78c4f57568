"""Tests whether unlabelled videos are like the labelled ones, or mostly show none of the events."""

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

from evjax.ops.gaussian.posterior import Regression, masked_mean, masked_median, masked_std, product

_PROBES = 64  # Labelled videos that are ranked among the unlabelled ones.
# The mean of their ranks, and its standard deviation between tasks: among closed videos, and among open ones.
_CLOSED_RANK, _OPEN_RANK = (0.5, 0.05), (0.2, 0.1)
_EVEN_EVENTS = 4  # With so many events, closed and open are equally likely beforehand.


def measure_coverage(
    regression: Regression, targets: jax.Array, mean: jax.Array, groups: jax.Array, is_unlabelled: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The probability that every unlabelled video shows an event, and an estimate of the share that do.

    Each labelled video is held out, and ranked among the unlabelled ones. If those are closed it is one like them, so
    its rank by the top score is uniform. Its rank by its own event's score is uniform within that event's share. An
    event that is hard to recognise seems commoner than it is, so only a low estimate is telling.

    `targets` and `mean` are [n, events], and the unlabelled videos must share one noise in the `regression`.
    """
    shown, events = targets > 0.5, targets.shape[1]
    in_other_groups = product((groups[:, None] != groups).astype(float), shown.astype(float))
    can_test = (shown & ((in_other_groups > 0) | mean.any(0))).any(1)  # Something else must teach its event.
    probes = jnp.argsort(jnp.where(can_test, jax.random.uniform(jax.random.key(0), can_test.shape), 2))[:_PROBES]
    coef = regression.coef(targets - mean)
    errors = regression.held_out_error(coef)
    noise = masked_mean(regression.noises, is_unlabelled)

    def ranks(probe: jax.Array) -> tuple[jax.Array, jax.Array]:
        # An unlabelled video's score is its target, 0, less its noise times its coefficient.
        scores = -noise * (coef - regression.coef(errors * (groups == groups[probe])[:, None]))
        own = targets[probe] - errors[probe]
        centre, std = masked_mean(scores, is_unlabelled), masked_std(scores, is_unlabelled)
        is_higher = ((scores - centre) / std).max(1) > ((own - centre) / std).max()
        return masked_mean(is_higher, is_unlabelled), masked_mean(scores > own, is_unlabelled)

    top_ranks, event_ranks = jax.lax.map(ranks, probes)
    tested, count = shown[probes] & can_test[probes, None], can_test[probes].sum()
    coverage = 2 * masked_median(event_ranks, tested).sum() * events / jnp.maximum(tested.any(0).sum(), 1)
    rank, variance = masked_mean(top_ranks, can_test[probes]), 1 / (12 * jnp.maximum(count, 1))
    closed, rare = (norm.logpdf(rank, usual, jnp.sqrt(variance + std**2)) for usual, std in (_CLOSED_RANK, _OPEN_RANK))
    closedness = jax.nn.sigmoid(closed - rare + jnp.log(events / _EVEN_EVENTS))
    return jnp.where(count > 0, closedness, 0.5), jnp.where(count > 0, coverage, jnp.nan)
