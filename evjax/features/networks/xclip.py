"""X-CLIP (Ni et al. 2022): a video tower and a text tower that embed into one space.

Its prompt generator, which adapts a text's embedding to each video, is left out. Without it a video is embedded once
for all texts, and ranks no worse.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from evjax.features.networks.frames import FRAME_SIDE
from evjax.features.networks.network import Pretrained, run_in_batches
from evjax.features.networks.towers import (
    TextTower,
    load_affine,
    load_clip_layers,
    load_patches,
    load_style,
    require_setting,
)
from evjax.io.storage.checkpoints import CONFIG, TOKENIZER, Checkpoint
from evjax.ops.networks.cross_frame import Messages, TemporalHead, VideoEncoder, encode_snippet
from evjax.ops.networks.transformer import Affine, Encoder, Style, encode_prefix

# A config.json may leave out whatever equals transformers' defaults.
_SHARED: dict[str, Any] = {"num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_TEXT = _SHARED | {"num_attention_heads": 8}
_VISION = _SHARED | {"num_attention_heads": 12, "hidden_size": 768, "image_size": 224, "num_frames": 8}
_TEMPORAL = {"mit_num_hidden_layers": 1, "mit_num_attention_heads": 8, "mit_hidden_size": 512}
_SNIPPETS, _TEXTS = 4, 3  # In one call. With fewer, much of the time goes into fetching the weights.
_SHORT_TEXT = 16  # Tokens. Texts are padded to this length or to the longest, so that only two shapes are compiled.


class VideoTower(NamedTuple):
    encoder: VideoEncoder
    style: Style
    head_style: Style


class XClip(Pretrained):
    """Embeds snippets of video, and phrases."""

    def __init__(self, location: str, revision: str = "") -> None:
        super().__init__(location, revision)
        self._video_towers: dict[str, VideoTower] = {}  # By precision.

    def _check_architecture(self) -> None:
        require_setting(self._checkpoint, self._checkpoint.settings(CONFIG), "model_type", "xclip")
        self._checkpoint.path(TOKENIZER)  # Fetched with the rest, so that one run online is enough for every command.

    @cached_property
    def logit_scale(self) -> float:
        """The log-odds that a phrase fits a snippet are this times their cosine, plus a constant."""
        return math.exp(self._checkpoint.tensor("logit_scale").item())

    @cached_property
    def widths(self) -> tuple[int, int]:
        """The lengths of the pooled embedding and of the class token."""
        config = _vision_config(self._checkpoint)
        return config["mit_hidden_size"], config["hidden_size"]

    def embed_snippets(self, snippets: Iterable[np.ndarray], precision: str = "float32") -> np.ndarray:
        """RGB uint8 [n, frames, 224, 224, 3] -> float32 [n, sum(widths)]: two parts, each of unit length."""
        if precision not in self._video_towers:
            self._video_towers[precision] = _load_video(self._checkpoint, precision)
        tower = self._video_towers[precision]
        embeddings = run_in_batches(lambda frames: encode_snippet(frames, *tower), list(snippets), _SNIPPETS)
        return embeddings.reshape(-1, sum(self.widths))

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        token_ids, words, positions, encoder, style = self._text

        def padded(ids: list[int]) -> tuple[np.ndarray, int]:
            size = min(_SHORT_TEXT, len(positions)) if len(ids) <= _SHORT_TEXT else len(positions)
            return words[np.pad(ids, (0, size - len(ids)))] + positions[:size], len(ids)

        def embed(text: tuple[np.ndarray, int]) -> jax.Array:
            return encode_prefix(*text, encoder, style)

        inputs = [padded(token_ids(text)) for text in texts]
        embeddings = np.empty((len(texts), self.widths[0]), np.float32)
        for size in {len(tokens) for tokens, _ in inputs}:
            rows = [row for row, (tokens, _) in enumerate(inputs) if len(tokens) == size]
            embeddings[rows] = run_in_batches(embed, [inputs[row] for row in rows], _TEXTS)
        return embeddings

    @cached_property
    def _text(self) -> TextTower:
        return _load_text(self._checkpoint)


@functools.cache
def open_xclip(location: str, revision: str) -> XClip:
    """The one copy of a network in this process, whether its revision is named or is the one that is cached."""
    if not revision and (resolved := Checkpoint(location).revision):
        return open_xclip(location, resolved)
    return XClip(location, revision)


def _vision_config(checkpoint: Checkpoint) -> dict[str, Any]:
    return _VISION | _TEMPORAL | checkpoint.settings(CONFIG).get("vision_config", {})


def _load_video(checkpoint: Checkpoint, precision: str) -> VideoTower:
    config = _vision_config(checkpoint)
    require_setting(checkpoint, config, "image_size", FRAME_SIDE)
    require_setting(checkpoint, config, "num_frames", 8, 16, 32)
    style = load_style(checkpoint, config)

    def rounded(array: jax.Array) -> jax.Array:
        """Only matrices are rounded. Biases and norms cost nothing to keep exact."""
        return array.astype(precision) if array.ndim == 2 else array

    layers = [
        jax.tree.map(rounded, (_load_messages(checkpoint, f"vision_model.encoder.layers.{index}"), layer))
        for index, layer in enumerate(load_clip_layers(checkpoint, "vision_model", config["num_hidden_layers"]))
    ]
    positions = checkpoint.tensor("vision_model.embeddings.position_embedding.weight")
    prefix = checkpoint.tensor("vision_model.embeddings.class_embedding") + positions[:1]
    patches = load_patches(checkpoint, "vision_model.embeddings.patch_embedding", positions[1:], prefix, has_bias=False)
    head = TemporalHead(
        load_affine(checkpoint, "vision_model.post_layernorm"),
        _load_projection(checkpoint, "visual_projection"),
        jnp.asarray(checkpoint.tensor("mit.position_embedding")[0]),
        list(load_clip_layers(checkpoint, "mit", config["mit_num_hidden_layers"])),
    )
    encoder = VideoEncoder(patches, load_affine(checkpoint, "vision_model.pre_layernorm"), layers, head)
    return VideoTower(encoder, style, style._replace(heads=config["mit_num_attention_heads"]))


def _load_messages(checkpoint: Checkpoint, name: str) -> Messages:
    return Messages(
        load_affine(checkpoint, f"{name}.message_fc"),
        load_affine(checkpoint, f"{name}.message_ln"),
        load_affine(checkpoint, *(f"{name}.message_attn.{part}_proj" for part in "qkv")),
        load_affine(checkpoint, f"{name}.message_attn.out_proj"),
    )


def _load_projection(checkpoint: Checkpoint, name: str) -> Affine:
    weight = checkpoint.tensor(f"{name}.weight")
    return Affine(*jax.device_put((weight, np.zeros(len(weight), np.float32))))


def _load_text(checkpoint: Checkpoint) -> TextTower:
    config = _TEXT | checkpoint.settings(CONFIG).get("text_config", {})
    encoder = Encoder(
        list(load_clip_layers(checkpoint, "text_model", config["num_hidden_layers"])),
        load_affine(checkpoint, "text_model.final_layer_norm"),
        _load_projection(checkpoint, "text_projection"),
    )
    words, positions = (checkpoint.tensor(f"text_model.embeddings.{k}_embedding.weight") for k in ("token", "position"))
    tokenizer = checkpoint.tokenizer()

    def token_ids(text: str) -> list[int]:
        *ids, end = tokenizer.encode(text).ids
        return [*ids[: len(positions) - 1], end]

    return TextTower(token_ids, words, positions, encoder, load_style(checkpoint, config)._replace(causal=True))
