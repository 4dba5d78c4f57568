"""DINOv2 (Oquab et al. 2023): a vision transformer whose class token describes a frame."""

from typing import Any

from evjax.features.networks.towers import (
    BASE_SIZE,
    VisionTower,
    load_affine,
    load_mlp,
    load_patches,
    load_style,
    require_setting,
)
from evjax.io.storage.checkpoints import CONFIG, Checkpoint
from evjax.ops.networks.transformer import Encoder, Layer

_DEFAULTS: dict[str, Any] = BASE_SIZE | {"hidden_act": "gelu", "use_swiglu_ffn": False, "qkv_bias": True}


def load_vision(checkpoint: Checkpoint) -> VisionTower:
    config = _DEFAULTS | checkpoint.settings(CONFIG)
    require_setting(checkpoint, config, "use_swiglu_ffn", False)
    require_setting(checkpoint, config, "qkv_bias", True)
    style = load_style(checkpoint, config)
    layers = [_layer(checkpoint, f"encoder.layer.{index}") for index in range(config["num_hidden_layers"])]
    positions = checkpoint.tensor("embeddings.position_embeddings")[0]
    prefix = checkpoint.tensor("embeddings.cls_token")[0] + positions[0]
    patches = load_patches(checkpoint, "embeddings.patch_embeddings.projection", positions[1:], prefix)
    return VisionTower(patches, Encoder(layers, load_affine(checkpoint, "layernorm"), None), style, token=0)


def _layer(checkpoint: Checkpoint, name: str) -> Layer:
    """The layer scales are folded into the weights before them."""
    first_scale, second_scale = (checkpoint.tensor(f"{name}.layer_scale{k}.lambda1") for k in (1, 2))
    return Layer(
        load_affine(checkpoint, f"{name}.norm1"),
        load_affine(checkpoint, *(f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))),
        load_affine(checkpoint, f"{name}.attention.output.dense", scale=first_scale),
        load_mlp(checkpoint, name, "norm2", second_scale),
    )
