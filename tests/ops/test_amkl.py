from functools import partial

import jax
import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from evjax.ops.learning.amkl import fit_amkl, prelearn
from evjax.ops.learning.amkl_exact import fit_amkl_exact
from evjax.ops.learning.kernels import domain_mismatch, kernel_bank, kernel_widths
from experiments.references import amkl as reference
from experiments.references import conic
from experiments.references.problems import two_domains

N = 69
both_solvers = pytest.mark.parametrize("solve", [fit_amkl, fit_amkl_exact])


def inputs(seed, source=60):
    problem = two_domains(source, N - source, 0, events=3, channels=2, seed=seed)
    distances, y, gamma = problem.distances, problem.labels, kernel_widths(problem.distances)
    mismatch = domain_mismatch(distances, gamma, ~problem.is_target, problem.is_target)
    return distances, gamma, y, np.array(mismatch), np.array(prelearn(distances, gamma, y).outputs)


@pytest.mark.parametrize(
    ("seed", "source", "theta", "moves"),
    [(0, 60, 1e-5, False), (1, 40, 1e-3, True), (2, 40, 1e-2, True), (1, 0, 1e-4, True)],
)
def test_takes_the_steps_of_the_float64_reference(seed, source, theta, moves):
    distances, gamma, y, mismatch, priors = inputs(seed, source)
    fit = jax.device_get(fit_amkl(distances, gamma, y, mismatch, priors, theta=theta))
    assert fit.converged.all()
    assert fit.svm_converged.all()
    assert fit.steps.any() == moves
    for event, expected in enumerate(reference.amkl(distances, y, np.arange(N) < source, theta)):
        history = np.pad(expected.objective, (0, 16 - len(expected.objective)), "edge")
        np.testing.assert_allclose(fit.objective[event], history, rtol=1e-3)
        np.testing.assert_allclose(fit.kernel_weights[event], expected.kernel_weights, atol=1e-3)
        np.testing.assert_allclose(fit.prior_weights[event], expected.prior_weights, atol=2e-3)


@pytest.mark.parametrize(
    ("seed", "source", "theta"),
    [(0, 60, 1e-5), (1, 40, 1e-8), (2, 40, 1e-3), (3, 60, 1e-2), (4, 30, 1.0), (5, 0, 1e-5)],
)
def test_the_exact_solver_reaches_the_conic_optimum(seed, source, theta):
    distances, gamma, y, mismatch, priors = inputs(seed, source)
    fit = jax.device_get(fit_amkl_exact(distances, gamma, y, mismatch, priors, theta=theta))
    assert fit.converged.all()
    assert fit.svm_converged.all()
    assert (np.diff(fit.objective) <= 0).all()
    assert (fit.kernel_weights >= 0).all()
    np.testing.assert_allclose(fit.kernel_weights.sum(1), 1, atol=1e-5)

    bank, weights, f = reference.bank(distances, N), fit.kernel_weights[0], priors[0].astype(float)
    least = conic.amkl_minimum(bank, y[0], mismatch.astype(float), f, theta)
    svm = reference.libsvm(np.tensordot(weights, bank, 1) + f @ f.T / 20, y[0], tol=1e-6)
    np.testing.assert_allclose([fit.value[0], (weights @ mismatch) ** 2 / 2 + theta * svm.objective], least, rtol=1e-3)
    assert fit.objective[0, 0] > 1.01 * least


def test_the_exact_solver_vouches_for_no_more_than_it_reached():
    solve = partial(fit_amkl_exact, *inputs(2, source=40), theta=1e-2, max_steps=2)
    fit = jax.device_get(jax.vmap(solve)(tol=np.array([1.0, 1e-3])))
    assert fit.converged.tolist() == [[True] * 3, [False] * 3]
    assert (fit.steps[1] == 2).all()


@both_solvers
def test_ends_on_indefinite_kernels(solve):
    distances, gamma, y, mismatch, priors = inputs(0)
    noise = np.random.default_rng(0).uniform(0.1, 1, distances.shape).astype(np.float32)
    distances = distances * (noise + noise.mT)
    assert np.linalg.eigvalsh(reference.bank(distances, N)).min() < -0.5
    fit = jax.device_get(solve(distances, gamma, y, mismatch, priors, theta=1e-2))
    assert np.isfinite(fit.coef).all()
    assert (fit.value <= fit.objective[:, 0]).all()


@both_solvers
@pytest.mark.parametrize("where", [0, 3, 4])
def test_nan_is_reported(where, solve):
    arguments = list(inputs(0))
    arguments[where][..., -1] = np.nan
    fit = jax.device_get(solve(*arguments, theta=1e-5))
    assert not fit.converged.any()
    assert np.isnan(fit.kernel_weights).all()


def test_vmap_with_no_priors_and_too_few_steps():
    distances, gamma, y, mismatch, priors = inputs(0, source=40)
    solve = jax.vmap(partial(fit_amkl, distances, gamma, y, mismatch, priors[..., :0], theta=0.01, max_steps=1))
    fit = jax.device_get(solve(tol=np.array([1.0, 1e-12])))
    assert (fit.steps == 1).all()
    assert fit.converged.tolist() == [[True] * 3, [False] * 3]
    kernel = np.tensordot(fit.kernel_weights[0, 0], reference.bank(distances, N), 1)
    expected = (fit.kernel_weights[0, 0] @ mismatch) ** 2 / 2 + 0.01 * reference.libsvm(kernel, y[0]).objective
    np.testing.assert_allclose(fit.objective[0, 0, -1], expected, rtol=1e-4)


@both_solvers
def test_wrong_shapes(solve):
    distances, gamma, y, mismatch, priors = inputs(0)
    with pytest.raises(ValueError, match="must be"):
        solve(distances, gamma, y, mismatch[1:], priors)


def test_a_fit_scores_new_videos_as_the_reference_does():
    problem = two_domains(40, N - 40, 12, events=3, channels=2, seed=1)
    distances, y, is_source = problem.distances, problem.labels, np.arange(N + 12) < 40
    training, new = distances[:, :N, :N], distances[:, N:, :N]
    gamma = kernel_widths(training)
    prelearned = prelearn(training, gamma, y)
    mismatch = domain_mismatch(distances, gamma, is_source, ~is_source)
    fit = fit_amkl(training, gamma, y, mismatch, prelearned.outputs, theta=1e-3)
    expected = np.transpose([event.scores[N:] for event in reference.amkl(distances, y, is_source, 1e-3)])
    for bank in [(new, gamma), (kernel_bank(new, gamma),)]:
        np.testing.assert_allclose(fit.scores(*bank, priors=prelearned.scores(*bank)), expected, atol=1e-2)
    with pytest.raises(ValueError, match="priors must be"):
        fit.scores(new, gamma)
    with pytest.raises(ValueError, match="40 kernels"):
        fit.scores(new)


@both_solvers
def test_precomputed_kernels(solve):
    rng, n, theta = np.random.default_rng(0), 30, 1e-2
    labels, is_source = np.tile([1, -1], 20), np.arange(40) < 20
    x = rng.normal(size=(40, 4)) + 0.5 * labels[:, None] + is_source[:, None]
    bank = np.float32([pairwise_kernels(x, metric=name) for name in ("rbf", "laplacian", "cosine", "linear")])
    training, everyone, y = bank[:, :n, :n], bank[:, :, :n], labels[:n]

    mismatch = domain_mismatch(bank, None, is_source, ~is_source)
    h = reference.mismatch(bank, is_source)
    np.testing.assert_allclose(mismatch, h, rtol=1e-4)
    prelearned = prelearn(training, None, y[None], channels=2)
    f = reference.bank_decisions(training, everyone, y).reshape(2, 2, -1).mean(1).T
    np.testing.assert_allclose(prelearned.scores(everyone)[0], f, atol=1e-2)

    fit = solve(training, None, y[None], mismatch, prelearned.outputs, theta=theta)
    assert fit.converged.all()
    if solve is fit_amkl_exact:
        least = conic.amkl_minimum(training.astype(float), y, h, f[:n], theta)
    else:
        least = reference._one_event(training, everyone, y, h, f, theta).objective[-1]
    np.testing.assert_allclose(fit.value[0], least, rtol=2e-3)
    kernel = np.tensordot(fit.kernel_weights[0], everyone, 1) + f @ f[:n].T / 20
    svm = reference.libsvm(kernel[:n], y)
    scores = fit.scores(everyone, priors=prelearned.scores(everyone))
    np.testing.assert_allclose(scores[:, 0], kernel @ svm.coef + svm.bias, atol=1e-2)

    training[0, -1, 0] = np.inf
    assert not solve(training, None, y[None], mismatch, prelearned.outputs, theta=theta).converged.any()
    assert np.isnan(fit.scores(everyone, priors=f[None])[n - 1, 0])
    with pytest.raises(ValueError, match="divide"):
        prelearn(training, None, y[None], channels=3)
