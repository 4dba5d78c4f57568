"""The transportation simplex method, exact, with every problem of a batch pivoting at once.

A basis is a spanning tree over the rows and columns, or nodes. Each of its edges is stored as its cut: the set of nodes
on its row's side, as bits. A pivot is then elementwise work on the cuts, with no walk along the tree. Inside this
module, problems lie along the last axis, where they fill the SIMD lanes.

Pivots update the flows and the potentials in place, so one huge cost on the way leaves rounding errors that can exceed
the optimum. Where that may be so, the answer is read from the tree alone, and the search goes on from fresh values.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.gather import where_each
from evjax.ops.transport.problems import (
    Estimate,
    Problems,
    Weights,
    feasible_potentials,
    flow_unit,
    is_within_tol,
    rounding,
    without_padding,
)

_BITS = 32
_PIVOTS_PER_NODE = 50  # Only a guard against cycling: one or two are usual.
_SEARCHES = 6  # One is usual, and two or three where the costs span many orders of magnitude.


class _Edges(NamedTuple):
    """One edge for each problem, or a tree of them, with a leading axis of edges."""

    cut: jax.Array  # [words, problems]
    row: jax.Array  # [problems]
    column: jax.Array | None  # [problems]. Pivots do not need it, so it is kept only for a plan.
    cost: jax.Array  # [problems]
    flow: jax.Array  # [problems]


class _Basis(NamedTuple):
    tree: _Edges
    u: jax.Array  # [H, problems]. On every edge of the tree, u + v is the cost.
    v: jax.Array  # [I, problems]


class _Search(NamedTuple):
    basis: _Basis
    lower: jax.Array  # [problems]. The best bound so far, with rounding allowed for.
    active: jax.Array  # [problems]
    pivots: jax.Array  # [problems]


class _PlanCost(NamedTuple):
    """What a tree's exact flows cost."""

    cost: jax.Array  # [problems]
    error: jax.Array  # [problems]. Some feasible plan costs at most `cost + error`.
    free: jax.Array  # [problems]. Whether all the weight moves along edges of cost zero.


def solve(problems: Problems, start: jax.Array, given: Weights, tol: jax.Array, with_plan: bool = False) -> Estimate:
    """Pivots each problem until its gap is within `tol`. Good row potentials in `start` save most of the pivots."""
    hint = feasible_potentials(problems, start)
    cost, a, b, u, v = (jnp.moveaxis(array, 0, -1) for array in (*problems, *hint))
    largest, nodes = abs(cost).max((0, 1)), len(a) + len(b)

    def keep_better(search: _Search, best: Estimate, plan: _PlanCost) -> tuple[_Search, Estimate]:
        gap = jnp.maximum(plan.cost - search.lower, plan.error)
        closed = is_within_tol(plan.cost, gap, tol) | plan.free & (search.lower >= 0)
        better = ~best.converged & (closed | ~(best.gap <= gap))
        value, gap = jnp.where(better, plan.cost, best.cost), jnp.where(better, gap, best.gap)
        flows = where_each(better, _flow_matrix(search.basis.tree, problems), best.plan) if with_plan else None
        converged = best.converged | closed
        return search._replace(active=~converged), Estimate(value, gap, converged, start, flows)

    def recompute(search: _Search, best: Estimate) -> tuple[_Search, Estimate]:
        basis, plan = _recompute(search.basis.tree, a, b, flow_unit(given), largest)
        return keep_better(search._replace(basis=basis, lower=jnp.fmax(search.lower, cost.min((0, 1)))), best, plan)

    def search_round(state: tuple[_Search, Estimate, jax.Array]) -> tuple[_Search, Estimate, jax.Array]:
        search, best, number = state
        # A lower bound is often exact, so a gap that only just closed would leave no room for rounding.
        search = _search(cost, a, b, search, tol * jnp.where(number == 0, 0.9, 0.1))
        # Each pivot rounds the flows. On most problems, even the largest cost makes that harmless.
        drift = rounding(largest * jnp.sqrt(search.pivots + nodes)) + nodes * jnp.finfo(cost.dtype).tiny
        tree = search.basis.tree
        plan = _PlanCost((tree.flow * tree.cost).sum(0), jnp.where(number == 0, drift, jnp.inf), jnp.zeros_like(valid))
        search, best = keep_better(search, best, plan)
        search, best = lax.cond(search.active.any(), recompute, lambda *same: same, search, best)
        return search, best, number + 1

    def unfinished(state: tuple[_Search, Estimate, jax.Array]) -> jax.Array:
        return state[0].active.any() & (state[2] < _SEARCHES)

    lower = _lower_bound(a, b, u, v)
    valid, unknown = jnp.isfinite(largest + (a.sum(0) + b.sum(0))), jnp.full_like(lower, jnp.nan)
    search = _Search(_greedy_basis(cost, a, b, u, v, with_plan), lower, valid, jnp.zeros_like(lower))
    best = Estimate(unknown, unknown, ~valid, start, jnp.full_like(problems.cost, jnp.nan) if with_plan else None)
    return lax.while_loop(unfinished, search_round, (search, best, jnp.array(0)))[1]


def _flow_matrix(tree: _Edges, problems: Problems) -> jax.Array:
    """The tree's flows as plans, [problems, H, I]."""
    problem = jnp.arange(len(problems.cost))[None]
    return jnp.zeros_like(problems.cost).at[problem, tree.row, tree.column].add(tree.flow)


def _search(cost: jax.Array, a: jax.Array, b: jax.Array, start: _Search, tol: jax.Array) -> _Search:
    """Pivots the active problems until their gaps seem closed, or no reduced cost is clearly negative."""

    def lowered(basis: _Basis) -> tuple[jax.Array, jax.Array]:
        """Lowering the potentials a little keeps rounding from passing for a negative reduced cost."""
        return basis.u - 2 * rounding(abs(basis.u)), basis.v - 2 * rounding(abs(basis.v))

    def advance(state: tuple[_Search, jax.Array]) -> tuple[_Search, jax.Array]:
        search, padded_v = state
        tree, (u, v) = search.basis.tree, lowered(search.basis)
        row, column, feasible, least = _least_reduced_cost(cost, without_padding(u, a), padded_v)
        upper = (tree.flow * tree.cost).sum(0)
        lower = jnp.fmax(search.lower, _lower_bound(a, b, feasible, v))
        active = search.active & (least < 0) & (upper - lower > tol * jnp.minimum(abs(lower), abs(upper)))
        basis = _pivot(cost, search.basis, row, column, active)
        return _Search(basis, lower, active, search.pivots + active), without_padding(lowered(basis)[1], b)

    def goes_on(state: tuple[_Search, jax.Array]) -> jax.Array:
        return (state[0].active & (state[0].pivots < _PIVOTS_PER_NODE * (len(a) + len(b)))).any()

    # The loop carries the lowered column potentials, which XLA would otherwise compute again for every row.
    return lax.while_loop(goes_on, advance, (start, without_padding(lowered(start.basis)[1], b)))[0]


def _lower_bound(a: jax.Array, b: jax.Array, u: jax.Array, v: jax.Array) -> jax.Array:
    """The dual value of feasible potentials, less what rounding may have added to it."""
    return (a * (u - rounding(abs(u)))).sum(0) + (b * (v - rounding(abs(v)))).sum(0)


def _recompute(
    tree: _Edges, a: jax.Array, b: jax.Array, unit_flow: jax.Array, largest: jax.Array
) -> tuple[_Basis, _PlanCost]:
    """Computes a tree's flows, potentials and cost afresh. `largest` is the largest absolute cost of each problem.

    An edge carries the surplus of one side of its cut, and its cost shifts the potentials of that side. Taking the
    lighter side keeps tiny flows accurate, and keeps the potentials small where the weight is.
    """
    surplus = jnp.concatenate([a, -b])
    nodes = jnp.arange(len(surplus))

    def inside(node: jax.Array) -> jax.Array:
        return _contains(tree.cut, node[None, None])

    def add(sums: jax.Array, node: jax.Array) -> tuple[jax.Array, None]:
        weight = surplus[node][None]
        near, far = jnp.where(inside(node), weight, 0), jnp.where(inside(node), 0, weight)
        return sums + jnp.stack([near, abs(near), -far, abs(far)]), None

    near, near_mass, far, far_mass = lax.scan(add, jnp.zeros((4, *tree.flow.shape), a.dtype), nodes)[0]
    is_near = near_mass <= far_mass
    exact, error = jnp.where(is_near, near, far), rounding(jnp.minimum(near_mass, far_mass))
    flow = jnp.where(exact > error, exact, 0)
    is_zero = (abs(exact) <= error) & (unit_flow[None] > 2 * error)
    # A flow that may be negative would have to take a detour, along edges of any cost.
    detour = 4 * largest[None] * jnp.maximum(error - exact, 0)
    flow_error = jnp.where(is_zero, 0, jnp.where(flow > 0, 1, 2) * error * abs(tree.cost) + detour)
    paid = (flow > 0) & (tree.cost != 0)
    free = (~paid & (exact >= -error)).all(0)
    plan = _PlanCost((flow * tree.cost).sum(0), (flow_error + paid * jnp.finfo(a.dtype).tiny).sum(0), free)

    # An empty edge need not be tight. Left at a huge cost, it would swamp the potentials of all that hangs on it.
    cap = 2 * jnp.where(flow > 0, abs(tree.cost), 0).sum(0, keepdims=True)
    shift = jnp.where(flow > 0, tree.cost, jnp.minimum(tree.cost, cap))
    shift = jnp.where(is_near, shift, -shift)
    potentials = lax.map(lambda node: jnp.where(inside(node) == is_near, shift, 0).sum(0), nodes)
    return _Basis(tree._replace(flow=flow), potentials[: len(a)], -potentials[len(a) :]), plan


def _greedy_basis(cost: jax.Array, a: jax.Array, b: jax.Array, u: jax.Array, v: jax.Array, with_plan: bool) -> _Basis:
    """A first basis by the row-minimum rule. Of each edge filled, the exhausted end becomes a child of the other."""
    height, nodes = len(a), len(a) + len(b)
    node = jnp.arange(nodes)[:, None]

    def fill(state: tuple, _: None) -> tuple[tuple, _Edges]:
        left, live, subtrees, potentials = state
        row, _none = _argmin(jnp.where(live[:height], 0.0, 1.0))
        column, _least = _argmin(_pick(cost, row) - without_padding(v, live[height:]))
        live_rows, live_columns = live[:height].sum(0), live[height:].sum(0)
        active = (live_rows > 0) & (live_columns > 0)
        supply, demand = _pick(left, row), _pick(left, height + column)
        row_retires = (live_columns == 1) | ((supply <= demand) & (live_rows > 1))
        child, parent = jnp.where(row_retires, row, height + column), jnp.where(row_retires, height + column, row)
        subtree = _pick(subtrees, child)
        cut = jnp.where(active[None], jnp.where(row_retires[None], subtree, ~subtree), 0)
        flow = jnp.where(active, jnp.minimum(supply, demand), 0)
        edge = _Edges(cut, row, column if with_plan else None, _entry(cost, row, column), flow)
        left -= jnp.where((node == child[None]) | (node == parent[None]), edge.flow[None], 0)
        subtrees |= jnp.where((node == parent[None])[:, None], subtree[None], 0)
        return (
            left,
            live & (node != child[None]),
            subtrees,
            _update_potentials(potentials[0], potentials[1], edge, column),
        ), edge

    weights = jnp.concatenate([a, b])
    alone = _singleton(jnp.broadcast_to(node, weights.shape), words=-(-nodes // _BITS))
    potentials = jnp.where(a > 0, u, 0), jnp.where(b > 0, v, 0)
    (*_, potentials), tree = lax.scan(fill, (weights, weights > 0, alone, potentials), length=nodes - 1)
    return _Basis(tree, *potentials)


def _pivot(cost: jax.Array, basis: _Basis, row: jax.Array, column: jax.Array, active: jax.Array) -> _Basis:
    """Sends as much as possible round the cycle that the new edge closes, and drops an edge that this empties."""
    tree, u, v = basis
    has_row, has_column = _contains(tree.cut, row[None]), _contains(tree.cut, len(u) + column[None])
    on_cycle = (has_row != has_column) & active[None]
    leaving, sent = _argmin(jnp.where(on_cycle & has_row, tree.flow, jnp.inf))
    entering_cut = jnp.where(active[None], _pick(tree.cut, leaving), 0)
    entering = _Edges(entering_cut, row, None if tree.column is None else column, _entry(cost, row, column), sent)

    cut = tree.cut ^ entering.cut[None]
    cut = jnp.where(_contains(cut, tree.row)[:, None], cut, ~cut)
    tree = tree._replace(
        cut=jnp.where(on_cycle[:, None], cut, tree.cut),
        flow=tree.flow + jnp.where(on_cycle, jnp.where(has_row, -sent[None], sent[None]), 0),
    )
    leaves = (jnp.arange(len(tree.flow))[:, None] == leaving[None]) & active[None]
    tree = jax.tree.map(
        lambda new, old: jnp.where(leaves[:, None] if old.ndim == 3 else leaves, new[None], old), entering, tree
    )
    return _Basis(tree, *_update_potentials(u, v, entering, column))


def _update_potentials(u: jax.Array, v: jax.Array, edge: _Edges, column: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Shifts the potentials within the edge's cut, until those of its two ends sum to its cost."""
    slack = edge.cost - _pick(u, edge.row) - _pick(v, column)
    shift = jnp.where(_contains(edge.cut[None], jnp.arange(len(u) + len(v))[:, None]), slack[None], 0)
    return u + shift[: len(u)], v - shift[len(u) :]


def _least_reduced_cost(cost: jax.Array, u: jax.Array, v: jax.Array) -> tuple[jax.Array, ...]:
    """The row and the column of the least reduced cost, the largest row potentials feasible with `v`, and that cost."""
    feasible = (cost - v[None]).min(1)
    row, least = _argmin(feasible - u)
    column, _ = _argmin(_pick(cost, row) - v)
    return row, column, feasible, least


def _argmin(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where the minimum over the first axis is, and its value. On a CPU, `jnp.argmin` does not use SIMD."""
    least = values.min(0)
    return jnp.where(values == least[None], jnp.arange(len(values))[:, None], len(values) - 1).min(0), least


def _pick(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index[p], ..., p]` for each problem p."""
    index = jnp.expand_dims(index, range(array.ndim - 1))
    return jnp.take_along_axis(array, index, axis=0, mode="promise_in_bounds")[0]


def _entry(cost: jax.Array, row: jax.Array, column: jax.Array) -> jax.Array:
    return _pick(lax.collapse(cost, 0, 2), row * cost.shape[1] + column)


def _singleton(node: jax.Array, words: int) -> jax.Array:
    """[n, problems] -> [n, words, problems]. A shift by a negative count, or by a word or more, gives 0."""
    offset = node[:, None] - _BITS * jnp.arange(words)[None, :, None]
    return jnp.uint32(1) << offset.astype(jnp.uint32)


def _contains(sets: jax.Array, node: jax.Array) -> jax.Array:
    """[n, words, problems], [n, problems] -> [n, problems]."""
    shared = sets & _singleton(node, sets.shape[-2])
    return jnp.not_equal(sum(jnp.unstack(shared, axis=-2)), 0)
