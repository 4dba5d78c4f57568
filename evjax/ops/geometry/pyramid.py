"""Aligned space-time pyramid matching (Duan, Xu, Tsang and Luo, 2012), one level at a time."""

import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from evjax.ops import tiling
from evjax.ops.geometry import distances
from evjax.ops.transport.assignment import Solver, assignment_cost, check_solver

Metric = Literal["chi2", "euclidean"]

_VOLUME_DISTANCES = {"chi2": distances.chi2_tile, "euclidean": distances.euclidean_tile}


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
        metric: Between two volumes: `"chi2"` for histograms, or `"euclidean"`.
        aligned: Whether a volume may be matched to one at another place or time.
        solver: Finds the matching; see `assignment_cost`.

    Returns:
        `[n, m]`. NaN for a video with a volume that the metric rejects.

    >>> early, late = [[1.0, 0.0], [0.0, 0.0]], [[0.0, 0.0], [1.0, 0.0]]
    >>> videos = jnp.array([early, late])
    >>> float(pyramid_distances(videos)[0, 1]), float(pyramid_distances(videos, aligned=False)[0, 1])
    (0.0, 0.5)
    """
    if metric not in _VOLUME_DISTANCES:
        raise ValueError(f"Expected a metric in {tuple(_VOLUME_DISTANCES)}, got {metric!r}.")
    check_solver(solver)
    x, y = distances.as_comparable(x, y, axes=("R", "d"))
    return match_volumes(_VOLUME_DISTANCES[metric], x, y, side=tiling.tile_side(x, y), aligned=aligned, solver=solver)


def match_volumes(
    between: tiling.Pairwise,
    x: tiling.Items,
    y: tiling.Items | None,
    *,
    side: int,
    aligned: bool,
    solver: Solver,
    signed: bool = False,
) -> jax.Array:
    """`pyramid_distances` for any kind of volume: `x` and `y` are pytrees of `[videos, R, ...]` arrays.

    `between` compares two lists of volumes, pytrees of `[volumes, ...]` arrays. It gets at most `max(side, R)` of each.
    If `signed`, it marks a doubtful distance with a minus sign, which passes on to the distance between the videos.
    """
    volumes = jax.tree.leaves(x)[0].shape[1]

    def combine(reduce: Callable[[jax.Array], jax.Array], cost: jax.Array, axes: tuple[int, ...]) -> jax.Array:
        if not signed:
            return reduce(cost)
        return jnp.copysign(reduce(jnp.abs(cost)), jnp.where(jnp.signbit(cost).any(axes), -1, 1))

    def best_matching(x: tiling.Items, y: tiling.Items) -> jax.Array:
        cost = between(*jax.tree.map(lambda array: lax.collapse(array, 0, 2), (x, y)))
        cost = cost.reshape(len(cost) // volumes, volumes, -1, volumes)
        return combine(functools.partial(assignment_cost, solver=solver), cost.swapaxes(1, 2), axes=(2, 3))

    def unaligned(x: tiling.Items, y: tiling.Items) -> jax.Array:
        def at(volume: jax.Array) -> jax.Array:
            return between(*jax.tree.map(lambda array: array[:, volume], (x, y)))

        return combine(lambda cost: cost.mean(0), lax.map(at, jnp.arange(volumes)), axes=(0,))

    if aligned and volumes > 1:
        return tiling.all_pairs(best_matching, x, y, max(side // volumes, 1))
    return tiling.all_pairs(unaligned, x, y, side)
