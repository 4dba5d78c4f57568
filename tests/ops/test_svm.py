import jax
import numpy as np
import pytest
from sklearn.svm import SVC

from evjax.ops.learning import smo, svm
from evjax.ops.learning.kernels import kernel_widths
from evjax.ops.learning.svm import fit_bank_svms, fit_svm
from experiments.references import amkl as reference
from experiments.references.problems import two_domains

N = 90


def problem(seed=0):
    """Five kernels and three events. Most tests share these shapes, and so one compilation."""
    made = two_domains(N - 9, 9, 0, events=3, channels=1, seed=seed)
    return reference.bank(made.distances, N)[[0, 5, 10, 15, 17]], made.labels


def fit(kernels, y, c=1.0, max_steps=100_000, **options):
    return jax.device_get(fit_svm(kernels, y, np.broadcast_to(np.float32(c), y.shape), max_steps=max_steps, **options))


def assert_optimal(svms, kernels, y, c=1.0, offset=0.0, tol=2e-3):
    """The optimality conditions, in float64, from the coefficients and the bias alone."""
    coef = svms.coef.astype(np.float64)
    decision = coef @ kernels + svms.bias[..., None] + offset
    alpha, margin, c = coef * y, y * decision, np.float32(c)
    assert svms.converged.all()
    assert ((alpha >= 0) & (alpha <= c) & ((y != 0) | (coef == 0))).all()
    assert (abs(coef.sum(-1)) <= 1e-5 * abs(coef).sum(-1)).all()
    assert (margin[(alpha < c) & (y != 0)] >= 1 - tol).all()
    assert (margin[alpha > 0] <= 1 + tol).all()
    np.testing.assert_allclose(svms.decision, decision, atol=tol)


@pytest.mark.parametrize(("seed", "c"), list(enumerate([0.01, 1.0, 1.0, 10.0, 100.0])))
def test_reaches_the_optimum_and_bias_of_libsvm(seed, c):
    kernels, y = problem(seed)
    svms = fit(kernels, y, c)
    assert_optimal(svms, kernels, y, c)
    expected = [[reference.libsvm(kernel, labels, c, tol=1e-6) for labels in y] for kernel in kernels]
    np.testing.assert_allclose(svms.objective, [[one.objective for one in row] for row in expected], rtol=1e-4)
    np.testing.assert_allclose(svms.bias, [[one.bias for one in row] for row in expected], atol=5e-3)


def test_zero_labels_and_sample_costs_match_libsvm_on_the_rest():
    kernels, y = problem()
    rng = np.random.default_rng(0)
    kept, c = rng.random(y.shape) < 0.7, rng.uniform(0.1, 5, y.shape)
    svms = fit(kernels, y * kept, c)
    assert_optimal(svms, kernels, y * kept, c)
    for event, keep in enumerate(kept):
        columns = kernels[1][:, keep]
        svc = SVC(kernel="precomputed").fit(columns[keep], y[event, keep], sample_weight=c[event, keep])
        np.testing.assert_allclose(svms.decision[1, event], svc.decision_function(columns), atol=5e-3)


def test_offset_and_warm_start():
    kernels, y = problem()
    rng = np.random.default_rng(0)
    offset = rng.normal(size=y.shape)
    infeasible = rng.normal(1, 2, size=(5, *y.shape))
    first = fit(kernels, y, offset=offset, start=infeasible)
    assert_optimal(first, kernels, y, offset=offset)
    linear = (first.coef * (y - offset)).sum(-1)
    np.testing.assert_allclose(first.objective, linear - ((first.coef @ kernels) * first.coef).sum(-1) / 2, rtol=1e-4)
    assert fit(kernels, y, offset=offset, start=first.coef).steps.sum() < first.steps.sum() / 20


def test_an_indefinite_kernel_ends_at_a_stationary_point():
    kernels, y = problem()
    noise = np.random.default_rng(0).normal(size=kernels.shape)
    kernels = kernels + noise + noise.mT
    kernels[0] = -np.eye(N)
    assert_optimal(fit(kernels, y), kernels, y)


def test_duplicates_with_opposite_labels_go_to_their_bounds():
    kernels, y = problem()
    twice = np.arange(N) // 2
    kernels, y = kernels[:, twice[:, None], twice], y[:, twice] * (-1) ** np.arange(N)
    svms = fit(kernels, y)
    assert_optimal(svms, kernels, y)
    np.testing.assert_allclose(svms.objective, N, rtol=1e-4)


def test_a_cost_beyond_float32_is_not_called_solved():
    _, y = problem()
    assert not fit(np.ones((5, N, N)), y, 1e9).converged.any()


def test_three_positives_against_a_thousand():
    kernels = reference.bank(two_domains(1000, 3, 0, events=2, channels=1).distances, 1003)[[12, 13]]
    y = np.where(np.arange(1003) < 3, 1, -1)[None]
    svms = fit(kernels, y)
    assert_optimal(svms, kernels, y)
    np.testing.assert_allclose(svms.objective[:, 0], [reference.libsvm(k, y[0]).objective for k in kernels], rtol=1e-3)


def test_one_class_or_none_gives_a_constant():
    kernels, _ = problem()
    y = np.repeat([[1], [-1], [0]], N, axis=1)
    svms = fit(kernels, y)
    assert svms.converged.all()
    assert (svms.decision == y).all()


def test_nan_spoils_only_its_own_problems():
    kernels, y = problem()
    kernels[1, 40, 41] = np.nan
    c = np.ones(y.shape)
    c[2, 7] = np.nan
    svms = fit(kernels, y, c)
    spoilt = (np.arange(5) == 1)[:, None] | (np.arange(3) == 2)
    assert (svms.converged == ~spoilt).all()
    for field in (svms.coef[..., 0], svms.bias, svms.decision[..., 0], svms.objective, svms.violation):
        assert (np.isnan(field) == spoilt).all()


def test_says_when_it_ran_out_of_steps():
    svms = fit(*problem(), max_steps=5)
    assert (svms.steps == 5).all()
    assert (svms.violation > 1e-3).all()
    assert not svms.converged.any()


def test_vmap_over_costs():
    kernels, y = problem()
    costs = np.array([0.1, 10.0])
    swept = jax.device_get(jax.vmap(lambda c: fit_svm(kernels, y, c))(costs))
    assert_optimal(swept, kernels, y, costs[:, None, None, None])


@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_bank_is_solved_however_it_is_cut(on_cpu, monkeypatch):
    for module in (smo, svm):
        monkeypatch.setattr(module, "on_cpu", lambda: on_cpu)
    n = 40 + on_cpu  # A shape of its own, so that nothing compiled the other way is used.
    made = two_domains(n - 6, 6, 0, events=2, channels=2)
    svms = jax.device_get(fit_bank_svms(made.distances, kernel_widths(made.distances), made.labels, 10.0))
    assert_optimal(svms, reference.bank(made.distances, n), made.labels, 10.0)


@pytest.mark.parametrize(
    "shapes", [[(4, 4), (1, 4)], [(1, 4, 5), (1, 4)], [(1, 4, 4), (4,)], [(1, 4, 4), (1, 4), (3,)]]
)
def test_wrong_shapes(shapes):
    with pytest.raises(ValueError, match=r"must be|broadcast"):
        fit_svm(*map(np.ones, shapes))


@pytest.mark.parametrize("wrong", [{"offset": np.zeros((1, 3))}, {"domain": np.ones(2)}])
def test_a_banks_offset_and_domain_must_fit_it(wrong):
    with pytest.raises(ValueError, match="must be"):
        fit_bank_svms(np.ones((1, 3, 3)), np.ones((1, 5)), np.ones((1, 3)), **wrong)
