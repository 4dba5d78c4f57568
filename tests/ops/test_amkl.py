from functools import partial

import jax
import numpy as np
import pytest

from evjax.ops.amkl import fit_amkl, prelearn
from evjax.ops.kernels import domain_mismatch, kernel_widths
from experiments.references import amkl as reference
from experiments.references.problems import two_domains

N = 69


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


@pytest.mark.parametrize("where", [0, 3, 4])
def test_nan_is_reported(where):
    arguments = list(inputs(0))
    arguments[where][..., -1] = np.nan
    fit = jax.device_get(fit_amkl(*arguments, theta=1e-5))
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


def test_wrong_shapes():
    distances, gamma, y, mismatch, priors = inputs(0)
    with pytest.raises(ValueError, match="must be"):
        fit_amkl(distances, gamma, y, mismatch[1:], priors)
