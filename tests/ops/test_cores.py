"""A batch that is shared among the cores gives what one jitted call does."""

import threading

import jax
import numpy as np
import pytest

from evjax import ops
from evjax.ops import cores

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(300, 4)).astype("f4")
LARGE = {
    "assignment_cost": (RNG.random((3, 167, 9, 9), "f4"),),
    "emd": (RNG.random((3, 701, 8, 16), "f4"), RNG.random((701, 8), "f4")),
    "fit_svm": (np.exp(POINTS @ POINTS.T / 8)[None], RNG.choice([-1, 1], (29, 300))),
}


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(cores.loky, "cpu_count", lambda: 3)


@pytest.mark.parametrize("name", LARGE)
def test_sharing_changes_no_result(name, monkeypatch):
    joined, calls = cores._joined, []
    monkeypatch.setattr(cores, "_joined", lambda owners, shares: calls.append(len(shares)) or joined(owners, shares))
    op = getattr(ops, name)
    shared, alone = op(*LARGE[name]), jax.jit(op)(*LARGE[name])
    assert calls == [2] and np.all(getattr(shared, "converged", True))
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5), shared, alone)


def test_a_transformation_or_a_setting_of_the_caller_keeps_the_work_in_its_thread():
    def threads(transform=lambda function: function):
        seen = set()

        def solve(is_wanted, x):
            seen.add(threading.current_thread())
            return jax.numpy.asarray(is_wanted * x)

        assert transform(lambda: cores.over_cores(solve, (4,), 4, np.arange(4)))().tolist() == [0, 1, 2, 3]
        return seen

    assert threading.current_thread() not in threads()
    assert threads(jax.jit) == {threading.current_thread()}
    with jax.enable_x64():
        assert threads() == {threading.current_thread()}


def test_a_map_keeps_the_order_and_takes_few_items_ahead():
    taken, meeting = [], threading.Barrier(3, timeout=30)

    def square(item):
        if item < 3:
            meeting.wait()  # Passes only if three items are at work at once.
        return item**2

    squares = cores.map_over_cores(square, (taken.append(item) or item for item in range(100)))
    assert next(squares) == 0 and len(taken) < 20
    assert list(squares) == [item**2 for item in range(1, 100)]


def test_a_map_passes_on_a_failure_and_leaves_no_thread():
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        list(cores.map_over_cores(lambda item: 1 / (item - 5), range(100)))
    assert set(threading.enumerate()) <= before
