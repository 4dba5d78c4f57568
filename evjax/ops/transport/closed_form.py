"""Exact answers where one side has one or two points."""

import jax.numpy as jnp

from evjax.ops.transport.problems import Estimate, Problems


def solve(problems: Problems) -> Estimate:
    """For H <= 2. The first row serves the columns in order of what it saves over the second, until it runs out."""
    cost, a, b = problems
    if len(a) == 1:
        total = (b * cost[0]).sum(0)
    else:
        extra = cost[0] - cost[1]
        earlier = jnp.tri(len(b), k=-1, dtype=bool)[..., None]
        ahead = jnp.where(earlier, extra[None] <= extra[:, None], extra[None] < extra[:, None])
        from_first = jnp.clip(a[0] - jnp.where(ahead, b[None], 0).sum(1), 0, b)
        total = (from_first * cost[0] + (b - from_first) * cost[1]).sum(0)
    return Estimate(total, jnp.zeros_like(total), jnp.ones_like(total, bool), jnp.zeros_like(a))
