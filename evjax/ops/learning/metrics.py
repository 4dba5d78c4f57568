"""Measures of how good a ranking is."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike


@jax.jit
def average_precision(scores: ArrayLike, relevant: ArrayLike) -> jax.Array:
    """Non-interpolated average precision, as in scikit-learn.

    The mean, over the relevant items `i`, of the share of relevant items among all `j` with `scores[j] >= scores[i]`.
    Tied items share one precision, so their order does not matter.

    Args:
        scores: `[..., n]`. Higher ranks first.
        relevant: `[..., n]`. True or positive where an item is relevant, so 0/1 and -1/+1 labels both work.

    Returns:
        `[...]`. NaN where no item is relevant, or where a score or a label is NaN.

    >>> round(float(average_precision(jnp.array([0.9, 0.8, 0.7]), jnp.array([True, False, True]))), 4)
    0.8333
    """
    scores, relevant = jnp.asarray(scores), jnp.asarray(relevant)
    if scores.ndim == 0 or scores.shape != relevant.shape:
        raise ValueError(f"Expected scores and relevant of one shape [..., n], got {scores.shape}, {relevant.shape}.")
    axis, count = scores.ndim - 1, scores.shape[-1]
    ascending, hits = lax.sort((scores, relevant > 0), dimension=axis, num_keys=1)

    # Every item is judged at the first item of its tie, where the whole tie has been retrieved.
    positions = lax.broadcasted_iota(jnp.int32, scores.shape, axis)
    tie_starts = lax.cummax(jnp.where(ascending != jnp.roll(ascending, 1, axis), positions, 0), axis)
    found = jnp.take_along_axis(lax.cumsum(hits.astype(jnp.int32), axis, reverse=True), tie_starts, axis)
    precision = jnp.mean(found / (count - tie_starts), axis, where=hits)
    return jnp.where(jnp.any(jnp.isnan(scores) | jnp.isnan(relevant), axis), jnp.nan, precision)
