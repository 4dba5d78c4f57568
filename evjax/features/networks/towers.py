"""Arranges the tensors of DINOv2 and SigLIP checkpoints, as transformers names them, for `ops.transformer`."""

import math
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from evjax.errors import UserError
from evjax.features.networks.frames import FRAME_SIDE
from evjax.io.storage.checkpoints import CONFIG, PREPROCESSOR, Checkpoint
from evjax.ops.networks.transformer import ACTIVATIONS, Affine, AttentionPool, Encoder, Layer, Mlp, Patches, Style

# A config.json may leave out whatever equals transformers' defaults.
_BASE_SIZE: dict[str, Any] = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}
_DINOV2_DEFAULTS: dict[str, Any] = _BASE_SIZE | {"hidden_act": "gelu", "use_swiglu_ffn": False, "qkv_bias": True}
_SIGLIP_DEFAULTS = _BASE_SIZE | {"hidden_act": "gelu_pytorch_tanh", "image_size": 224}


class VisionTower(NamedTuple):
    patches: Patches
    encoder: Encoder
    style: Style
    token: int | None  # The class token, where there is one.


class TextTower(NamedTuple):
    words: np.ndarray  # [vocabulary, width]
    positions: np.ndarray  # [tokens, width]
    encoder: Encoder
    style: Style


def family(checkpoint: Checkpoint) -> str:
    """Either `dinov2` or `siglip`."""
    config = checkpoint.settings(CONFIG)
    _require(checkpoint, config, "model_type", "dinov2", "siglip")
    return config["model_type"]


def load_vision(checkpoint: Checkpoint) -> VisionTower:
    return _dinov2(checkpoint) if family(checkpoint) == "dinov2" else _siglip_vision(checkpoint)


def load_text(checkpoint: Checkpoint) -> TextTower:
    """SigLIP's text tower."""
    # SigLIP 2 shares the model type, but prepares its text differently.
    _require(checkpoint, checkpoint.settings("tokenizer_config.json"), "tokenizer_class", "SiglipTokenizer")
    config = _SIGLIP_DEFAULTS | checkpoint.settings(CONFIG).get("text_config", {})
    style = _style(checkpoint, config)
    encoder = Encoder(
        _siglip_layers(checkpoint, "text_model", config),
        _affine(checkpoint, "text_model.final_layer_norm"),
        _affine(checkpoint, "text_model.head"),
    )
    words, positions = (checkpoint.tensor(f"text_model.embeddings.{k}_embedding.weight") for k in ("token", "position"))
    return TextTower(words, positions, encoder, style)


def _dinov2(checkpoint: Checkpoint) -> VisionTower:
    config = _DINOV2_DEFAULTS | checkpoint.settings(CONFIG)
    _require(checkpoint, config, "use_swiglu_ffn", False)
    _require(checkpoint, config, "qkv_bias", True)
    style = _style(checkpoint, config)
    layers = [_dinov2_layer(checkpoint, f"encoder.layer.{index}") for index in range(config["num_hidden_layers"])]
    positions = checkpoint.tensor("embeddings.position_embeddings")[0]
    prefix = checkpoint.tensor("embeddings.cls_token")[0] + positions[0]
    patches = _patches(checkpoint, "embeddings.patch_embeddings.projection", positions[1:], prefix)
    return VisionTower(patches, Encoder(layers, _affine(checkpoint, "layernorm"), None), style, token=0)


def _dinov2_layer(checkpoint: Checkpoint, name: str) -> Layer:
    """The layer scales are folded into the weights before them."""
    first_scale, second_scale = (checkpoint.tensor(f"{name}.layer_scale{k}.lambda1") for k in (1, 2))
    return Layer(
        _affine(checkpoint, f"{name}.norm1"),
        _affine(checkpoint, *(f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))),
        _affine(checkpoint, f"{name}.attention.output.dense", scale=first_scale),
        _mlp(checkpoint, name, "norm2", second_scale),
    )


def _siglip_vision(checkpoint: Checkpoint) -> VisionTower:
    config = _SIGLIP_DEFAULTS | checkpoint.settings(CONFIG).get("vision_config", {})
    _require(checkpoint, config, "image_size", FRAME_SIDE)
    style = _style(checkpoint, config)
    encoder = Encoder(
        _siglip_layers(checkpoint, "vision_model", config),
        _affine(checkpoint, "vision_model.post_layernorm"),
        _siglip_pool(checkpoint, "vision_model.head"),
    )
    positions = checkpoint.tensor("vision_model.embeddings.position_embedding.weight")
    patches = _patches(checkpoint, "vision_model.embeddings.patch_embedding", positions, prefix=positions[:0])
    return VisionTower(patches, encoder, style, token=None)


def _siglip_layers(checkpoint: Checkpoint, tower: str, config: dict[str, Any]) -> list[Layer]:
    return [
        Layer(
            _affine(checkpoint, f"{name}.layer_norm1"),
            _affine(checkpoint, *(f"{name}.self_attn.{part}_proj" for part in "qkv")),
            _affine(checkpoint, f"{name}.self_attn.out_proj"),
            _mlp(checkpoint, name, "layer_norm2"),
        )
        for name in (f"{tower}.encoder.layers.{index}" for index in range(config["num_hidden_layers"]))
    ]


def _siglip_pool(checkpoint: Checkpoint, name: str) -> AttentionPool:
    probe = checkpoint.tensor(f"{name}.probe")[0]
    weight, bias = (checkpoint.tensor(f"{name}.attention.in_proj_{part}") for part in ("weight", "bias"))
    width = probe.shape[1]
    return AttentionPool(
        jax.device_put(probe @ weight[:width].T + bias[:width]),
        Affine(*jax.device_put((weight[width:], bias[width:]))),
        _affine(checkpoint, f"{name}.attention.out_proj"),
        _mlp(checkpoint, name, "layernorm"),
    )


def _patches(checkpoint: Checkpoint, name: str, positions: np.ndarray, prefix: np.ndarray) -> Patches:
    kernel = checkpoint.tensor(f"{name}.weight").transpose(2, 3, 1, 0)
    if FRAME_SIDE % len(kernel):
        raise UserError(f"{checkpoint.location}: patches of {len(kernel)} pixels do not tile a frame of {FRAME_SIDE}")
    preprocessor = checkpoint.settings(PREPROCESSOR)
    if not {"image_mean", "image_std"} <= preprocessor.keys():
        raise UserError(f"{checkpoint.location}: {PREPROCESSOR} must give image_mean and image_std")
    mean, deviation = (255 * np.array(preprocessor[key], np.float32) for key in ("image_mean", "image_std"))
    offsets = _resize_positions(positions, FRAME_SIDE // len(kernel)) + checkpoint.tensor(f"{name}.bias")
    return Patches(*jax.device_put((mean, deviation, kernel, offsets, prefix)))


def _resize_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """Resamples a square grid, [old * old, width] -> [side * side, width]."""
    old = math.isqrt(len(positions))
    # OpenCV's cubic is PyTorch's; that of `jax.image` has another kernel and other borders.
    taps = cv2.resize(np.eye(old, dtype=np.float32), (old, side), interpolation=cv2.INTER_CUBIC)
    return np.einsum("yi,xj,ijw->yxw", taps, taps, positions.reshape(old, old, -1), optimize=True).reshape(side**2, -1)


def _mlp(checkpoint: Checkpoint, name: str, norm: str, scale: np.ndarray | float = 1.0) -> Mlp:
    return Mlp(
        _affine(checkpoint, f"{name}.{norm}"),
        _affine(checkpoint, f"{name}.mlp.fc1"),
        _affine(checkpoint, f"{name}.mlp.fc2", scale=scale),
    )


def _affine(checkpoint: Checkpoint, *names: str, scale: np.ndarray | float = 1.0) -> Affine:
    """The named modules stacked, their outputs multiplied by `scale`."""
    weight, bias = (np.concatenate([checkpoint.tensor(f"{n}.{part}") for n in names]) for part in ("weight", "bias"))
    return Affine(*jax.device_put(((weight.T * scale).T, bias * scale)))


def _style(checkpoint: Checkpoint, config: dict[str, Any]) -> Style:
    _require(checkpoint, config, "hidden_act", *ACTIVATIONS)
    return Style(config["num_attention_heads"], config["hidden_act"], config["layer_norm_eps"])


def _require(checkpoint: Checkpoint, config: dict[str, Any], key: str, *supported: object) -> None:
    if config.get(key) not in supported:
        choices = " or ".join(map(str, supported))
        raise UserError(f"{checkpoint.location}: {key} is {config.get(key)}; choose a model whose {key} is {choices}")
