"""The transportation simplex method, exact, with every problem of a batch pivoting at once.

A basis is a spanning tree over the rows and columns, or nodes. Each of its edges is stored as its cut: the set of nodes
on its row's side, as bits. A pivot is then elementwise work on the cuts, with no walk along the tree. Inside this
module, problems lie along the last axis, where they fill the SIMD lanes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.transport.problems import Estimate, Problems, dual_value, feasible_potentials, without_padding

_BITS = 32
_PIVOTS_PER_NODE = 50  # Only a guard against cycling: one or two are usual.
_ROUNDING = 8  # Units in the last place of the largest potential, below which a reduced cost is noise.


class _Edges(NamedTuple):
    """One edge for each problem, or a tree of them, with a leading axis of edges."""

    cut: jax.Array  # [words, problems]
    row: jax.Array  # [problems]
    cost: jax.Array  # [problems]
    flow: jax.Array  # [problems]


class _Basis(NamedTuple):
    tree: _Edges
    u: jax.Array  # [H, problems]. On every edge of the tree, u + v is the cost.
    v: jax.Array  # [I, problems]


class _Search(NamedTuple):
    basis: _Basis
    lower: jax.Array  # [problems]. The best bound so far.
    upper: jax.Array  # [problems]. The cost of the plan.
    allowed: jax.Array  # [problems]. The widest gap that counts as closed.
    active: jax.Array  # [problems]
    pivots: jax.Array


def solve(problems: Problems, start: jax.Array, tol: jax.Array) -> Estimate:
    """Pivots each problem until its gap is within `tol`. Good row potentials in `start` save most of the pivots."""
    hint = feasible_potentials(problems, start)
    cost, a, b, u, v = (jnp.moveaxis(array, 0, -1) for array in (*problems, *hint))

    def advance(search: _Search) -> _Search:
        tree, u, v = search.basis
        row, column, by_row = _cheapest(cost, without_padding(u, a), without_padding(v, b))
        upper = (tree.flow * tree.cost).sum(0)
        lower = jnp.maximum(search.lower, (a * (u + jnp.where(a > 0, by_row, 0))).sum(0) + (b * v).sum(0))
        noise = _ROUNDING * jnp.finfo(cost.dtype).eps * abs(jnp.concatenate([u, v])).max(0)
        allowed = tol * jnp.minimum(abs(lower), abs(upper))
        # The lower bound is often exact, so a gap that only just closed would leave no room for rounding.
        active = search.active & (upper - lower > 0.9 * allowed) & (by_row.min(0) < -noise)
        basis = _pivot(cost, search.basis, row, column, active)
        return _Search(basis, lower, upper, allowed + 2 * noise, active, search.pivots + 1)

    lower = dual_value(problems, *hint)
    search = _Search(_greedy_basis(cost, a, b, u, v), lower, lower, lower, jnp.ones_like(lower, bool), jnp.array(0))
    most = _PIVOTS_PER_NODE * (len(a) + len(b))
    search = lax.while_loop(lambda search: search.active.any() & (search.pivots < most), advance, search)
    gap = jnp.maximum(search.upper - search.lower, 0)
    return Estimate(search.upper, gap, gap <= search.allowed, search.basis.u.T)


def _greedy_basis(cost: jax.Array, a: jax.Array, b: jax.Array, u: jax.Array, v: jax.Array) -> _Basis:
    """Fills the edge of least reduced cost, again and again. The end that runs out retires, and hangs on the other."""
    height, nodes = len(a), len(a) + len(b)
    node = jnp.arange(nodes)[:, None]

    def fill(state: tuple, _: None) -> tuple[tuple, _Edges]:
        left, live, subtrees, potentials = state
        row, column, _by_row = _cheapest(cost, without_padding(u, live[:height]), without_padding(v, live[height:]))
        live_rows, live_columns = live[:height].sum(0), live[height:].sum(0)
        active = (live_rows > 0) & (live_columns > 0)
        supply, demand = _pick(left, row), _pick(left, height + column)
        row_retires = (live_columns == 1) | ((supply <= demand) & (live_rows > 1))
        child, parent = jnp.where(row_retires, row, height + column), jnp.where(row_retires, height + column, row)
        subtree = _pick(subtrees, child)
        cut = jnp.where(active[None], jnp.where(row_retires[None], subtree, ~subtree), 0)
        edge = _Edges(cut, row, _entry(cost, row, column), jnp.where(active, jnp.minimum(supply, demand), 0))
        left -= jnp.where((node == child[None]) | (node == parent[None]), edge.flow[None], 0)
        subtrees |= jnp.where((node == parent[None])[:, None], subtree[None], 0)
        return (
            left,
            live & (node != child[None]),
            subtrees,
            _tighten(potentials[0], potentials[1], edge, column),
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
    entering = _Edges(jnp.where(active[None], _pick(tree.cut, leaving), 0), row, _entry(cost, row, column), sent)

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
    return _Basis(tree, *_tighten(u, v, entering, column))


def _tighten(u: jax.Array, v: jax.Array, edge: _Edges, column: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Shifts the potentials within the edge's cut, until those of its two ends sum to its cost."""
    slack = edge.cost - _pick(u, edge.row) - _pick(v, column)
    shift = jnp.where(_contains(edge.cut[None], jnp.arange(len(u) + len(v))[:, None]), slack[None], 0)
    return u + shift[: len(u)], v - shift[len(u) :]


def _cheapest(cost: jax.Array, u: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The row and the column of the least reduced cost, and the least in each row."""
    by_row = (cost - v[None]).min(1) - u
    row, _ = _argmin(by_row)
    column, _ = _argmin(_pick(cost, row) - v)
    return row, column, by_row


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
