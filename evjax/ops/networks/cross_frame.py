"""X-CLIP's video transformer (Ni et al. 2022), in which the frames of a snippet exchange messages at every layer."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from evjax.ops.networks.transformer import (
    Affine,
    Layer,
    Patches,
    Style,
    apply_layer,
    attend,
    dense,
    layer_norm,
    patch_tokens,
)


class Messages(NamedTuple):
    """How each frame's class token becomes a message that has heard from the other frames."""

    project: Affine
    norm: Affine
    qkv: Affine
    mix: Affine


class TemporalHead(NamedTuple):
    """Pools the frames' class tokens, in order, into one embedding."""

    norm: Affine
    project: Affine
    positions: jax.Array  # [steps, outputs]
    layers: Sequence[Layer]


class VideoEncoder(NamedTuple):
    patches: Patches
    norm: Affine  # Before the first layer.
    layers: Sequence[tuple[Messages, Layer]]
    head: TemporalHead


@partial(jax.jit, static_argnames="style")
def _frame_tokens(frames: ArrayLike, patches: Patches, norm: Affine, style: Style) -> jax.Array:
    return jax.vmap(lambda frame: layer_norm(patch_tokens(frame, patches), norm, style))(frames)


@partial(jax.jit, static_argnames=("style", "token"))
def _apply_cross_frame(x: jax.Array, messages: Messages, layer: Layer, style: Style, token: int | None) -> jax.Array:
    """One layer on [frames, tokens, width]. Each frame's message joins its tokens for this layer only."""
    sent = dense(x[:, 0], messages.project)
    heard = sent + dense(attend(layer_norm(sent, messages.norm, style), messages.qkv, style), messages.mix)
    joined = jnp.concatenate([x, heard[:, None]], axis=1)
    return jax.vmap(lambda tokens: apply_layer(tokens, layer, style, token))(joined)[:, : x.shape[1]]


@partial(jax.jit, static_argnames=("style", "head_style"))
def _pool_frames(x: jax.Array, head: TemporalHead, style: Style, head_style: Style) -> jax.Array:
    class_tokens = layer_norm(x[:, 0], head.norm, style)
    steps = dense(class_tokens, head.project).repeat(len(head.positions) // len(x), axis=0)
    mixed = steps + head.positions
    for layer in head.layers:
        mixed = apply_layer(mixed, layer, head_style)
    parts = (mixed + steps).mean(0), class_tokens.mean(0)
    return jnp.concatenate([part / jnp.linalg.norm(part) for part in parts])


def encode_snippet(frames: ArrayLike, encoder: VideoEncoder, style: Style, head_style: Style) -> jax.Array:
    """Embeds [frames, height, width, channels] as the pooled embedding followed by the mean class token.

    Each of the two has unit length. With fewer frames than the head has steps, each frame fills several steps.
    Attention is blind to repeats, so this equals running the whole network on repeated frames, for less work.
    """
    count, steps = jnp.shape(frames)[0], len(encoder.head.positions)
    if not count or steps % count:
        raise ValueError(f"the number of frames must divide {steps}, and {count} does not")
    x = _frame_tokens(frames, encoder.patches, encoder.norm, style)
    for number, (messages, layer) in enumerate(encoder.layers, 1):
        x = _apply_cross_frame(x, messages, layer, style, 0 if number == len(encoder.layers) else None)
    return _pool_frames(x, encoder.head, style, head_style)
