"""What a source domain says about the target: a prior for the target's Gaussian process."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from evjax.ops.gaussian.posterior import log_evidence, product, with_noise
from evjax.ops.learning.ridge import fit_ridge

_TRANSFERS = (0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95)
# The source is trusted beforehand when its scores vary among target videos at least this much as among its own.
_FAMILIAR, _CAUTION = 0.7, 20.0


class SourcePosterior(NamedTuple):
    """With A the source's noisy covariance, K the kernel from its videos to the target's, and y its targets."""

    coef: jax.Array  # [source, classes]: A^-1 y.
    projection: jax.Array  # [source, target]: A^-1 K.
    mean: jax.Array  # [target, classes]: K' A^-1 y.
    explained: jax.Array  # [target, target]: K' A^-1 K.


@jax.jit
def condition_on_source(noisy_covariance: jax.Array, cross: jax.Array, targets: jax.Array) -> SourcePosterior:
    """The source's posterior at the target's videos.

    If the two domains' functions have the correlation r, the target's then has the prior mean `r mean`, and the prior
    covariance `kernel - r^2 explained`. With coefficients b on the target's videos, those on the source's are
    `r coef - r^2 projection b`.

    Shapes: [source, source], [source, target], [source, classes].

    >>> condition_on_source(2 * jnp.eye(1), jnp.ones((1, 1)), jnp.ones((1, 1))).mean.round(3).tolist()
    [[0.5]]
    """
    solved = fit_ridge(noisy_covariance, jnp.hstack([targets, cross]))
    coef, projection = jnp.split(solved, [targets.shape[1]], axis=1)
    return SourcePosterior(coef, projection, product(cross.T, coef), product(cross.T, projection))


@jax.jit
@jax.numpy_rank_promotion("allow")  # Masks and per-class values broadcast over the rows.
def estimate_transfer(
    kernel: jax.Array,
    explained: jax.Array,
    mean: jax.Array,
    targets: jax.Array,
    mask: jax.Array,
    noise: jax.Array | float,
    outputs: jax.Array | float,
    familiarity: jax.Array | float,
) -> jax.Array:
    """The correlation r between the source's function and the target's: its posterior mean, given the target's labels.

    Args:
        kernel: [n, n], among labelled target videos.
        explained, mean: [n, n] and [n, classes], from `condition_on_source`.
        targets: [n, classes], centred.
        mask: [n] bool; False for padding.
        noise: The variance of a label.
        outputs: As for `learn_gp_hyperparameters`.
        familiarity: The spread of `mean` among the target's videos, over that of the source's own held-out scores.
            It sets the prior: a source that barely tells the target's videos apart has little to say of them.

    >>> y = jnp.array([[1.0], [-1], [1], [-1]])
    >>> kernel, mask = jnp.eye(4), jnp.ones(4, bool)
    >>> agrees, opposes = (estimate_transfer(kernel, kernel / 2, m, y, mask, 0.1, 1, 0.7) for m in (y, -y))
    >>> bool(agrees > 0.8 > 0.3 > opposes)
    True
    """

    def evidence(transfer: jax.Array) -> jax.Array:
        noisy = with_noise(kernel - transfer**2 * explained + 1, noise, mask)
        return log_evidence(noisy, targets - transfer * mean, mask, jnp.asarray(outputs))

    transfers = jnp.array(_TRANSFERS)
    belief = jax.lax.map(evidence, transfers) + _CAUTION * (jnp.minimum(familiarity, 1) - _FAMILIAR) * transfers
    return jnp.sum(jax.nn.softmax(jnp.nan_to_num(belief, nan=-jnp.inf)) * transfers)
