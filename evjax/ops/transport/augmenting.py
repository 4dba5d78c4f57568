"""The Hungarian algorithm by shortest augmenting paths (Jonker and Volgenant, 1987), on many problems side by side.

Each problem is a small state machine that makes one move in each step, so none waits for another's search to end.
A move either settles the nearest column of the search, or hands one column along the path that the search found.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from evjax.ops.gather import take_unchecked

_ROOT = -1  # Comes before the first column of a path; and is the row of a column that has none yet.


class _State(NamedTuple):
    """Of one problem. Arrays have an entry for each column."""

    rows: jax.Array  # The row that it is matched to.
    prices: jax.Array
    lengths: jax.Array  # Of the shortest path to it from the row that is being matched, as far as that is known.
    before: jax.Array  # The column before it on that path.
    is_settled: jax.Array
    root: jax.Array  # The row that is being matched. All before it are.
    column: jax.Array  # The one that was settled last, or that is next to be handed on.
    is_handing: jax.Array


def _move(costs: jax.Array, first_row: jax.Array, state: _State) -> _State:
    """`costs` [problems x R, R] has the problem's rows from `first_row` on."""
    rows, prices, lengths, before, is_settled, root, column, is_handing = state
    size, places = len(rows), jnp.arange(len(rows))
    at, is_active = jnp.maximum(column, 0), root < size
    is_searching, is_new = is_active & ~is_handing, column == _ROOT

    # Searching goes on from the row of the column that was settled last.
    row = first_row + jnp.where(is_new, jnp.minimum(root, size - 1), jnp.maximum(take_unchecked(rows, at), 0))
    so_far = take_unchecked(lengths, at) - (take_unchecked(costs.ravel(), row * size + at) - take_unchecked(prices, at))
    through = take_unchecked(costs, row) - prices + jnp.where(is_new, 0, so_far)
    is_settled = ~is_new & (is_settled | (places == column))
    is_shorter = is_searching & (is_new | (~is_settled & (through < lengths)))
    lengths, before = jnp.where(is_shorter, through, lengths), jnp.where(is_shorter, column, before)
    open_lengths = jnp.where(is_settled, jnp.inf, lengths)
    least = open_lengths.min()
    # Among ties a free column is taken, which ends the search. Floats, since their minimum uses SIMD.
    rank = jnp.where(open_lengths == least, places + size * (rows != _ROOT), 2 * size - 1)
    nearest = rank.astype(jnp.float32).min().astype(int)
    has_ended = is_searching & (nearest < size)
    prices = jnp.where(has_ended & is_settled, prices + (lengths - least), prices)

    # Handing on gives a column the row of the one before it.
    column = jnp.where(is_searching, nearest % size, column)
    is_handing |= has_ended
    previous = take_unchecked(before, jnp.maximum(column, 0))
    taken = jnp.where(previous == _ROOT, root, take_unchecked(rows, jnp.maximum(previous, 0)))
    rows = jnp.where(is_handing & (places == column), taken, rows)
    is_matched = is_handing & (previous == _ROOT)
    column = jnp.where(is_handing, previous, column)
    return _State(rows, prices, lengths, before, is_settled, root + is_matched, column, is_handing & ~is_matched)


def best_columns(cost: jax.Array) -> jax.Array:
    """[problems, R, R] of finite costs -> [problems, R]: the column of each row in a best matching."""
    count, size, _ = cost.shape
    none, zeros = jnp.full((count, size), _ROOT), jnp.zeros((count, size), cost.dtype)
    start = _State(none, zeros, zeros, none, none > 0, jnp.zeros(count, int), none[:, 0], jnp.zeros(count, bool))
    move, costs = jax.vmap(_move, (None, 0, 0)), lax.collapse(cost, 0, 2)
    end = lax.while_loop(
        lambda state: (state.root < size).any(), lambda state: move(costs, size * jnp.arange(count), state), start
    )
    return jnp.argsort(end.rows, axis=1)
