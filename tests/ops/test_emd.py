import jax
import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist

from evjax.ops import emd, emd_plan, tiling
from experiments.datasets import block_sets

COUNT = 24


def reference(cost, a, b):
    def optimum(cost, a, b):
        cost, a, b = (array.astype(np.float64) for array in (cost[a > 0][:, b > 0], a[a > 0], b[b > 0]))
        lowest, scale = cost.min(), np.ptp(cost) or 1
        return lowest + scale * ot.emd2(a / a.sum(), b / b.sum(), (cost - lowest) / scale)

    return np.array([optimum(*problem) for problem in zip(cost, a, b, strict=True)])


def problems(kind, height, width):
    rng = np.random.default_rng(0)
    cost, a, b = rng.random((COUNT, height, width)), np.ones((COUNT, height)), np.ones((COUNT, width))
    if kind in ("line", "plane", "identical"):
        x, y = (rng.normal(size=(COUNT, size, 1 if kind == "line" else 2)) for size in (height, width))
        if kind == "identical":
            shared = min(height, width)
            y[:, :shared], a[:, shared:], b[:, shared:] = x[:, shared - 1 :: -1], 0, 0
        cost = np.array([cdist(*pair) for pair in zip(x, y, strict=True)])
    elif kind == "blocks":
        cost = np.array([cdist(*block_sets.generated([height, width], seed)) for seed in range(COUNT)])
    elif kind in ("weighted", "padded"):
        a, b = rng.random(a.shape) ** 4, 7 * rng.random(b.shape) ** 4
        if kind == "padded":
            a, b = (w * (w >= rng.random((COUNT, 1)) * w.max(1, keepdims=True)) for w in (a, b))
            cost[(a == 0)[:, :, None] | (b == 0)[:, None]] = np.nan
    else:
        cost = {
            "uniform": cost,
            "constant": np.full_like(cost, 3),
            "zero": 0 * cost,
            "tiny": 1e-6 * cost,
            "huge": 1e6 * cost,
            "negative": -cost,
            "ties": np.ceil(3 * cost),
            "skewed": np.exp(9 * cost),
        }[kind]
    return tuple(array.astype(np.float32) for array in (cost, a, b))


KINDS = [
    *("blocks", "uniform", "line", "plane", "identical", "weighted", "padded"),
    *("constant", "zero", "tiny", "huge", "negative", "ties", "skewed"),
]


def solve(cost, a, b, solver="batched"):
    """Passes the options as the other tests do, so that each shape is compiled once."""
    return emd(cost, a, b, **({"tol": 1e-3} if solver == "batched" else {"solver": solver}))


def check(result, expected, tol=1e-3):
    cost, gap, converged = map(np.asarray, result)
    rounding = 3e-6 * (abs(expected) + (abs(expected).max() or 1))
    assert converged.all()
    np.testing.assert_allclose(cost, expected, rtol=tol + 1e-5, atol=0 if expected.any() else 1e-6)
    assert (abs(cost - expected) <= gap + rounding).all()
    assert (gap <= tol * abs(cost) + 10 * rounding).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(1, 60), (9, 2), (5, 7), (60, 37)], ids=str)
def test_agrees_with_pot(shape, kind):
    given = problems(kind, *shape)
    check(emd(*given, tol=1e-3), reference(*given))


@pytest.mark.parametrize("kind", KINDS)
def test_ott_agrees_with_pot(kind):
    given = problems(kind, 5, 7)
    check(emd(*given, solver="ott"), reference(*given))


def exact_reference(cost, a, b):
    """POT's optimum for whole weights, whose flows are exact, with costs far above it capped to keep its precision."""

    def optimum(cost, a, b):
        cost, a, b = (array.astype(np.float64) for array in (cost, a, b))
        value = cost.max()
        for _ in range(4):
            plan = ot.emd(a * b.sum(), b * a.sum(), np.minimum(cost / value, 1e8))
            value = min(value, (plan * cost).sum() / plan.sum())
        return value

    return np.array([optimum(*problem) for problem in zip(cost, a, b, strict=True)])


def badly_scaled(kind, height, width):
    """Problems, and their optima."""
    rng = np.random.default_rng(1)
    cost, a, b = problems("uniform", height, width)
    if kind == "log-normal with weights":
        a, b = (rng.integers(1, 1000, w.shape).astype(np.float32) for w in (a, b))
    cost = {
        "a few huge": np.where(rng.random(cost.shape) < 0.1, 1e12, cost),
        "two clusters": np.where(np.arange(height)[:, None] % 2 == np.arange(width) % 2, cost, 1e9),
        "all huge": 1e36 * cost,
        "all tiny": 1e-28 * cost,
        "nearly zero": np.where(np.eye(height, width), 1e-7 * cost, cost),
    }.get(kind, np.exp(6 * rng.normal(size=cost.shape)))
    cost = cost.astype(np.float32)
    # Scaled by a power of two, the weights keep their ratios exactly but are no longer whole.
    return (cost, a / 1024, b / 1024), exact_reference(cost, a, b)


def check_claims(result, expected):
    cost, gap, converged = map(np.asarray, result)
    assert (abs(cost - expected) <= gap + 1e-12 * abs(expected)).all()
    np.testing.assert_allclose(cost[converged], expected[converged], rtol=1e-3)


SOLVERS = [((9, 2), "batched"), ((5, 7), "batched"), ((60, 37), "batched"), ((5, 7), "ott")]


@pytest.mark.parametrize(
    "kind",
    ["log-normal", "log-normal with weights", "a few huge", "two clusters", "all huge", "all tiny", "nearly zero"],
)
@pytest.mark.parametrize(("shape", "solver"), [*SOLVERS, ((16, 16), "batched")], ids=str)
def test_badly_scaled_problems_are_solved_and_no_claim_is_false(shape, solver, kind):
    given, expected = badly_scaled(kind, *shape)
    result = solve(*given, solver=solver)
    check_claims(result, expected)
    assert result.converged.mean() >= 0.9


@pytest.mark.parametrize(("shape", "solver"), SOLVERS, ids=str)
def test_a_tiny_weight_at_a_huge_cost_counts(shape, solver):
    cost, a, b = problems("uniform", *shape)
    a += np.random.default_rng(0).random(a.shape, np.float32)
    cost[:, :, 0], b[:, 0] = 1e12 * (1 + cost[:, :, 0]), 1e-12
    # The tiny weight takes its cheapest edge, and moves the rest of the plan by too little to matter.
    expected = reference(cost[:, :, 1:], a, b[:, 1:]) + 1e-12 * cost[:, :, 0].min(1).astype(float) / b.sum(1)
    result = solve(cost, a, b, solver=solver)
    check_claims(result._replace(gap=result.gap + 1e-7 * expected), expected)
    assert result.converged.mean() >= 0.9


@pytest.mark.parametrize("size", [2, 16])
def test_weights_that_differ_by_rounding_across_a_huge_cost_have_not_converged(size):
    cost, a, b = problems("uniform", size, size)
    cost[:, np.arange(size)[:, None] % 2 != np.arange(size) % 2] = 1e12
    a[:, 0] = np.nextafter(a[:, 0], 2)
    assert not solve(cost, a, b).converged.any()


@pytest.mark.parametrize("size", [2, 16])
def test_a_weighted_set_is_at_distance_zero_from_itself(size):
    cost, a, _ = problems("weighted", size, size)
    result = solve(cost * (1 - np.eye(size, dtype=np.float32)[::-1]), a, a[:, ::-1])
    assert result.converged.all() and not result.cost.any()


@pytest.mark.parametrize(("shape", "solver"), SOLVERS, ids=str)
def test_underflow_and_overflow_make_no_false_claim(shape, solver):
    cost, a, b = problems("uniform", *shape)
    tiny = 1e-37 * (1 + cost)
    check_claims(solve(tiny, a, b, solver=solver), reference(tiny, a, b))
    assert np.isnan(solve(cost, 3e38 * a, b, solver=solver).cost).all()


@pytest.mark.parametrize("tol", [0.1, 1e-6])
def test_the_tolerance_is_met(tol):
    given = problems("plane", 60, 37)
    check(emd(*given, tol=tol), reference(*given), tol)


def test_large_problems():
    given = tuple(array[:2] for array in problems("plane", 150, 400))
    check(emd(*given), reference(*given))


@pytest.mark.parametrize(("shape", "solver"), SOLVERS, ids=str)
def test_bad_problems_give_nan_and_leave_the_others_alone(shape, solver):
    cost, a, b = problems("uniform", *shape)
    before = np.asarray(solve(cost, a, b, solver).cost)
    cost[0, 1, 1], cost[1, 0, 1], cost[2, 1, 0] = np.nan, np.inf, -np.inf
    a[3, 0], a[4], b[5, 1], b[6, 0], b[7] = -0.5, 0, np.nan, np.inf, -1
    result = solve(cost, a, b, solver)
    assert np.isnan(result.cost[:8]).all()
    np.testing.assert_array_equal(result.converged, np.arange(COUNT) >= 8)
    np.testing.assert_array_equal(result.cost[8:], before[8:])


def test_weights_broadcast_under_vmap():
    cost, a, _ = problems("weighted", 3, 4)
    result = jax.vmap(lambda cost: emd(cost, a[0]))(cost.reshape(2, 3, 4, 3, 4))
    assert result.cost.shape == (2, 3, 4)
    expected = reference(cost, np.tile(a[0], (COUNT, 1)), np.ones((COUNT, 4)))
    check(jax.tree.map(np.ravel, result), expected)


def test_the_accelerator_layout_gives_the_same_costs(monkeypatch):
    monkeypatch.setattr(tiling, "on_cpu", lambda: False)
    given = problems("plane", 2, 13)  # No other test has this shape, so nothing compiled for a CPU is reused.
    check(emd(*given), reference(*given))


def test_no_problems():
    assert emd(np.ones((0, 3, 4))).cost.shape == (0,)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3,), {}, "H, I"),
        ((3, 0), {}, "H, I"),
        ((3, 4), {"a": np.ones(4)}, "weights"),
        ((3, 4), {"b": np.ones((2, 4))}, "weights"),
        ((3, 4), {"solver": "greedy"}, "greedy"),
    ],
)
def test_bad_arguments_are_rejected(shape, options, message):
    with pytest.raises(ValueError, match=message):
        emd(np.ones(shape), **options)


@pytest.mark.parametrize("shape", [(1, 4), (5, 7), (40, 23)], ids=str)
def test_the_plan_is_feasible_and_costs_pots_optimum(shape):
    cases = [problems(kind, *shape) for kind in ("plane", "weighted", "padded", "zero", "negative", "ties")]
    scaled = [badly_scaled(kind, *shape) for kind in ("log-normal with weights", "a few huge")]
    for (cost, a, b), expected in [*((given, reference(*given)) for given in cases), *scaled]:
        *result, plan = jax.device_get(emd_plan(cost, a, b))
        check(result, expected)
        np.testing.assert_allclose((plan * np.nan_to_num(cost)).sum((1, 2)), result[0], rtol=1e-5)
        np.testing.assert_allclose(plan.sum(2), a / a.sum(1, keepdims=True), atol=2e-6)
        np.testing.assert_allclose(plan.sum(1), b / b.sum(1, keepdims=True), atol=2e-6)
        assert (plan >= 0).all() and not plan[np.isnan(cost)].any()
        assert ((plan > 0).sum((1, 2)) < sum(shape)).all()


def test_the_plan_is_pots_and_nan_for_a_bad_problem():
    cost, a, b = problems("uniform", 5, 7)
    expected = [ot.emd([], [], one.astype(float)) for one in cost]
    cost[0, 0, 0], a[1] = np.inf, 0
    result = emd_plan(cost, a, b, tol=0.0)
    assert np.isnan(result.plan[:2]).all() and not result.converged[:2].any()
    np.testing.assert_allclose(result.plan[2:], expected[2:], atol=1e-6)
    assert emd_plan(np.ones((0, 4, 3))).plan.shape == (0, 4, 3)
