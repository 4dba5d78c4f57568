"""The best one-to-one matching and its cost, for many small problems at once."""

import functools
import itertools
import math
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from evjax.ops import tiling
from evjax.ops.cores import over_cores
from evjax.ops.transport.augmenting import best_columns

Solver = Literal["batched", "ott"]

_LARGEST_BY_SUBSETS = 8  # The recursion has R 2^(R-1) steps, and each one is compiled.
_COSTS_IN_A_BATCH, _COLUMNS_IN_A_CPU_BATCH = 2**24, 2**11
_TIE = 16  # Units in the last place of the largest matched cost. Closer matchings count as tied.


class Assignment(NamedTuple):
    cost: jax.Array  # [...]: the mean cost of the matched pairs.
    permutation: jax.Array  # [..., R] int: the column that each row is matched to.


def assignment_cost(cost: ArrayLike, *, solver: Solver = "batched") -> jax.Array:
    """The mean cost of the best one-to-one matching of rows to columns, exactly.

    `min over permutations p of 1/R sum_r cost[r, p(r)]`

    Args:
        cost: `[..., R, R]`, of any sign. `inf` forbids a pair.
        solver: `"batched"` solves problems up to R = 8 side by side, by dynamic programming over subsets of columns,
            and larger ones by shortest augmenting paths. `"ott"` hands them all to OTT's Hungarian algorithm.

    Returns:
        `[...]`. `inf` where every matching has a forbidden pair, and NaN where any cost is NaN or `-inf`. Costs
        whose sum overflows give infinity or NaN too.

    >>> float(assignment_cost(jnp.array([[4.0, 1.0], [2.0, 9.0]])))
    1.5
    """
    check_solver(solver)
    shape = np.shape(cost)
    is_shared = solver == "batched" and len(shape) > 2 and shape[-1] > _LARGEST_BY_SUBSETS
    cores = math.prod(shape[:-1]) // _COLUMNS_IN_A_CPU_BATCH if is_shared else 1
    return over_cores(functools.partial(_assignment_cost, solver=solver), shape[:-2], cores, cost)


@functools.partial(jax.jit, static_argnames="solver")
def _assignment_cost(is_wanted: jax.Array, cost: ArrayLike, solver: Solver) -> jax.Array:
    problems = _as_problems(cost)
    if solver == "batched" and problems.shape[-1] <= _LARGEST_BY_SUBSETS:
        return _solve_by_subsets(problems).reshape(jnp.shape(cost)[:-2])
    return _mean_cost(problems, _hungarian(problems, solver, is_wanted)).reshape(jnp.shape(cost)[:-2])


@jax.jit
def assignment(cost: ArrayLike) -> Assignment:
    """`argmin over permutations p of 1/R sum_r cost[r, p(r)]`, and that minimum, by the Hungarian algorithm.

    Among matchings that tie, to within rounding, it takes one that leaves the most rows in place, so the identity
    whenever that is optimal. `assignment_cost` is much faster where the cost is enough.

    Args:
        cost: `[..., R, R]`, of any sign. `inf` forbids a pair.

    Returns:
        `.cost` `[...]`, as from `assignment_cost`, and `.permutation` `[..., R]`, which is -1 where the cost is NaN.

    >>> best = assignment(jnp.array([[5.0, 2.0, 5.0], [2.0, 5.0, 5.0], [5.0, 5.0, 5.0]]))
    >>> float(best.cost), best.permutation.tolist(), assignment(jnp.zeros((3, 3))).permutation.tolist()
    (3.0, [1, 0, 2], [0, 1, 2])
    """
    cost = jnp.asarray(cost)
    value, permutation = _hungarian_preferring_identity(_as_problems(cost))
    return Assignment(value.reshape(cost.shape[:-2]), permutation.reshape(cost.shape[:-1]))


def _as_problems(cost: ArrayLike) -> jax.Array:
    """[..., R, R] -> [problems, R, R], in float32 at least."""
    cost = jnp.asarray(cost)
    if cost.ndim < 2 or cost.shape[-2] != cost.shape[-1] or cost.shape[-1] == 0:
        raise ValueError(f"Expected costs of shape [..., R, R] with R >= 1, got {cost.shape}.")
    return cost.reshape(-1, *cost.shape[-2:]).astype(jnp.result_type(cost, jnp.float32))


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
_solve_by_subsets.defjvp(lambda primals, tangents: jax.jvp(_solve_by_paths, primals, tangents))


def _minimum_ignoring_nan(a: jax.Array, b: jax.Array) -> jax.Array:
    """One CPU instruction, where `lax.min` takes several to propagate NaN."""
    return lax.select(lax.lt(a, b), a, b)


def _solve_by_paths(cost: jax.Array) -> jax.Array:
    """[problems, R, R] -> [problems]."""
    return _mean_cost(cost, _hungarian(cost))


def _matched(values: jax.Array, permutation: jax.Array) -> jax.Array:
    return jnp.take_along_axis(values, permutation[..., None], 2)[..., 0]


def _mean_cost(cost: jax.Array, permutation: jax.Array) -> jax.Array:
    return jnp.where(jnp.all(cost > -jnp.inf, (1, 2)), _matched(cost, permutation).mean(1), jnp.nan)


def _hungarian_preferring_identity(cost: jax.Array) -> Assignment:
    """Solves again with the diagonal a little cheaper. The first solution sets the scale, which no outlier then can."""
    sizes, rows = jnp.where(jnp.isfinite(cost), abs(cost), 0), jnp.arange(cost.shape[1])
    # The smallest cost gives the scale where the matched ones are all zero.
    scale = jnp.maximum(_matched(sizes, _hungarian(cost)).max(1), sizes.min((1, 2), where=sizes > 0, initial=jnp.inf))
    discount = _TIE * jnp.finfo(cost.dtype).eps * jnp.where(jnp.isfinite(scale), scale, 1)
    permutation = _hungarian(cost.at[:, rows, rows].add(-discount[:, None]))
    value = _mean_cost(cost, permutation)
    return Assignment(value, jnp.where(jnp.isnan(value)[:, None], -1, permutation))


def _hungarian(cost: jax.Array, solver: Solver = "batched", is_wanted: ArrayLike = True) -> jax.Array:
    """[problems, R, R] -> [problems, R]: the column of each row in a best matching, at least of the wanted problems."""
    count, size, _ = cost.shape
    if not count:
        return jnp.zeros((0, size), int)
    # A search need not end on infinite costs, so those get a price that no saving elsewhere can repay. The costs are
    # scaled to just short of overflow, since scaling a huge one down to 1 would flush the small ones to zero.
    finite, ceiling = jnp.isfinite(cost), jnp.finfo(cost.dtype).maxexp - 2 * size.bit_length() - 4
    _, exponent = jnp.frexp(jnp.max(jnp.abs(cost), (1, 2), keepdims=True, where=finite, initial=1))
    scaled = cost * jnp.ldexp(cost.dtype.type(1), ceiling - exponent)
    bounded = lax.stop_gradient(jnp.where(finite, scaled, 2 * size * 2.0**ceiling))
    most = max(_COLUMNS_IN_A_CPU_BATCH // size if tiling.on_cpu() else _COSTS_IN_A_BATCH // size**2, 1)
    if solver == "ott":  # Side by side, each of its problems waits for the slowest, which pays only on an accelerator.
        return lax.map(_hungarian_of_ott, bounded, batch_size=None if tiling.on_cpu() else most)
    lanes = -(-count // -(-count // most))
    is_wanted = jnp.broadcast_to(jnp.ravel(is_wanted), count)
    queue = jnp.argsort(~is_wanted, stable=True)

    def solve_batch(batch: jax.Array, columns: jax.Array) -> jax.Array:
        chosen = lax.dynamic_slice_in_dim(queue, batch * lanes, lanes)  # The last batch overlaps the one before.
        return columns.at[chosen].set(best_columns(bounded[chosen]))

    return lax.fori_loop(0, -(-is_wanted.sum() // lanes), solve_batch, jnp.zeros((count, size), int))


def _hungarian_of_ott(cost: jax.Array) -> jax.Array:
    import ott  # As a whole: two threads that import its parts at once can deadlock on its circular imports.

    rows, columns = ott.tools.unreg.hungarian(ott.geometry.geometry.Geometry(cost_matrix=cost))[1].paired_indices
    return jnp.zeros_like(columns).at[rows].set(columns)
