"""A pyramid distance that can be differentiated: both matching stages are entropic transport, solved by OTT."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from evjax.ops.geometry.ground import Metric
from evjax.ops.geometry.set_pyramid import Sets, as_sets, transport_problems


class SoftDistance(NamedTuple):
    distance: jax.Array
    converged: jax.Array  # Whether every Sinkhorn solve did.


@functools.partial(jax.jit, static_argnames=("metric", "aligned", "max_steps"))
def soft_pyramid_distance(
    x: ArrayLike,
    y: ArrayLike,
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
    *,
    metric: Metric = "euclidean",
    epsilon: float = 0.05,
    aligned: bool = True,
    tol: float = 1e-3,
    max_steps: int = 5000,
) -> SoftDistance:
    """A smooth distance between two videos, for `jax.grad`; use `jax.vmap` for many pairs.

    Each minimum over plans in `pyramid_distances` or `set_pyramid_distances` becomes

    `min_P sum_hi P[h, i] cost[h, i] + epsilon KL(P | a b')`

    With uniform weights, that exceeds the exact distance by at most `epsilon (log R + log min(H, I))`. So a video is
    not at distance 0 from itself.

    Args:
        x: `[R, d]`, a vector for each volume, or `[R, H, d]`, a set of blocks for each.
        y: `[R, d]` or `[R, I, d]`.
        x_weights: `[R, H]`, as in `set_pyramid_distances`.
        y_weights: `[R, I]`.
        metric: Between two vectors, as for `pyramid_distances`.
        epsilon: The smoothing, in units of distance. Smaller values need more steps.
        aligned: Whether a volume may be matched to one at another place or time.
        tol: The error allowed in a plan's marginals, which the gradient inherits.
        max_steps: Of Sinkhorn's algorithm, for each plan.

    Returns:
        Two scalars, so `jax.grad(soft_pyramid_distance, has_aux=True)` gives the gradient and whether it converged.

    >>> x, y = jnp.array([[0.0], [5.0]]), jnp.array([[4.0], [1.0]])
    >>> gradient, converged = jax.grad(soft_pyramid_distance, has_aux=True)(x, y)
    >>> gradient.round(2).tolist(), bool(converged)
    ([[-0.5], [0.5]], True)
    """
    first, second = _as_volumes(x, x_weights), _as_volumes(y, y_weights)
    if first.blocks.shape[::2] != second.blocks.shape[::2]:
        raise ValueError(f"Expected the same R and d in both videos, got {jnp.shape(x)}, {jnp.shape(y)}.")
    transport = jnp.vectorize(
        functools.partial(_entropic_cost, epsilon=epsilon, tol=tol, max_steps=max_steps),
        signature="(h,i),(h),(i)->(),()",
    )
    cost, a, b = transport_problems(first, second, metric)
    if not aligned:
        volumes = jnp.arange(len(cost))
        between, converged = transport(cost[volumes, volumes], a[:, 0], b[0])
        return SoftDistance(between.mean(), converged.all())
    between, converged = transport(cost, a, b)
    distance, matched = transport(between, jnp.ones_like(between[0]), jnp.ones_like(between[0]))
    return SoftDistance(distance, matched & converged.all())


def _as_volumes(video: ArrayLike, weights: ArrayLike | None) -> Sets:
    video = jnp.asarray(video)
    if video.ndim not in (2, 3) or video.size == 0:
        raise ValueError(f"Expected a video of shape [R, d] or [R, H, d], R, H, d >= 1, got {video.shape}.")
    return as_sets(video[:, None] if video.ndim == 2 else video, weights)


def _entropic_cost(
    cost: jax.Array, a: jax.Array, b: jax.Array, *, epsilon: float, tol: float, max_steps: int
) -> tuple[jax.Array, jax.Array]:
    from ott.geometry.geometry import Geometry
    from ott.solvers import linear

    valid = jnp.isfinite(cost).all() & (a >= 0).all() & (b >= 0).all() & jnp.isfinite(a.sum() + b.sum()) & (epsilon > 0)
    a, b = a / a.sum(), b / b.sum()
    if 1 in cost.shape:
        value, converged = (a[:, None] * cost * b[None]).sum(), valid
    else:
        geometry = Geometry(cost_matrix=cost, epsilon=epsilon)
        # By Danskin's theorem the derivative needs only the final potentials, not the steps that found them.
        with jax.numpy_rank_promotion("allow"):  # OTT relies on it.
            result = linear.solve(geometry, a, b, threshold=tol, max_iterations=max_steps, use_danskin=True)
        value, converged = jnp.asarray(result.reg_ot_cost), jnp.asarray(result.converged)
    return value * jnp.where(valid, 1, jnp.nan), converged & valid
