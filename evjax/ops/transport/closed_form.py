"""Exact answers where one side has one or two points."""

import jax.numpy as jnp

from evjax.ops.transport.problems import Estimate, Problems, mean_cost, row_sums


def solve(problems: Problems) -> Estimate:
    """For H <= 2. The first row serves the columns in order of what it saves over the second, until it runs out."""
    cost, a, b = problems
    if a.shape[1] == 1:
        value = mean_cost(problems)
    else:
        first, second = jnp.unstack(cost, axis=1)
        own, other = (first - second)[:, :, None], (first - second)[:, None]
        ahead = jnp.where(jnp.tri(b.shape[1], k=-1, dtype=bool)[None], other <= own, other < own)
        from_first = jnp.clip(a[:, :1] - row_sums(ahead.astype(b.dtype), b), 0, b)
        value = (from_first * first + (b - from_first) * second).sum(1)
    return Estimate(value, jnp.zeros_like(value), jnp.ones_like(value, bool), jnp.zeros_like(a))
