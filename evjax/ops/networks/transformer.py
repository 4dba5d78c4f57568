"""The pre-norm transformer encoder that DINOv2, SigLIP and X-CLIP share.

Each function takes one sequence; `jax.vmap` batches it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_pytorch_tanh": partial(jax.nn.gelu, approximate=True),
    "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x),
}

_einsum = partial(jnp.einsum, precision="highest")


class Style(NamedTuple):
    """A transformer's hyperparameters that cannot be read from its weights."""

    heads: int
    activation: str  # A key of ACTIVATIONS.
    epsilon: float  # Of the layer norms.
    causal: bool = False  # Whether a token attends only to itself and those before it.


class Affine(NamedTuple):
    weight: jax.Array  # [outputs, inputs], or [width] in a layer norm.
    bias: jax.Array  # [outputs]


class Mlp(NamedTuple):
    norm: Affine
    expand: Affine
    contract: Affine


class Layer(NamedTuple):
    norm: Affine
    qkv: Affine  # Queries, keys and values, stacked.
    mix: Affine
    mlp: Mlp


class AttentionPool(NamedTuple):
    query: jax.Array  # [1, width], already projected.
    kv: Affine
    mix: Affine
    mlp: Mlp


class Encoder(NamedTuple):
    layers: Sequence[Layer]
    norm: Affine
    head: AttentionPool | Affine | None


def dense(x: jax.Array, affine: Affine) -> jax.Array:
    """Weights in bfloat16 make the products bfloat16. The sums are always float32."""
    if affine.weight.dtype == jnp.bfloat16:
        rounded = x.astype(jnp.bfloat16)
        return jnp.einsum("ti,oi->to", rounded, affine.weight, preferred_element_type=jnp.float32) + affine.bias
    return _einsum("ti,oi->to", x, affine.weight) + affine.bias


def layer_norm(x: jax.Array, affine: Affine, style: Style) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return (
        centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + style.epsilon) * affine.weight
        + affine.bias
    )


def attend(x: jax.Array, qkv: Affine, style: Style) -> jax.Array:
    """Every token's attention to every token."""
    q, k, v = (part.reshape(len(x), style.heads, -1).swapaxes(0, 1) for part in jnp.split(dense(x, qkv), 3, axis=-1))
    logits = _einsum("hqd,hkd->hqk", q * q.shape[-1] ** -0.5, k)
    if style.causal:
        logits = jnp.where(jnp.tri(len(x), dtype=bool)[None], logits, -jnp.inf)
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    # The softmax's division comes after the product, where there is less to divide.
    mixed = _einsum("hqk,hkd->hqd", weights, v) / weights.sum(-1, keepdims=True)
    return mixed.swapaxes(0, 1).reshape(x.shape)


def _attend_once(query: jax.Array, x: jax.Array, kv: Affine, style: Style) -> jax.Array:
    """The attention of one query, [1, width], without the cost of a key and a value for each token.

    The query goes back through the key weights, and the tokens are mixed before they meet the value weights.
    The keys' bias adds the same to every logit, which changes nothing.
    """
    to_keys, to_values = kv.weight.reshape(2, style.heads, -1, x.shape[1])
    q = query.reshape(style.heads, -1)
    logits = _einsum("hi,ti->ht", _einsum("hd,hdi->hi", q * q.shape[-1] ** -0.5, to_keys), x)
    mixed = _einsum("ht,ti->hi", jax.nn.softmax(logits), x)
    return _einsum("hi,hdi->hd", mixed, to_values).reshape(query.shape) + kv.bias[x.shape[1] :]


def _add_mlp(x: jax.Array, mlp: Mlp, style: Style) -> jax.Array:
    hidden = dense(layer_norm(x, mlp.norm, style), mlp.expand)
    return x + dense(ACTIVATIONS[style.activation](hidden), mlp.contract)


@partial(jax.jit, static_argnames=("style", "token"))
def apply_layer(x: jax.Array, layer: Layer, style: Style, token: int | None = None) -> jax.Array:
    """One layer's output for every token, or for `token` alone."""
    normed, width = layer_norm(x, layer.norm, style), x.shape[1]
    if token is None:
        attended = attend(normed, layer.qkv, style)
    else:
        q, kv = (Affine(*(array[rows] for array in layer.qkv)) for rows in (slice(width), slice(width, None)))
        x, attended = x[token, None], _attend_once(dense(normed[token, None], q), normed, kv, style)
    return _add_mlp(x + dense(attended, layer.mix), layer.mlp, style)


@partial(jax.jit, static_argnames="style")
def _pool(x: jax.Array, norm: Affine, head: AttentionPool | Affine | None, style: Style) -> jax.Array:
    x = layer_norm(x, norm, style)
    if isinstance(head, AttentionPool):
        x = _add_mlp(dense(_attend_once(head.query, x, head.kv, style), head.mix), head.mlp, style)
    elif head is not None:
        x = dense(x, head)
    return x[0] / jnp.linalg.norm(x[0])


def encode_tokens(tokens: ArrayLike, encoder: Encoder, style: Style, token: int | None = None) -> jax.Array:
    """Embeds a sequence, [tokens, width] -> [outputs], at unit length.

    Each layer does `x += attention(norm(x))`, then `x += mlp(norm(x))`. After a last norm, the head reads
    position `token`, or, when it is an `AttentionPool` and `token` is None, every position.

    One compiled layer is called in a Python loop. That compiles as quickly as a scan, which on a CPU
    would copy each layer's weights out of their stack at every call.

    >>> same, twice = Affine(jnp.ones(2), jnp.zeros(2)), Affine(2 * jnp.eye(2), jnp.zeros(2))
    >>> layer = Layer(same, Affine(jnp.ones((6, 2)), jnp.zeros(6)), twice, Mlp(same, twice, twice))
    >>> embedding = encode_tokens(jnp.eye(2), Encoder([layer], same, None), Style(1, "gelu", 1e-6), token=0)
    >>> [round(float(value), 3) for value in embedding]
    [0.707, -0.707]
    """
    x, width = jnp.asarray(tokens), len(encoder.norm.weight)
    if x.ndim != 2 or x.shape[1] != width:
        raise ValueError(f"tokens must be [tokens, {width}], not {x.shape}")
    if (token is None) != isinstance(encoder.head, AttentionPool):
        raise ValueError("give either a token to read or a head that pools by attention")
    for layer in encoder.layers[:-1]:
        x = apply_layer(x, layer, style)
    return _pool(apply_layer(x, encoder.layers[-1], style, token), encoder.norm, encoder.head, style)


def encode_prefix(tokens: ArrayLike, length: int, encoder: Encoder, style: Style) -> jax.Array:
    """Embeds the first `length` tokens of a padded sequence with a causal transformer, at unit length.

    The head reads the last of those tokens, which cannot see the padding. So one compiled shape serves many lengths.
    """
    if not style.causal:
        raise ValueError("only a causal transformer ignores the padding after a prefix")
    x = jnp.asarray(tokens)
    for layer in encoder.layers:
        x = apply_layer(x, layer, style)
    return _pool(jax.lax.dynamic_slice_in_dim(x, length - 1, 1), encoder.norm, encoder.head, style)


class Patches(NamedTuple):
    """How an image becomes tokens."""

    mean: jax.Array  # [channels], in the pixels' own units.
    deviation: jax.Array  # [channels]
    kernel: jax.Array  # [side, side, channels, width]
    offsets: jax.Array  # [patches, width]: the bias and the position embeddings.
    prefix: jax.Array  # [class tokens, width]; there may be none.


@jax.jit
def patch_tokens(image: ArrayLike, patches: Patches) -> jax.Array:
    """The prefix, then `(patch - mean) / deviation . kernel + offset` for each patch, row by row.

    [height, width, channels] -> [class tokens + patches, token width].

    >>> patches = Patches(jnp.zeros(1), jnp.ones(1), jnp.ones((2, 2, 1, 1)), jnp.zeros((2, 1)), jnp.zeros((1, 1)))
    >>> patch_tokens(jnp.arange(8).reshape(2, 4, 1), patches).tolist()
    [[0.0], [10.0], [18.0]]
    """
    pixels = jnp.asarray(image)
    side, _, channels, width = patches.kernel.shape
    if pixels.ndim != 3 or pixels.size != len(patches.offsets) * side * side * channels:
        raise ValueError(f"an image of shape {pixels.shape} is not {len(patches.offsets)} patches of side {side}")
    grid = ((pixels - patches.mean) / patches.deviation).reshape(len(pixels) // side, side, -1, side, channels)
    tokens = _einsum("yixjc,ijcw->yxw", grid, patches.kernel).reshape(-1, width)
    return jnp.concatenate([patches.prefix, tokens + patches.offsets])
