import itertools
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from evjax.ops import tiling
from evjax.ops.transport.assignment import assignment, assignment_cost


@np.vectorize(signature="(r,r)->()")
def reference(cost):
    try:
        return cost[linear_sum_assignment(cost)].mean(dtype=np.float64)
    except ValueError as error:
        return np.inf if "infeasible" in str(error) else np.nan


@pytest.mark.parametrize(
    ("size", "solver", "accelerator_layout"),
    [*itertools.product([1, 2, 5, 8], ["batched"], [False, True]), (8, "ott", False), (64, "batched", False)],
)
def test_agrees_with_scipy(size, solver, accelerator_layout, monkeypatch):
    if accelerator_layout:
        monkeypatch.setattr(tiling, "on_cpu", lambda: False)
    rng = np.random.default_rng(size)
    shape = (20 + accelerator_layout, size, size)  # A shape of its own, so that nothing compiled before is used.
    signed, positive = rng.normal(size=shape), rng.random(shape)
    forbidden = rng.random(shape) < np.linspace(0, 1, len(signed))[:, None, None]
    one_entry = np.arange(size**2).reshape(size, size) == rng.integers(size**2, size=(len(signed), 1, 1))
    kinds = {
        "signed": signed,
        "tied": rng.integers(3, size=shape),
        "zero": np.zeros(shape),
        "tiny": 1e-25 * positive,
        "huge": 1e30 * positive,
        "one outlier": np.where(one_entry & (size > 1), 1e12, positive),
        "largest float as a ban": np.where(one_entry & (size > 1), np.finfo(np.float32).max, 1e-3 * positive),
        "log-normal": np.exp(6 * signed),
        "log-normal and forbidden": np.where(forbidden, np.inf, np.exp(12 * signed)),
        "tiny and forbidden": np.where(forbidden, np.inf, 1e-25 * positive),
        "forbidden": np.where(forbidden, np.inf, signed),
        "nan": np.where(one_entry, np.nan, signed),
        "minus infinity": np.where(one_entry, -np.inf, signed),
    }
    cost = np.stack(list(kinds.values())).astype(np.float32)
    for kind, ours, expected in zip(kinds, assignment_cost(cost, solver=solver), reference(cost), strict=True):
        cancellation = 1e-6 if kind in ("signed", "forbidden") else 0
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=cancellation, err_msg=kind)


@pytest.mark.parametrize("batch", [(), (0,), (2, 1, 3)])
@pytest.mark.parametrize("solver", ["batched", "ott"])
def test_any_batch_shape_of_integers(batch, solver):
    cost = np.broadcast_to([[4, 1], [2, 9]], (*batch, 2, 2))
    np.testing.assert_array_equal(assignment_cost(cost, solver=solver), np.full(batch, 1.5, np.float32), strict=True)


def test_the_gradient_marks_the_best_matching_under_vmap():
    cost = np.random.default_rng(0).random((3, 8, 8), np.float32)
    expected = [np.eye(8)[linear_sum_assignment(problem)[1]] / 8 for problem in cost]
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(assignment_cost)))(cost), expected)


def test_small_problems_do_not_import_ott():
    script = (
        "import sys, numpy; from evjax.ops.transport.assignment import assignment_cost;"
        "assignment_cost(numpy.eye(2)); sys.exit('ott' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("shape", [(3,), (2, 3), (4, 0, 0)])
def test_wrong_shapes_are_rejected(shape):
    with pytest.raises(ValueError, match="R, R"):
        assignment_cost(np.ones(shape))


def test_an_unknown_solver_is_rejected():
    with pytest.raises(ValueError, match="greedy"):
        assignment_cost(np.eye(2), solver="greedy")


def test_the_permutation_is_scipys():
    cost = np.random.default_rng(0).normal(size=(4, 50, 8, 8)).astype(np.float32)
    cost[1, :, 0, 0], cost[2, :, 1, 2], cost[3] = 1e30, np.inf, 1e-25 * cost[3]
    value, permutation = assignment(cost)
    np.testing.assert_array_equal(permutation, [[linear_sum_assignment(one)[1] for one in row] for row in cost])
    np.testing.assert_allclose(value, reference(cost), rtol=1e-5)


def test_ties_leave_the_most_rows_in_place():
    rng = np.random.default_rng(0)
    whole = rng.integers(3, size=(50, 8, 8))
    # Equal volumes tie exactly, in costs that are not whole.
    rows, columns = rng.integers(3, size=(2, 50, 8))
    repeated = rng.random((50, 3, 3))[np.arange(50)[:, None, None], rows[:, :, None], columns[:, None]]
    cost = np.stack([whole, 2.0**40 * whole, 0 * whole, repeated]).astype(np.float32)
    value, permutation = assignment(cost)
    np.testing.assert_allclose(value, reference(cost), rtol=1e-5)
    for one, ours in zip(cost.reshape(-1, 8, 8), permutation.reshape(-1, 8).tolist(), strict=True):
        expected = linear_sum_assignment(one - 1e-9 * max(float(one.max()), 1) * np.eye(8))[1]
        assert (ours == np.arange(8)).sum() == (expected == np.arange(8)).sum()


def test_nan_has_no_permutation_and_a_batch_may_be_empty():
    value, permutation = assignment(np.array([[[np.nan, 1], [1, 0]], [[np.inf, np.inf], [1, 0]]]))
    np.testing.assert_array_equal(value, [np.nan, np.inf])
    assert permutation.tolist() == [[-1, -1], [0, 1]]
    assert assignment(np.ones((0, 2, 2))).permutation.shape == (0, 2)
