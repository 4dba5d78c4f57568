"""Shares a kernel among features by how far each sets pairs of one event apart from other pairs."""

import jax
import jax.numpy as jnp

_USUAL, _USUAL_PAIRS = 0.7, 2.0  # The separation that is expected beforehand, and how many pairs that counts as.
_LEAST_SEPARATION, _LEAST_STD = 0.03, 0.02


@jax.jit
@jax.numpy_rank_promotion("allow")  # Masks broadcast over the kernels.
def align_kernels(
    kernels: jax.Array, targets: jax.Array, groups: jax.Array, is_labelled: jax.Array, is_unlabelled: jax.Array
) -> jax.Array:
    """The shares [kernels] that best tell pairs of one event from other pairs: Fisher's discriminant, on pairs.

    A centred kernel's separation is its mean over pairs of one event, less that over the other pairs, in standard
    deviations of the latter. Its share is its separation over that deviation. The unlabelled videos show how alike
    unrelated videos can be, so three labels are enough to turn down a kernel that sees only the scene. The marginal
    likelihood takes such a kernel for harmless noise.

    Args:
        kernels: [kernels, n, n], each with a variance near 1.
        targets: [n, events] of 0 and 1.
        groups: [n] int. Pairs within a group are left out.
        is_labelled, is_unlabelled: [n] bool. Rows that are neither are padding.

    >>> y, ones = jnp.eye(3)[jnp.arange(12) % 3], jnp.ones(12, bool)
    >>> scenes = jnp.eye(4)[jnp.arange(12) // 3]
    >>> bool(align_kernels(jnp.stack([y @ y.T, scenes @ scenes.T]), y, jnp.arange(12), ones, ~ones)[0] > 0.99)
    True
    """
    mask = is_labelled | is_unlabelled

    def mean(values: jax.Array, where: jax.Array, axis: int | tuple[int, int] = (1, 2)) -> jax.Array:
        return jnp.sum(values * where, axis, keepdims=True) / jnp.sum(where[None], axis, keepdims=True).clip(1)

    centred = kernels - mean(kernels, mask[:, None], 1)
    centred -= mean(centred, mask[None], 2)
    shown = (targets > 0.5) & is_labelled[:, None]
    counted, is_same = is_labelled[:, None] & mask & (groups[:, None] != groups), (shown[:, None] & shown).any(2)
    same, other = counted & is_same, counted & ~is_same
    centred -= mean(centred, other)
    std, pairs = jnp.sqrt(mean(centred**2, other)).clip(_LEAST_STD), same.sum() / 2
    separation = (pairs * mean(centred, same) / std + _USUAL_PAIRS * _USUAL) / (pairs + _USUAL_PAIRS)
    shares = (separation.clip(_LEAST_SEPARATION) / std).ravel()
    return shares / shares.sum()
