"""Pyramid matching where each volume is a set of image blocks: the paper's two stages, for SIFT."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from evjax.ops import tiling
from evjax.ops.geometry import ground
from evjax.ops.geometry.ground import Metric
from evjax.ops.geometry.pyramid import match_volumes
from evjax.ops.transport.assignment import Solver, check_solver
from evjax.ops.transport.emd import emd


class SetDistances(NamedTuple):
    distances: jax.Array  # [n, m]
    converged: jax.Array  # [n, m]. Whether every earth mover's distance between the two videos' volumes did.


class Sets(NamedTuple):
    blocks: jax.Array  # [..., H, d]
    weights: jax.Array  # [..., H]


@functools.partial(jax.jit, static_argnames=("metric", "aligned", "solver", "matching"))
def set_pyramid_distances(
    x: ArrayLike,
    y: ArrayLike | None = None,
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
    *,
    metric: Metric = "euclidean",
    aligned: bool = True,
    solver: Solver = "batched",
    matching: Solver | None = None,
) -> SetDistances:
    """The distance between every two videos, each cut into R volumes that are sets of blocks.

    `D[i, j] = min over permutations p of 1/R sum_r emd(x[i, r], y[j, p(r)])`, with `metric` between blocks.
    Unaligned, `p(r) = r`.

    A block of zeros counts like any other. An empty set, whose weights are all zero, stands for one block of zeros: it
    is at distance 0 from another empty set, and from a full one at the mean distance of that set's blocks from zero.

    Args:
        x: `[n, R, H, d]`. Half precision is widened to float32 a tile at a time.
        y: `[m, R, I, d]`. Leave it out to compare `x` with itself, for about half the work and an exactly symmetric
            result.
        x_weights: `[n, R, H]`, of any total; uniform by default. A block of weight zero is padding, and is never read.
        y_weights: `[m, R, I]`, likewise.
        metric: Between two blocks, as for `pyramid_distances`.
        aligned: Whether a volume may be matched to one at another place or time.
        solver: For both stages; see `emd` and `assignment_cost`.
        matching: Another solver for the alignment alone.

    Returns:
        `[n, m]` distances, within a relative 1e-3 where they converged. NaN for a video with a block or a weight that
        is not finite, or with a negative weight.

    >>> x, y = jnp.array([[[[0.0], [2.0]], [[9.0], [9.0]]]]), jnp.array([[[[9.0]], [[1.0]]]])
    >>> set_pyramid_distances(x, y).distances.tolist(), set_pyramid_distances(x, y, aligned=False).distances.tolist()
    ([[0.5]], [[8.0]])
    """
    matching = solver if matching is None else matching
    check_solver(solver)
    check_solver(matching)
    if y is None and y_weights is not None:
        raise ValueError("Expected y beside y_weights.")
    first = as_sets(x, x_weights)
    second = first if y is None else as_sets(y, y_weights)
    shapes = first.blocks.shape, second.blocks.shape
    if any(len(shape) != 4 or 0 in shape[1:] for shape in shapes) or shapes[0][1::2] != shapes[1][1::2]:
        raise ValueError(
            f"Expected shapes [n, R, H, d] and [m, R, I, d], R, H, I, d >= 1, got {shapes[0]}, {shapes[1]}."
        )

    def between(x: Sets, y: Sets) -> tuple[jax.Array, jax.Array]:
        result = emd(*transport_problems(x, y, metric), solver=solver)
        return result.cost, result.converged

    blocks_in_a_tile = ground.limit_side(metric, 2048 if tiling.on_cpu() else 4096, shapes[0][3])
    side = min(
        max(blocks_in_a_tile // max(shapes[0][2], shapes[1][2]), 1), tiling.tile_side(first.blocks, second.blocks)
    )
    matrix, converged = match_volumes(
        between, first, None if y is None else second, side=side, aligned=aligned, solver=matching
    )
    return SetDistances(matrix, converged & ~jnp.isnan(matrix))


def as_sets(blocks: ArrayLike, weights: ArrayLike | None) -> Sets:
    """Checks that there is one weight for each block. The weights take the type in which to compute."""
    blocks = jnp.asarray(blocks)
    dtype = jnp.result_type(blocks, jnp.float32)
    weights = jnp.ones(blocks.shape[:-1], dtype) if weights is None else jnp.asarray(weights, dtype)
    if weights.shape != blocks.shape[:-1]:
        raise ValueError(f"Expected weights of shape {blocks.shape[:-1]}, got {weights.shape}.")
    return Sets(blocks, weights)


def transport_problems(x: Sets, y: Sets, metric: Metric) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For p sets against q sets: the costs `[p, q, H, I]`, and the weights `[p, 1, H]` and `[1, q, I]`."""
    x, y = _zero_padding(x), _zero_padding(y)
    if callable(metric):  # It may be undefined at zero, as the cosine is, and NaN in the padding spoils a gradient.
        x, y = _pad_with_heaviest(x), _pad_with_heaviest(y)
    cost = ground.pairwise(metric)(lax.collapse(x.blocks, 0, 2), lax.collapse(y.blocks, 0, 2))
    return cost.reshape(*x.weights.shape, *y.weights.shape).swapaxes(1, 2), x.weights[:, None], y.weights[None]


def _pad_with_heaviest(sets: Sets) -> Sets:
    blocks, weights = sets
    heaviest = jnp.take_along_axis(blocks, weights.argmax(-1)[..., None, None], axis=-2)
    return Sets(jnp.where(weights[..., None] == 0, heaviest, blocks), weights)


def _zero_padding(sets: Sets) -> Sets:
    """Zeroes the padding, and gives each empty set one of those blocks."""
    blocks, weights = sets
    stands_in = (weights == 0).all(-1, keepdims=True) & (jnp.arange(weights.shape[-1]) == 0)[None]
    return Sets(jnp.where(weights[..., None] == 0, 0, blocks.astype(weights.dtype)), jnp.where(stands_in, 1, weights))
