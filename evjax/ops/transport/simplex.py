"""The transportation simplex method, exact, with every problem of a batch pivoting at once.

A basis is a spanning tree over the rows and columns, or nodes. Each of its edges is stored as its cut: the set of nodes
on its row's side, as bits. A pivot is then elementwise work on the cuts, with no walk along the tree.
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


def solve(problems: Problems, start: jax.Array, tol: jax.Array) -> Estimate:
    """Pivots each problem until its gap is within `tol`. Good row potentials in `start` save most of the pivots."""
    cost, a, b = problems
    hint = feasible_potentials(problems, jnp.where(jnp.isfinite(start), start, 0))

    def advance(state: tuple[_Basis, Estimate, jax.Array, jax.Array, jax.Array]) -> tuple:
        basis, estimate, lower, active, pivots = state
        row, column, least = _cheapest(cost, without_padding(basis.u, a), without_padding(basis.v, b))
        upper = (basis.tree.flow * basis.tree.cost).sum(0)
        lower = jnp.maximum(lower, dual_value(problems, basis.u + jnp.where(a > 0, least, 0), basis.v))
        gap = jnp.maximum(upper - lower, 0)
        noise = _ROUNDING * jnp.finfo(cost.dtype).eps * jnp.maximum(abs(basis.u).max(0), abs(basis.v).max(0))
        active &= (gap > tol * jnp.minimum(abs(lower), abs(upper))) & (least.min(0) < -noise)
        estimate = Estimate(upper, gap, gap <= tol * abs(upper) + 2 * noise, basis.u)
        return _pivot(cost, basis, row, column, active), estimate, lower, active, pivots + 1

    lower = dual_value(problems, *hint)
    active = jnp.ones_like(lower, bool)
    state = _greedy_basis(problems, *hint), Estimate(lower, lower, ~active, hint[0]), lower, active, jnp.array(0)
    most = _PIVOTS_PER_NODE * (len(a) + len(b))
    return lax.while_loop(lambda state: state[3].any() & (state[4] < most), advance, state)[1]


def _greedy_basis(problems: Problems, u: jax.Array, v: jax.Array) -> _Basis:
    """Fills the edge of least reduced cost, again and again. The end that runs out retires, and hangs on the other."""
    cost, a, b = problems
    height, nodes = len(a), len(a) + len(b)
    node = jnp.arange(nodes)[:, None]

    def fill(state: tuple, _: None) -> tuple[tuple, _Edges]:
        left, live, subtrees, potentials = state
        row, column, _least = _cheapest(cost, without_padding(u, live[:height]), without_padding(v, live[height:]))
        live_rows, live_columns = live[:height].sum(0), live[height:].sum(0)
        active = (live_rows > 0) & (live_columns > 0)
        supply, demand = _pick(left, row), _pick(left, height + column)
        row_retires = (live_columns == 1) | ((supply <= demand) & (live_rows > 1))
        child, parent = jnp.where(row_retires, row, height + column), jnp.where(row_retires, height + column, row)
        subtree = _pick(subtrees, child)
        cut = jnp.where(active, jnp.where(row_retires, subtree, ~subtree), 0)
        edge = _Edges(cut, row, _entry(cost, row, column), jnp.where(active, jnp.minimum(supply, demand), 0))
        left -= jnp.where((node == child) | (node == parent), edge.flow, 0)
        subtrees |= jnp.where((node == parent)[:, None], subtree, 0)
        return (left, live & (node != child), subtrees, _tighten(*potentials, edge, column)), edge

    weights = jnp.concatenate([a, b])
    alone = _singleton(jnp.broadcast_to(node, weights.shape), words=-(-nodes // _BITS))
    potentials = jnp.where(a > 0, u, 0), jnp.where(b > 0, v, 0)
    (*_, potentials), tree = lax.scan(fill, (weights, weights > 0, alone, potentials), length=nodes - 1)
    return _Basis(tree, *potentials)


def _pivot(cost: jax.Array, basis: _Basis, row: jax.Array, column: jax.Array, active: jax.Array) -> _Basis:
    """Sends as much as possible round the cycle that the new edge closes, and drops an edge that this empties."""
    tree, u, v = basis
    has_row, has_column = _contains(tree.cut, row), _contains(tree.cut, len(u) + column)
    on_cycle = (has_row != has_column) & active
    leaving, sent = _argmin(jnp.where(on_cycle & has_row, tree.flow, jnp.inf))
    entering = _Edges(jnp.where(active, _pick(tree.cut, leaving), 0), row, _entry(cost, row, column), sent)

    cut = tree.cut ^ entering.cut
    cut = jnp.where(_contains(cut, tree.row)[:, None], cut, ~cut)
    tree = tree._replace(
        cut=jnp.where(on_cycle[:, None], cut, tree.cut),
        flow=tree.flow + jnp.where(on_cycle, jnp.where(has_row, -sent, sent), 0),
    )
    leaves = (jnp.arange(len(tree.flow))[:, None] == leaving) & active
    tree = jax.tree.map(
        lambda new, old: jnp.where(leaves[:, None] if old.ndim == 3 else leaves, new, old), entering, tree
    )
    return _Basis(tree, *_tighten(u, v, entering, column))


def _tighten(u: jax.Array, v: jax.Array, edge: _Edges, column: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Shifts the potentials within the edge's cut, until those of its two ends sum to its cost."""
    slack = edge.cost - _pick(u, edge.row) - _pick(v, column)
    shift = jnp.where(_contains(edge.cut, jnp.arange(len(u) + len(v))[:, None]), slack, 0)
    return u + shift[: len(u)], v - shift[len(u) :]


def _cheapest(cost: jax.Array, u: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The row and the column of the least reduced cost, and the least in each row."""
    least = (cost - v[None]).min(1) - u
    row, _ = _argmin(least)
    column, _ = _argmin(_pick(cost, row) - v)
    return row, column, least


def _argmin(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where the minimum over the first axis is, and its value. On a CPU, `jnp.argmin` does not use SIMD."""
    least = values.min(0)
    return jnp.where(values == least, jnp.arange(len(values))[:, None], len(values) - 1).min(0), least


def _pick(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index[p], ..., p]` for each problem p."""
    index = jnp.expand_dims(index, range(array.ndim - 1))
    return jnp.take_along_axis(array, index, axis=0, mode="promise_in_bounds")[0]


def _entry(cost: jax.Array, row: jax.Array, column: jax.Array) -> jax.Array:
    return _pick(lax.collapse(cost, 0, 2), row * cost.shape[1] + column)


def _singleton(node: jax.Array, words: int) -> jax.Array:
    """[..., problems] -> [..., words, problems]. A shift by a negative count, or by a word or more, gives 0."""
    offset = node[..., None, :] - _BITS * jnp.arange(words)[:, None]
    return jnp.uint32(1) << offset.astype(jnp.uint32)


def _contains(sets: jax.Array, node: jax.Array) -> jax.Array:
    """[..., words, problems], [..., problems] -> [..., problems]."""
    shared = sets & _singleton(node, sets.shape[-2])
    return sum(jnp.unstack(shared, axis=-2)) != 0
