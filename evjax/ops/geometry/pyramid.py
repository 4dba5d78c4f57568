"""Aligned space-time pyramid matching (Duan, Xu, Tsang and Luo, 2012), one level at a time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from evjax.ops import tiling
from evjax.ops.geometry import distances, ground
from evjax.ops.geometry.ground import Metric
from evjax.ops.transport.assignment import Solver, assignment_cost, check_solver


@functools.partial(jax.jit, static_argnames=("metric", "aligned", "solver"))
def pyramid_distances(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    metric: Metric = "chi2",
    aligned: bool = True,
    solver: Solver = "batched",
) -> jax.Array:
    """The distance between every two videos, each cut into R space-time volumes (8^level in the paper).

    Aligned: `D[i, j] = min over permutations p of 1/R sum_r metric(x[i, r], y[j, p(r)])`. Unaligned: `p(r) = r`.

    An empty volume is a row of zeros, and is matched like any other. It is at distance 0 from another empty volume.
    From a full one, it is at half that volume's sum by chi-square, and at its length by Euclidean distance.

    Args:
        x: `[n, R, d]`, one vector for each volume.
        y: `[m, R, d]`. Leave it out to compare `x` with itself, for about half the work and an exactly symmetric
            result.
        metric: Between two volumes: `"chi2"` for histograms, `"euclidean"`, or a JAX function of two vectors `[d]` that
            gives one number. It must be symmetric if `y` is left out. Each new function is compiled afresh.
        aligned: Whether a volume may be matched to one at another place or time.
        solver: Finds the matching; see `assignment_cost`.

    Returns:
        `[n, m]`. NaN for a video with a volume that the metric rejects.

    >>> early, late = [[1.0, 0.0], [0.0, 0.0]], [[0.0, 0.0], [1.0, 0.0]]
    >>> videos = jnp.array([early, late])
    >>> float(pyramid_distances(videos)[0, 1]), float(pyramid_distances(videos, aligned=False)[0, 1])
    (0.0, 0.5)
    >>> float(pyramid_distances(videos, metric=lambda u, v: abs(u - v).sum(), aligned=False)[0, 1])
    1.0
    """
    between = ground.pairwise(metric)
    check_solver(solver)
    x, y = distances.as_comparable(x, y, axes=("R", "d"))
    side = ground.limit_side(metric, tiling.tile_side(x, y), x.shape[-1])
    return match_volumes(between, x, y, side=side, aligned=aligned, solver=solver)


def match_volumes(
    between: tiling.Pairwise,
    x: tiling.Items,
    y: tiling.Items | None,
    *,
    side: int,
    aligned: bool,
    solver: Solver,
) -> Any:
    """`pyramid_distances` for any kind of volume: `x` and `y` are pytrees of `[videos, R, ...]` arrays.

    `between` compares two lists of volumes, pytrees of `[volumes, ...]` arrays. It gets at most `max(side, R)` of each.
    If it returns a pair `(distances, converged)`, so does this: two videos have converged if all their volumes have.
    """
    volumes = jax.tree.leaves(x)[0].shape[1]

    def combine(reduce: Callable[[jax.Array], jax.Array], cost: Any, axes: tuple[int, ...]) -> Any:
        return (reduce(cost[0]), cost[1].all(axes)) if isinstance(cost, tuple) else reduce(cost)

    def best_matching(x: tiling.Items, y: tiling.Items) -> Any:
        cost = between(*jax.tree.map(lambda array: lax.collapse(array, 0, 2), (x, y)))
        cost = jax.tree.map(lambda part: part.reshape(len(part) // volumes, volumes, -1, volumes).swapaxes(1, 2), cost)
        return combine(functools.partial(assignment_cost, solver=solver), cost, axes=(2, 3))

    def unaligned(x: tiling.Items, y: tiling.Items) -> Any:
        def at(volume: jax.Array) -> Any:
            return between(*jax.tree.map(lambda array: array[:, volume], (x, y)))

        return combine(lambda cost: cost.mean(0), lax.map(at, jnp.arange(volumes)), axes=(0,))

    if aligned and volumes > 1:
        return tiling.all_pairs(best_matching, x, y, max(side // volumes, 1))
    return tiling.all_pairs(unaligned, x, y, side)
