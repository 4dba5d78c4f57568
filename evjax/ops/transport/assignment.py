"""The cost of the best one-to-one matching, for many small problems at once."""

import functools
import itertools
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from evjax.ops import tiling

Solver = Literal["batched", "ott"]

_LARGEST_BY_SUBSETS = 8  # The recursion has R 2^(R-1) steps, and each one is compiled.
_COSTS_IN_A_BATCH = 2**24


@functools.partial(jax.jit, static_argnames="solver")
def assignment_cost(cost: ArrayLike, *, solver: Solver = "batched") -> jax.Array:
    """The mean cost of the best one-to-one matching of rows to columns, exactly.

    `min over permutations p of 1/R sum_r cost[r, p(r)]`

    Args:
        cost: `[..., R, R]`, of any sign. `inf` forbids a pair.
        solver: `"batched"` solves problems up to R = 8 side by side, by dynamic programming over subsets of columns,
            and hands larger ones to OTT's Hungarian algorithm. `"ott"` hands it all of them.

    Returns:
        `[...]`. `inf` where every matching has a forbidden pair, and NaN where any cost is NaN or `-inf`. Costs
        whose sum overflows give infinity or NaN too.

    >>> float(assignment_cost(jnp.array([[4.0, 1.0], [2.0, 9.0]])))
    1.5
    """
    cost = jnp.asarray(cost)
    if cost.ndim < 2 or cost.shape[-2] != cost.shape[-1] or cost.shape[-1] == 0:
        raise ValueError(f"Expected costs of shape [..., R, R] with R >= 1, got {cost.shape}.")
    check_solver(solver)
    size = cost.shape[-1]
    problems = cost.reshape(-1, size, size).astype(jnp.result_type(cost, jnp.float32))
    solve = _solve_by_subsets if solver == "batched" and size <= _LARGEST_BY_SUBSETS else _solve_with_ott
    return solve(problems).reshape(cost.shape[:-2])


def check_solver(solver: str) -> None:
    if solver not in get_args(Solver):
        raise ValueError(f"Expected a solver in {get_args(Solver)}, got {solver!r}.")


@jax.custom_jvp
def _solve_by_subsets(cost: jax.Array) -> jax.Array:
    """[problems, R, R] -> [problems]. Matches the first k rows to every set of k columns, for k = 1 to R."""
    total, valid = _subsets_unrolled(cost) if tiling.on_cpu() else _subsets_in_layers(cost)
    return jnp.where(valid, total / cost.shape[-1], jnp.nan)


def _subsets_unrolled(cost: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The least total cost, and whether the costs are valid, in one elementwise loop over the problems.

    It uses `lax`, which traces faster than `jnp`.
    """
    size = cost.shape[-1]
    entry = {(row, column): cost[:, row, column] for row in range(size) for column in range(size)}

    @functools.cache
    def best(columns: frozenset[int]) -> jax.Array:
        row = len(columns) - 1
        if row == 0:
            return entry[row, min(columns)]
        options = (lax.add(best(columns - {column}), entry[row, column]) for column in sorted(columns))
        return functools.reduce(_minimum_ignoring_nan, options)

    valid = functools.reduce(lax.add, entry.values()) > -jnp.inf
    return best(frozenset(range(size))), valid


def _subsets_in_layers(cost: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same, with all the sets of one size in one array. Unrolled, they are very slow to compile for a GPU."""
    size = cost.shape[-1]
    first, *rows = jnp.moveaxis(cost, 0, -1)
    best, place = first, {frozenset([column]): column for column in range(size)}
    for count, row in enumerate(rows, 2):
        subsets = list(itertools.combinations(range(size), count))
        rest = np.array([[place[frozenset(columns) - {column}] for column in columns] for columns in subsets])
        best = (best[rest] + row[np.array(subsets)]).min(1)
        place = {frozenset(columns): index for index, columns in enumerate(subsets)}
    return best[0], jnp.all(cost > -jnp.inf, (1, 2))


# Differentiating the unrolled recursion compiles far too slowly; the derivative needs only the best matching.
_solve_by_subsets.defjvp(lambda primals, tangents: jax.jvp(_solve_with_ott, primals, tangents))


def _minimum_ignoring_nan(a: jax.Array, b: jax.Array) -> jax.Array:
    """One CPU instruction, where `lax.min` takes several to propagate NaN."""
    return lax.select(lax.lt(a, b), a, b)


def _solve_with_ott(cost: jax.Array) -> jax.Array:
    """[problems, R, R] -> [problems]."""
    # Side by side, each problem waits for the slowest at every step, which pays only on an accelerator.
    side_by_side = None if tiling.on_cpu() else max(_COSTS_IN_A_BATCH // cost.shape[-1] ** 2, 1)
    return lax.map(_hungarian, cost, batch_size=side_by_side)


def _hungarian(cost: jax.Array) -> jax.Array:
    from ott.geometry.geometry import Geometry
    from ott.tools.unreg import hungarian

    # OTT's search need not end on infinite costs, so those get a price that no saving elsewhere can repay. The costs
    # are scaled to just short of overflow, since scaling a huge one down to 1 would flush the small ones to zero.
    finite, limits = jnp.isfinite(cost), jnp.finfo(cost.dtype)
    ceiling = limits.maxexp - 2 * len(cost).bit_length() - 4
    _, exponent = jnp.frexp(jnp.max(jnp.abs(cost), where=finite, initial=1))
    bounded = jnp.where(finite, cost * jnp.ldexp(cost.dtype.type(1), ceiling - exponent), 2 * len(cost) * 2.0**ceiling)
    _, matching = hungarian(Geometry(cost_matrix=lax.stop_gradient(bounded)))
    rows, columns = matching.paired_indices
    return jnp.where(jnp.all(cost > -jnp.inf), cost[rows, columns].mean(), jnp.nan)
