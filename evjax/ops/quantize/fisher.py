"""Fisher vectors (Perronnin, Sanchez and Mensink 2010), with the projection and the mixture that they need."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

_dot = partial(jnp.matmul, precision="highest")


class Projection(NamedTuple):
    mean: jax.Array  # [d]
    axes: jax.Array  # [d, dim], orthonormal, by falling variance.


class Mixture(NamedTuple):
    weights: jax.Array  # [gaussians]
    means: jax.Array  # [gaussians, dim]
    variances: jax.Array  # [gaussians, dim]


class MixtureFit(NamedTuple):
    mixture: Mixture
    log_likelihood: jax.Array  # Mean over rows, before the last update.
    steps: jax.Array
    converged: jax.Array


def _mean(rows: jax.Array) -> jax.Array:
    """As a product, which compiles in a fraction of the time that a long reduction takes."""
    return _dot(jnp.ones(len(rows), rows.dtype), rows) / len(rows)


@partial(jax.jit, static_argnames="dim")
def fit_projection(x: ArrayLike, *, dim: int) -> Projection:
    """Principal components: `(x - mean) @ axes` keeps as much variance as `dim` directions can.

    Shapes: [n, d] -> `.mean` [d], `.axes` [d, min(dim, d)].

    >>> abs(fit_projection(jnp.array([[0.0, 1.0], [0.0, 5.0]]), dim=1).axes).tolist()
    [[0.0], [1.0]]
    """
    x = jnp.asarray(x, float)
    mean = _mean(x)
    centred = x - mean[None]
    _, axes = jnp.linalg.eigh(_dot(centred.T, centred))
    return Projection(mean, axes[:, ::-1][:, :dim])


def _powers(x: jax.Array) -> jax.Array:
    return jnp.concatenate([jnp.ones_like(x[:, :1]), x, x**2], axis=1)


def _split_powers(sums: jax.Array) -> list[jax.Array]:
    return jnp.split(sums, [1, 1 + sums.shape[-1] // 2], axis=-1)


def _posteriors(powers: jax.Array, mixture: Mixture) -> tuple[jax.Array, jax.Array]:
    """Each row's share in each Gaussian, and its log-likelihood. A log-density is linear in (1, x, x^2)."""
    weights, means, variances = mixture
    constant = jnp.log(weights) - 0.5 * jnp.sum(means**2 / variances + jnp.log(2 * jnp.pi * variances), axis=1)
    joint = _dot(powers, jnp.concatenate([constant[:, None], means / variances, -0.5 / variances], axis=1).T)
    peak = joint.max(1, keepdims=True)
    densities = jnp.exp(joint - peak)
    total = densities.sum(1, keepdims=True)
    return densities * (1 / total), (peak + jnp.log(total))[:, 0]


@jax.jit
def fit_mixture(x: ArrayLike, means: ArrayLike, *, tol: float = 1e-3, max_steps: int = 100) -> MixtureFit:
    """Gaussians with diagonal covariance, by expectation-maximisation from the given means.

    Raises `mean_i log sum_k w_k N(x_i; mean_k, variance_k)` until a step gains less than `tol` for each dimension.
    Variances are kept above a thousandth of the data's.

    Shapes: [n, dim], [gaussians, dim] -> `.mixture`.

    >>> x = jnp.array([[0.0], [1.0], [10.0], [12.0]])
    >>> fit_mixture(x, x[1:3]).mixture.means.round(2).tolist()
    [[0.5], [11.0]]
    """
    x, means = jnp.asarray(x, float), jnp.asarray(means, float)
    centre = _mean(x)[None]  # Second moments cancel unless they are taken near the data.
    powers = _powers(x - centre)
    variance = _mean((x - centre) ** 2)[None]
    floor = 1e-3 * jnp.maximum(variance, 1e-3 * variance.mean()) + 1e-12

    def step(old: MixtureFit) -> MixtureFit:
        shares, log_likelihoods = _posteriors(powers, old.mixture)
        count, first, second = _split_powers(_dot(shares.T, powers))
        count += 1e-6
        mixture = Mixture(
            count[:, 0] / count.sum(), first / count, jnp.maximum(second / count - (first / count) ** 2, floor)
        )
        gain = log_likelihoods.mean() - old.log_likelihood
        return MixtureFit(mixture, log_likelihoods.mean(), old.steps + 1, gain <= tol * x.shape[1])

    # Narrow Gaussians make the first step nearly a hard assignment, which separates them at once.
    narrow = jnp.broadcast_to(jnp.maximum(0.1 * variance.mean(), floor), means.shape)
    mixture = Mixture(jnp.full(len(means), 1 / len(means), x.dtype), means - centre, narrow)
    start = MixtureFit(mixture, jnp.array(-jnp.inf, x.dtype), jnp.array(0), jnp.array(False))
    fit = jax.lax.while_loop(lambda state: ~state.converged & (state.steps < max_steps), step, start)
    return fit._replace(mixture=fit.mixture._replace(means=fit.mixture.means + centre))


@partial(jax.jit, static_argnames="volumes")
def fisher_statistics(x: ArrayLike, mixture: Mixture, volume: ArrayLike, *, volumes: int) -> jax.Array:
    """The sums `S[r, k] = sum_i posterior_ik (1, x_i, x_i^2)` over the rows in each volume r.

    They add up over chunks of a video, and over volumes. Rows with a negative volume are padding.

    Shapes: [n, dim], a mixture, [n] int -> [volumes, gaussians, 1 + 2 dim].

    >>> one = Mixture(jnp.ones(1), jnp.zeros((1, 1)), jnp.ones((1, 1)))
    >>> fisher_statistics(jnp.array([[1.0], [3.0]]), one, jnp.array([0, 0]), volumes=1).tolist()
    [[[2.0, 4.0, 10.0]]]
    """
    powers = _powers(jnp.asarray(x, float))
    shares, _ = _posteriors(powers, mixture)
    shares = jax.nn.one_hot(volume, volumes)[:, :, None] * shares[:, None, :]
    return jnp.einsum("nrk,nd->rkd", shares, powers, precision="highest")


@jax.jit
def fisher_vectors(statistics: ArrayLike, mixture: Mixture) -> jax.Array:
    """Improved Fisher vectors: signed square roots of the gradients below, scaled to length 1 (0 when empty).

    With `z = (x - mean_k) / sigma_k`, they are `sum_i posterior_ik z / sqrt(w_k)` for the means and
    `sum_i posterior_ik (z^2 - 1) / sqrt(2 w_k)` for the deviations.

    Shapes: [..., gaussians, 1 + 2 dim] -> [..., 2 gaussians dim].

    >>> one = Mixture(jnp.ones(1), jnp.zeros((1, 1)), jnp.ones((1, 1)))
    >>> fisher_vectors(jnp.array([[1.0, -1.0, 1.0]]), one).tolist()
    [-1.0, 0.0]
    """
    weights, means, variances = mixture

    @partial(jnp.vectorize, signature="(k,p)->(f)")
    def vector(sums: jax.Array) -> jax.Array:
        count, first, second = _split_powers(sums)
        by_mean = (first - count * means) / jnp.sqrt(variances)
        by_deviation = ((second - 2 * first * means + count * means**2) / variances - count) / jnp.sqrt(2.0)
        gradient = (jnp.stack([by_mean, by_deviation]) / jnp.sqrt(weights)[None, :, None]).ravel()
        return jnp.sign(gradient) * jnp.sqrt(jnp.abs(gradient) / jnp.maximum(jnp.abs(gradient).sum(), 1e-30))

    return vector(jnp.asarray(statistics, float))
