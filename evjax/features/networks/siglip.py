"""SigLIP (Zhai et al. 2023): a vision tower and a text tower that embed into one space."""

import string

import jax

from evjax.features.networks.frames import FRAME_SIDE
from evjax.features.networks.towers import (
    BASE_SIZE,
    TextTower,
    VisionTower,
    load_affine,
    load_clip_layers,
    load_mlp,
    load_patches,
    load_style,
    require_setting,
)
from evjax.io.storage.checkpoints import CONFIG, Checkpoint
from evjax.ops.networks.transformer import Affine, AttentionPool, Encoder

_DEFAULTS = BASE_SIZE | {"hidden_act": "gelu_pytorch_tanh", "image_size": 224}
# As in transformers. The model's tokenizer.json alone would keep `/`, `<`, `>` and SentencePiece's mark for a space.
_NO_PUNCTUATION = str.maketrans("\u2581", " ", string.punctuation)
_END_OF_TEXT = "</s>"


def load_vision(checkpoint: Checkpoint) -> VisionTower:
    config = _DEFAULTS | checkpoint.settings(CONFIG).get("vision_config", {})
    require_setting(checkpoint, config, "image_size", FRAME_SIDE)
    style = load_style(checkpoint, config)
    encoder = Encoder(
        list(load_clip_layers(checkpoint, "vision_model", config["num_hidden_layers"])),
        load_affine(checkpoint, "vision_model.post_layernorm"),
        _pool(checkpoint, "vision_model.head"),
    )
    positions = checkpoint.tensor("vision_model.embeddings.position_embedding.weight")
    patches = load_patches(checkpoint, "vision_model.embeddings.patch_embedding", positions, prefix=positions[:0])
    return VisionTower(patches, encoder, style, token=None)


def _pool(checkpoint: Checkpoint, name: str) -> AttentionPool:
    probe = checkpoint.tensor(f"{name}.probe")[0]
    weight, bias = (checkpoint.tensor(f"{name}.attention.in_proj_{part}") for part in ("weight", "bias"))
    width = probe.shape[1]
    return AttentionPool(
        jax.device_put(probe @ weight[:width].T + bias[:width]),
        Affine(*jax.device_put((weight[width:], bias[width:]))),
        load_affine(checkpoint, f"{name}.attention.out_proj"),
        load_mlp(checkpoint, name, "layernorm"),
    )


def load_text(checkpoint: Checkpoint) -> TextTower:
    """The text tower, with its tokenizer."""
    # SigLIP 2 shares the model type, but prepares its text differently.
    require_setting(checkpoint, checkpoint.settings("tokenizer_config.json"), "tokenizer_class", "SiglipTokenizer")
    config = _DEFAULTS | checkpoint.settings(CONFIG).get("text_config", {})
    style = load_style(checkpoint, config)
    encoder = Encoder(
        list(load_clip_layers(checkpoint, "text_model", config["num_hidden_layers"])),
        load_affine(checkpoint, "text_model.final_layer_norm"),
        load_affine(checkpoint, "text_model.head"),
    )
    words, positions = (checkpoint.tensor(f"text_model.embeddings.{k}_embedding.weight") for k in ("token", "position"))
    tokenizer = checkpoint.tokenizer()

    def token_ids(text: str) -> list[int]:
        plain = text.lower().translate(_NO_PUNCTUATION)
        ids = list(tokenizer.encode(plain, add_special_tokens=False).ids)[: len(positions) - 1]
        return ids + [tokenizer.token_to_id(_END_OF_TEXT)] * (len(positions) - len(ids))

    return TextTower(token_ids, words, positions, encoder, style)
