"""Learns a mixture of kernels, and the noise of each domain's labels, from the marginal likelihood."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from evjax.ops.gaussian.posterior import log_evidence, masked_mean, with_noise

_SOURCE_WORTH = 60  # For the kernel, a source counts as at most so many videos, since the target may differ from it.
_UNLABELLED_NOISE = 5.0
_RATE = 0.15


class GpSample(NamedTuple):
    """Independent videos of one domain: unlabelled ones, then labelled ones. Rows that are neither are padding."""

    distances: jax.Array  # [channels, n, n]: the exponent of each channel's kernel at width 1, such as D^2 / mean(D^2).
    targets: jax.Array  # [n, classes] of 0 and 1.
    is_labelled: jax.Array  # [n] bool.
    is_unlabelled: jax.Array  # [n] bool.


class GpHyperparameters(NamedTuple):
    weights: jax.Array  # [channels]: each one's share of the kernel.
    width: jax.Array  # The factor on every channel's exponent.
    noise: jax.Array  # The variance of a target label, beside a kernel of variance 1.
    source_noise: jax.Array  # The same for a source label.


# The median of each hyperparameter's log-normal prior but the weights', and the deviation of each one's logarithm.
_MEDIANS = (1.0, 0.1, 0.3)
_DEVIATIONS = GpHyperparameters(0.7, 0.3, 0.7, 1.5)  # type: ignore[arg-type]


def _kernel(sample: GpSample, weights: jax.Array, width: jax.Array) -> jax.Array:
    mask = sample.is_labelled | sample.is_unlabelled
    kernels = jnp.exp(-width * sample.distances)
    variances = jnp.maximum(1 - masked_mean(masked_mean(kernels.T, mask), mask), 1e-3)
    return jnp.tensordot(weights / variances, kernels, 1, precision="highest") + 1


def _evidence(sample: GpSample, covariance: jax.Array, noise: jax.Array, outputs: jax.Array) -> jax.Array:
    noises = jnp.where(sample.is_labelled, noise, _UNLABELLED_NOISE)
    noisy = with_noise(covariance, noises, sample.is_labelled | sample.is_unlabelled)
    return log_evidence(noisy, sample.targets, sample.is_labelled, outputs)


@partial(jax.jit, static_argnames="steps")
@jax.numpy_rank_promotion("allow")  # Masks and per-class values broadcast over the rows.
def learn_gp_hyperparameters(
    target: GpSample, source: GpSample | None, prior_weights: jax.Array, outputs: jax.Array | float, steps: int = 25
) -> GpHyperparameters:
    """Maximises `log p(labels | hyperparameters) + log p(hyperparameters)`, by Adam on the logarithms.

    The kernel is `1 + sum_c weights_c k_c / var_c`, with `k_c = exp(-width distances_c)` and `var_c = 1 - mean(k_c)`.
    Unlabelled videos count as noisy examples of no class, so a channel gains if an event's videos are nearer to each
    other in it than to ordinary videos. With few labels the result stays near the priors.

    Args:
        target: The target domain's videos.
        source: The source domain's, if there are any.
        prior_weights: [channels], positive: the shares before any label is seen.
        outputs: The classes that are free: one fewer than all if they exclude each other.
        steps: Of the optimiser. One that meets a kernel which is not positive definite is skipped.

    >>> y, ones = jnp.eye(2)[jnp.arange(8) % 2], jnp.ones(8, bool)
    >>> distances = jnp.stack([1 - y @ y.T, 1 - jnp.eye(8)])  # Only the first channel shows the classes.
    >>> found = learn_gp_hyperparameters(GpSample(distances, y, ones, ~ones), None, jnp.ones(2), 1)
    >>> bool(found.weights[0] > 0.6)
    True
    """
    import optax  # It takes a while to import, and only training needs it.

    priors = GpHyperparameters(jnp.asarray(prior_weights, float), *map(jnp.asarray, _MEDIANS))

    def values(logs: GpHyperparameters) -> GpHyperparameters:
        found = jax.tree.map(lambda prior, log: prior * jnp.exp(log), priors, logs)
        return found._replace(weights=found.weights / found.weights.sum())

    def loss(logs: GpHyperparameters) -> jax.Array:
        now = values(logs)
        belief = _evidence(target, _kernel(target, now.weights, now.width), now.noise, jnp.asarray(outputs))
        if source is not None:
            share = jnp.minimum(_SOURCE_WORTH / source.is_labelled.sum(), 1)
            covariance = _kernel(source, now.weights, now.width)
            belief += share * _evidence(source, covariance, now.source_noise, jnp.asarray(outputs))
        return (
            sum(jnp.sum((log / deviation) ** 2) / 2 for log, deviation in zip(logs, _DEVIATIONS, strict=True)) - belief
        )

    optimiser = optax.adam(optax.cosine_decay_schedule(_RATE, steps, 0.2), b1=0.7)

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        logs, state = carry
        gradient = jax.tree.map(lambda each: jnp.where(jnp.isfinite(each), each, 0), jax.grad(loss)(logs))
        updates, state = optimiser.update(gradient, state)
        return (optax.apply_updates(logs, updates), state), None

    start = jax.tree.map(lambda prior: jnp.zeros(prior.shape), priors)
    return values(jax.lax.scan(step, (start, optimiser.init(start)), length=steps)[0][0])
