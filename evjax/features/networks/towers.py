"""Arranges the tensors of a checkpoint, as transformers names them, for `ops.transformer`."""

import importlib
import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from evjax.config.settings import FEATURES, Embedding, Settings
from evjax.errors import UserError
from evjax.features.networks.frames import FRAME_SIDE
from evjax.io.storage.checkpoints import CONFIG, PREPROCESSOR, Checkpoint
from evjax.ops.networks.transformer import ACTIVATIONS, Affine, Encoder, Layer, Mlp, Patches, Style

# A config.json may leave out whatever equals transformers' defaults.
BASE_SIZE: dict[str, Any] = {"num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}


class VisionTower(NamedTuple):
    patches: Patches
    encoder: Encoder
    style: Style
    token: int | None  # The class token, where there is one.


class TextTower(NamedTuple):
    token_ids: Callable[[str], list[int]]  # A phrase's tokens, at most as many as `positions`.
    words: np.ndarray  # [vocabulary, width]
    positions: np.ndarray  # [tokens, width]
    encoder: Encoder
    style: Style


def architecture(checkpoint: Checkpoint) -> ModuleType:
    """The module that loads a checkpoint. It has `load_vision` and, if the network reads text, `load_text`."""
    config = checkpoint.settings(CONFIG)
    require_setting(
        checkpoint, config, "model_type", *(name for name in FEATURES if isinstance(getattr(Settings, name), Embedding))
    )
    return importlib.import_module(f"{__package__}.{config['model_type']}")


def load_patches(
    checkpoint: Checkpoint, name: str, positions: np.ndarray, prefix: np.ndarray, has_bias: bool = True
) -> Patches:
    kernel = checkpoint.tensor(f"{name}.weight").transpose(2, 3, 1, 0)
    if FRAME_SIDE % len(kernel):
        raise UserError(f"{checkpoint.location}: patches of {len(kernel)} pixels do not tile a frame of {FRAME_SIDE}")
    preprocessor = checkpoint.settings(PREPROCESSOR)
    if not {"image_mean", "image_std"} <= preprocessor.keys():
        raise UserError(f"{checkpoint.location}: {PREPROCESSOR} must give image_mean and image_std")
    mean, deviation = (255 * np.array(preprocessor[key], np.float32) for key in ("image_mean", "image_std"))
    offsets = _resize_positions(positions, FRAME_SIDE // len(kernel))
    if has_bias:
        offsets = offsets + checkpoint.tensor(f"{name}.bias")
    return Patches(*jax.device_put((mean, deviation, kernel, offsets, prefix)))


def _resize_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """Resamples a square grid, [old * old, width] -> [side * side, width]."""
    old = math.isqrt(len(positions))
    # OpenCV's cubic is PyTorch's; that of `jax.image` has another kernel and other borders.
    taps = cv2.resize(np.eye(old, dtype=np.float32), (old, side), interpolation=cv2.INTER_CUBIC)
    return np.einsum("yi,xj,ijw->yxw", taps, taps, positions.reshape(old, old, -1), optimize=True).reshape(side**2, -1)


def load_clip_layers(checkpoint: Checkpoint, tower: str, count: int) -> Iterator[Layer]:
    """The layers of a tower that is laid out as CLIP's are."""
    for name in (f"{tower}.encoder.layers.{index}" for index in range(count)):
        yield Layer(
            load_affine(checkpoint, f"{name}.layer_norm1"),
            load_affine(checkpoint, *(f"{name}.self_attn.{part}_proj" for part in "qkv")),
            load_affine(checkpoint, f"{name}.self_attn.out_proj"),
            load_mlp(checkpoint, name, "layer_norm2"),
        )


def load_mlp(checkpoint: Checkpoint, name: str, norm: str, scale: np.ndarray | None = None) -> Mlp:
    return Mlp(
        load_affine(checkpoint, f"{name}.{norm}"),
        load_affine(checkpoint, f"{name}.mlp.fc1"),
        load_affine(checkpoint, f"{name}.mlp.fc2", scale=scale),
    )


def load_affine(checkpoint: Checkpoint, *names: str, scale: np.ndarray | None = None) -> Affine:
    """The named modules stacked, their outputs multiplied by `scale`."""
    tensors = ([checkpoint.tensor(f"{name}.{part}") for name in names] for part in ("weight", "bias"))
    weight, bias = (np.concatenate(each) if len(names) > 1 else each[0] for each in tensors)
    if scale is not None:
        weight, bias = (weight.T * scale).T, bias * scale
    return Affine(*jax.device_put((weight, bias)))


def load_style(checkpoint: Checkpoint, config: dict[str, Any]) -> Style:
    require_setting(checkpoint, config, "hidden_act", *ACTIVATIONS)
    return Style(config["num_attention_heads"], config["hidden_act"], config["layer_norm_eps"])


def require_setting(checkpoint: Checkpoint, config: dict[str, Any], key: str, *supported: object) -> None:
    if config.get(key) not in supported:
        choices = " or ".join(map(str, supported))
        raise UserError(f"{checkpoint.location}: {key} is {config.get(key)}; choose a model whose {key} is {choices}")
