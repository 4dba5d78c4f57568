import jax
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from evjax import ops


def sample(seed, rows=900):
    rng = np.random.default_rng(seed)
    cluster = np.arange(rows) % 3
    return (
        50 + 6 * rng.normal(size=(3, 4))[cluster] + rng.uniform(0.5, 2, (3, 4))[cluster] * rng.normal(size=(rows, 4))
    ).astype("f4")


def test_projection_has_scikit_learns_axes():
    x = sample(0)
    axes = np.asarray(ops.fit_projection(x, dim=2).axes)
    np.testing.assert_allclose(abs(PCA(2).fit(x.astype("f8")).components_ @ axes), np.eye(2), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_mixture_reaches_scikit_learns_likelihood(seed):
    x = sample(seed)
    fit = ops.fit_mixture(x, x[:3], tol=1e-6)
    reference = GaussianMixture(3, covariance_type="diag", means_init=x[:3], tol=1e-6, random_state=0).fit(
        x.astype("f8")
    )
    assert fit.converged
    assert float(fit.log_likelihood) == pytest.approx(reference.score(x), abs=2e-3)
    np.testing.assert_allclose(fit.mixture.means, reference.means_, atol=0.02)


def test_mixture_of_identical_rows_is_finite():
    x = np.ones((50, 3), "f4")
    assert all(np.isfinite(array).all() for array in ops.fit_mixture(x, x[:4]).mixture)


def test_fisher_vector_is_the_normalised_gradient_of_the_likelihood():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(60, 2)), np.array([0.2, 0.3, 0.5])
    parameters = np.stack([rng.normal(size=(3, 2)), rng.uniform(0.7, 1.5, (3, 2))])

    def likelihood(means, deviations):
        return logsumexp(np.log(weights) + norm.logpdf(x[:, None], means, deviations).sum(-1), axis=1).sum()

    steps = 1e-5 * np.eye(parameters.size).reshape(-1, *parameters.shape)
    gradient = np.array([likelihood(*parameters + step) - likelihood(*parameters - step) for step in steps]) / 2e-5
    whitened = gradient.reshape(2, 3, 2) * parameters[1] / np.sqrt([[[1]], [[2]]] * weights[:, None])
    expected = np.sign(whitened) * np.sqrt(abs(whitened) / abs(whitened).sum())

    mixture = ops.Mixture(*(array.astype("f4") for array in (weights, parameters[0], parameters[1] ** 2)))
    statistics = ops.fisher_statistics(x, mixture, np.arange(60) % 2, volumes=2)
    np.testing.assert_allclose(ops.fisher_vectors(statistics.sum(0), mixture), expected.ravel(), atol=1e-4)


def test_padding_and_empty_volumes_give_zeros_under_vmap():
    x = np.stack([sample(0, 30), sample(1, 30)]) - 50
    mixtures = jax.vmap(lambda x: ops.fit_mixture(x, x[:3]).mixture)(x)
    volume = np.arange(30) % 2 - 1
    vectors = jax.vmap(lambda x, m: ops.fisher_vectors(ops.fisher_statistics(x, m, volume, volumes=2), m))(x, mixtures)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-1), [[1, 0], [1, 0]], atol=1e-5)
