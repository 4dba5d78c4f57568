import jax
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from evjax import ops


@pytest.mark.parametrize("seed", range(3))
def test_fits_and_held_out_groups_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    kernel, y, groups = rbf_kernel(rng.normal(size=(40, 3))), rng.normal(size=(40, 2)), rng.integers(7, size=40)
    ridge, noisy = KernelRidge(alpha=0.1, kernel="precomputed"), (kernel + 0.1 * np.eye(40)).astype("f4")
    np.testing.assert_allclose(ops.fit_ridge(noisy, y), ridge.fit(kernel, y).dual_coef_, atol=1e-3)
    held_out = ops.held_out_ridge(noisy, y, groups)
    for out in (groups == group for group in set(groups)):
        expected = ridge.fit(kernel[~out][:, ~out], y[~out]).predict(kernel[out][:, ~out])
        np.testing.assert_allclose(held_out[out], expected, atol=1e-3)


def test_an_indefinite_kernel_gives_nan_for_that_problem_alone():
    coef = jax.vmap(ops.fit_ridge, (0, None))(np.array([np.eye(2), [[1, 2], [2, 1]]]), np.ones((2, 1)))
    assert np.isnan(coef).any((1, 2)).tolist() == [False, True]


def test_infinity_on_the_diagonal_gives_nan():
    assert np.isnan(ops.fit_ridge(np.diag([np.inf, 1.0]), np.ones((2, 1)))).all()
