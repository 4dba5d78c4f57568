"""Gaussian process regression on padded rows: its posterior, its held-out predictions and its marginal likelihood."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from evjax.ops.learning.ridge import fit_ridge


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")


def with_noise(covariance: jax.Array, noise: jax.Array | float, mask: jax.Array) -> jax.Array:
    """Adds each row's noise, and makes the rows outside `mask` independent of the rest."""
    return jnp.where(mask[:, None] & mask, covariance, 0) + jnp.diag(jnp.where(mask, noise, 1))


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean along the first axis, weighted by `mask`; 0 if that is empty."""
    weights, values = mask.astype(float), values.astype(float)
    return jnp.tensordot(weights, values, 1, precision="highest") / jnp.maximum(weights.sum(), 1e-12)


def class_means(values: jax.Array, masks: jax.Array) -> jax.Array:
    """The mean of each column of `values` [n, classes] where that column of `masks` is set."""
    return jax.vmap(masked_mean, 1)(values, masks)


def masked_median(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.nan_to_num(jnp.nanmedian(jnp.where(mask, values, jnp.nan), axis=0))


def masked_std(values: jax.Array, mask: jax.Array) -> jax.Array:
    return jnp.sqrt(masked_mean((values - masked_mean(values, mask)) ** 2, mask) + 1e-12)


class Regression(NamedTuple):
    """A factored covariance, which serves any number of targets."""

    precision: jax.Array  # [n, n]: the inverse of the noisy covariance, and 0 for padding.
    group_covariance: jax.Array  # [n, n]: that of each group's rows, given all other groups.
    noises: jax.Array  # [n]

    @classmethod
    def of(cls, covariance: jax.Array, noises: jax.Array, groups: jax.Array, mask: jax.Array) -> "Regression":
        identity = jnp.eye(len(mask))
        precision = fit_ridge(with_noise(covariance, noises, mask), identity)
        within = fit_ridge(jnp.where(groups[:, None] == groups, precision, 0), identity)
        return cls(jnp.where(mask[:, None] & mask, precision, 0), within, noises)

    def coef(self, residuals: jax.Array) -> jax.Array:
        return product(self.precision, residuals)

    def held_out_error(self, coef: jax.Array) -> jax.Array:
        """Each row's target, less what the other groups predict for it."""
        return product(self.group_covariance, coef)


def log_evidence(
    noisy_covariance: jax.Array, residuals: jax.Array, counted: jax.Array, outputs: jax.Array
) -> jax.Array:
    """The log-likelihood of the `counted` rows given the rows before them, at the amplitude that suits them best.

    Args:
        noisy_covariance: [n, n].
        residuals: [n, columns], which are independent and share the covariance.
        counted: [n] bool.
        outputs: How many of the columns are free; one fewer than all if they sum to a constant.
    """
    factor = jnp.linalg.cholesky(noisy_covariance, symmetrize_input=False)
    misfit = jnp.sum(solve_triangular(factor, residuals, lower=True) ** 2, where=counted[:, None])
    return -outputs * (counted.sum() / 2 * jnp.log(misfit + 1e-6) + jnp.sum(jnp.log(factor.diagonal()), where=counted))
