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

# The subset recursion takes R 2^(R-1) steps; the Hungarian algorithm takes about R^3, but far slower ones.
_LARGEST_BY_SUBSETS = 10


@functools.partial(jax.jit, static_argnames="solver")
def assignment_cost(cost: ArrayLike, *, solver: Solver = "batched") -> jax.Array:
    """The mean cost of the best one-to-one matching of rows to columns, exactly.

    `min over permutations p of 1/R sum_r cost[r, p(r)]`

    Args:
        cost: `[..., R, R]`, of any sign. `inf` forbids a pair.
        solver: `"batched"` solves problems up to R = 10 side by side, by dynamic programming over subsets of columns,
            and hands larger ones to OTT's Hungarian algorithm. `"ott"` hands it all of them.

    Returns:
        `[...]`. `inf` where every matching has a forbidden pair, and NaN where any cost is NaN or `-inf`.

    >>> float(assignment_cost(jnp.array([[4.0, 1.0], [2.0, 9.0]])))
    1.5
    """
    cost = jnp.asarray(cost)
    if cost.ndim < 2 or cost.shape[-2] != cost.shape[-1] or cost.shape[-1] == 0:
        raise ValueError(f"Expected costs of shape [..., R, R] with R >= 1, got {cost.shape}.")
    check_solver(solver)
    size = cost.shape[-1]
    problems = cost.reshape(-1, size, size).astype(jnp.result_type(cost, jnp.float32))
    means = jnp.zeros(len(problems), problems.dtype)
    if len(problems) == 0:
        return means.reshape(cost.shape[:-2])

    by_subsets = solver == "batched" and size <= _LARGEST_BY_SUBSETS
    solve = _solve_by_subsets if by_subsets else _solve_with_ott
    block_size, starts = tiling.split_evenly(len(problems), _block_size(size, by_subsets))

    def fill(means: jax.Array, start: jax.Array) -> tuple[jax.Array, None]:
        block = lax.dynamic_slice_in_dim(problems, start, block_size)
        return lax.dynamic_update_slice(means, solve(block), (start,)), None

    means, _ = lax.scan(fill, means, np.array(starts, np.int32))
    return means.reshape(cost.shape[:-2])


def check_solver(solver: str) -> None:
    if solver not in get_args(Solver):
        raise ValueError(f"Expected a solver in {get_args(Solver)}, got {solver!r}.")


def _block_size(size: int, by_subsets: bool) -> int:
    """How many problems to solve side by side."""
    if not tiling.on_cpu():
        return max(2**24 // (2**size if by_subsets else size**2), 1)
    return 256 if by_subsets else 1


def _solve_by_subsets(cost: jax.Array) -> jax.Array:
    """[problems, R, R] -> [problems]. Matches the first k rows to every set of k columns, for k = 1 to R."""
    cost = jnp.moveaxis(cost, 0, -1)  # With problems last, each step below is one vector operation.
    size = len(cost)
    best = cost[0]
    for row in range(1, size):
        options = [best[rest] + cost[row][column] for column, rest in _ways_to_extend(size, row)]
        best = functools.reduce(lambda a, b: jnp.where(a < b, a, b), options)
    return jnp.where(jnp.all(cost > -jnp.inf, axis=(0, 1)), best[0] / size, jnp.nan)


def _ways_to_extend(size: int, matched: int) -> np.ndarray:
    """[matched + 1, 2, sets]: each member of each set of `matched + 1` columns, and the index of the set without it."""
    index = {columns: i for i, columns in enumerate(itertools.combinations(range(size), matched))}
    ways = [
        [(column, index[columns[:i] + columns[i + 1 :]]) for i, column in enumerate(columns)]
        for columns in itertools.combinations(range(size), matched + 1)
    ]
    return np.array(ways, np.int32).transpose(1, 2, 0)


@jax.vmap
def _solve_with_ott(cost: jax.Array) -> jax.Array:
    from ott.geometry.geometry import Geometry
    from ott.tools.unreg import hungarian

    # Its search need not end on infinite costs, so it sees finite ones in [-1, 1], and a price for the others that
    # no saving elsewhere can repay.
    finite = jnp.isfinite(cost)
    largest = jnp.max(jnp.abs(cost), where=finite, initial=jnp.finfo(cost.dtype).tiny)
    bounded = jnp.where(finite, cost / largest, 2 * len(cost))
    _, matching = hungarian(Geometry(cost_matrix=lax.stop_gradient(bounded)))
    rows, columns = matching.paired_indices
    return jnp.where(jnp.all(cost > -jnp.inf), cost[rows, columns].mean(), jnp.nan)
