import json
import shutil

import huggingface_hub as hub
import numpy as np
import pytest
import safetensors.numpy as safetensors
from scipy.special import erf, softmax

from evjax.errors import UserError
from evjax.features.networks.network import Network

WIDTH, HIDDEN, HEADS, LAYERS, PATCH, GRID, LENGTH = 12, 20, 3, 2, 56, 7, 6
SIZE = {"num_hidden_layers": LAYERS, "num_attention_heads": HEADS}
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
VOCABULARY = {"<unk>": 0, "</s>": 1, "a": 2, "pushup": 3, "fight": 4}
FRAMES = np.random.default_rng(0).integers(0, 256, (3, 224, 224, 3), dtype=np.uint8)

# A layer's modules: two norms, the query, key and value, and the attention's output.
DINOV2 = ["norm1", "norm2", *(f"attention.attention.{k}" for k in ("query", "key", "value")), "attention.output.dense"]
SIGLIP = ["layer_norm1", "layer_norm2", *(f"self_attn.{k}_proj" for k in ("q", "k", "v", "out"))]


def module(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def mlp_shapes(name):
    return module(f"{name}.mlp.fc1", HIDDEN, WIDTH) | module(f"{name}.mlp.fc2", WIDTH, HIDDEN)


def layer_shapes(stem, parts):
    shapes = {}
    for index in range(LAYERS):
        shapes |= mlp_shapes(f"{stem}.{index}")
        for part in parts:
            shapes |= module(f"{stem}.{index}.{part}", *[WIDTH] * (1 if "norm" in part else 2))
    return shapes


def write_checkpoint(folder, config, shapes):
    rng = np.random.default_rng(1)
    tensors = {name: rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])) for name, shape in shapes.items()}
    safetensors.save_file({k: v.astype(np.float32) for k, v in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": MEAN, "image_std": STD}))
    return folder


@pytest.fixture
def dinov2(tmp_path):
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + GRID**2, WIDTH),
        **module("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH),
        **layer_shapes("encoder.layer", DINOV2),
        **{f"encoder.layer.{i}.layer_scale{k}.lambda1": (WIDTH,) for i in range(LAYERS) for k in (1, 2)},
        **module("layernorm", WIDTH),
    }
    return write_checkpoint(tmp_path, {"model_type": "dinov2", **SIZE}, shapes)


@pytest.fixture
def siglip(tmp_path):
    shapes = {
        "logit_scale": (1,),
        "logit_bias": (1,),
        "vision_model.embeddings.position_embedding.weight": (16, WIDTH),
        **module("vision_model.embeddings.patch_embedding", WIDTH, 3, PATCH, PATCH),
        **layer_shapes("vision_model.encoder.layers", SIGLIP),
        **module("vision_model.post_layernorm", WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        **module("vision_model.head.attention.out_proj", WIDTH, WIDTH),
        **module("vision_model.head.layernorm", WIDTH),
        **mlp_shapes("vision_model.head"),
        "text_model.embeddings.token_embedding.weight": (len(VOCABULARY), WIDTH),
        "text_model.embeddings.position_embedding.weight": (LENGTH, WIDTH),
        **layer_shapes("text_model.encoder.layers", SIGLIP),
        **module("text_model.final_layer_norm", WIDTH),
        **module("text_model.head", WIDTH, WIDTH),
    }
    words = {"type": "WordLevel", "vocab": VOCABULARY, "unk_token": "<unk>"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": words}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "SiglipTokenizer"}))
    return write_checkpoint(tmp_path, {"model_type": "siglip", "vision_config": SIZE, "text_config": SIZE}, shapes)


class Reference:
    """The networks in float64, straight from the stored tensors."""

    def __init__(self, folder):
        self.w = {k: v.astype(float) for k, v in safetensors.load_file(folder / "model.safetensors").items()}
        self.is_dinov2 = "embeddings.cls_token" in self.w

    def linear(self, x, name):
        return x @ self.w[f"{name}.weight"].reshape(-1, x.shape[-1]).T + self.w[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def mlp(self, x, name):
        x = self.linear(x, f"{name}.mlp.fc1")
        gate = erf(x / np.sqrt(2)) if self.is_dinov2 else np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
        return self.linear(x * (1 + gate) / 2, f"{name}.mlp.fc2")

    def attention(self, *qkv):
        heads = zip(*(np.hsplit(x, HEADS) for x in qkv), strict=True)
        return np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v for q, k, v in heads])

    def layers(self, x, stem, parts):
        for name in (f"{stem}.{index}" for index in range(LAYERS)):
            first, second, *qkv, out = (f"{name}.{part}" for part in parts)
            mixed = self.linear(self.attention(*(self.linear(self.norm(x, first), part) for part in qkv)), out)
            x = x + mixed * self.w.get(f"{name}.layer_scale1.lambda1", 1)
            x = x + self.mlp(self.norm(x, second), name) * self.w.get(f"{name}.layer_scale2.lambda1", 1)
        return x

    def patches(self, frame, name):
        pixels, starts = ((frame / 255 - MEAN) / STD).transpose(2, 0, 1), range(0, 224, PATCH)
        flat = [pixels[:, y : y + PATCH, x : x + PATCH].ravel() for y in starts for x in starts]
        return self.linear(np.array(flat), name)

    def dinov2(self, frame):
        positions, taps = self.w["embeddings.position_embeddings"][0], bicubic(GRID, 224 // PATCH)
        x = self.patches(frame, "embeddings.patch_embeddings.projection") + np.kron(taps, taps) @ positions[1:]
        x = np.vstack([self.w["embeddings.cls_token"][0] + positions[0], x])
        return self.norm(self.layers(x, "encoder.layer", DINOV2), "layernorm")[0]

    def siglip(self, frame):
        x = self.patches(frame, "vision_model.embeddings.patch_embedding")
        x = x + self.w["vision_model.embeddings.position_embedding.weight"]
        x = self.norm(self.layers(x, "vision_model.encoder.layers", SIGLIP), "vision_model.post_layernorm")
        head = "vision_model.head"
        weights, biases = (np.split(self.w[f"{head}.attention.in_proj_{k}"], 3) for k in ("weight", "bias"))
        qkv = (y @ w.T + b for y, w, b in zip((self.w[f"{head}.probe"][0], x, x), weights, biases, strict=True))
        x = self.linear(self.attention(*qkv), f"{head}.attention.out_proj")
        return (x + self.mlp(self.norm(x, f"{head}.layernorm"), head))[0]

    def text(self, ids):
        x = self.w["text_model.embeddings.token_embedding.weight"][ids]
        x = x + self.w["text_model.embeddings.position_embedding.weight"]
        x = self.norm(self.layers(x, "text_model.encoder.layers", SIGLIP), "text_model.final_layer_norm")
        return self.linear(x[-1], "text_model.head")


def bicubic(old, new, a=-0.75):
    """Keys' cubic convolution between pixel centres, with the border repeated."""
    taps = np.zeros((new, old))
    for row, centre in enumerate((np.arange(new) + 0.5) * old / new - 0.5):
        for source in int(np.floor(centre)) + np.arange(-1, 3):
            cubic = [a + 2, -a - 3, 0, 1] if abs(source - centre) <= 1 else [a, -5 * a, 8 * a, -4 * a]
            taps[row, np.clip(source, 0, old - 1)] += np.polyval(cubic, abs(source - centre))
    return taps


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("family", ["dinov2", "siglip"])
def test_frames_match_the_reference_in_any_company(family, request):
    folder = request.getfixturevalue(family)
    network, reference = Network(str(folder)), getattr(Reference(folder), family)
    embeddings = network.embed_frames(FRAMES)
    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(embeddings, unit([reference(frame) for frame in FRAMES]), atol=1e-5)
    np.testing.assert_array_equal(network.embed_frames(FRAMES[1:2]), embeddings[1:2])
    assert network.embed_frames(FRAMES[:0]).shape == (0, WIDTH)


def test_texts_are_cleaned_padded_and_cut(siglip):
    network, reference = Network(str(siglip)), Reference(siglip)
    texts = {"A Push-/Up!": [2, 3, 1, 1, 1, 1], "": [1] * 6, "fight " * 9: [4, 4, 4, 4, 4, 1]}
    expected = unit([reference.text(ids) for ids in texts.values()])
    np.testing.assert_allclose(network.embed_texts(list(texts)), expected, atol=1e-5)
    assert network.logit_scale == pytest.approx(np.exp(reference.w["logit_scale"][0]))


def test_fingerprint_follows_content_not_place(dinov2, tmp_path_factory):
    copy = shutil.copytree(dinov2, tmp_path_factory.mktemp("elsewhere") / "copy")
    assert Network(str(copy)).fingerprint == Network(str(dinov2)).fingerprint
    tensors = safetensors.load_file(dinov2 / "model.safetensors")
    safetensors.save_file(tensors | {"layernorm.bias": -tensors["layernorm.bias"]}, copy / "model.safetensors")
    assert Network(str(copy)).fingerprint != Network(str(dinov2)).fingerprint


def test_dinov2_refuses_text_and_float_frames(dinov2):
    with pytest.raises(UserError, match="no text tower"):
        Network(str(dinov2)).embed_texts(["a fight"])
    with pytest.raises(ValueError, match="uint8"):
        Network(str(dinov2)).embed_frames(FRAMES / 255)


@pytest.mark.parametrize("change", [{"model_type": "clip"}, {"use_swiglu_ffn": True}, {"hidden_act": "relu"}])
def test_other_architectures_are_refused(dinov2, change):
    (dinov2 / "config.json").write_text(json.dumps({"model_type": "dinov2", **SIZE, **change}))
    with pytest.raises(UserError, match=f"choose a model whose {next(iter(change))}"):
        Network(str(dinov2)).embed_frames(FRAMES)


@pytest.mark.parametrize("name", ["config.json", "preprocessor_config.json", "model.safetensors"])
def test_damaged_and_missing_files_are_named(dinov2, name):
    (dinov2 / name).write_bytes((dinov2 / name).read_bytes()[:-5])
    with pytest.raises(UserError, match=f"{name}: cannot be read"):
        Network(str(dinov2)).embed_frames(FRAMES)
    (dinov2 / name).unlink()
    with pytest.raises(UserError, match=f"has no {name}"):
        Network(str(dinov2)).embed_frames(FRAMES)


def test_a_missing_folder_is_named(dinov2):
    with pytest.raises(UserError, match="no such folder"):
        Network(str(dinov2 / "absent")).embed_frames(FRAMES)


def test_cached_files_need_no_connection(dinov2, monkeypatch):
    monkeypatch.setattr(hub, "get_hf_file_metadata", None)
    monkeypatch.setattr(hub, "hf_hub_download", None)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda _, name, revision: str(dinov2 / name))
    assert Network("someone/model").fingerprint == Network(str(dinov2)).fingerprint


def test_every_file_comes_from_one_commit(dinov2, monkeypatch):
    asked = []
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, revision: None)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda _: None)
    monkeypatch.setattr(hub, "hf_hub_download", lambda _, name, revision, **__: asked.append(revision) or dinov2 / name)
    latest = Network("someone/model")
    assert latest.fingerprint and (latest.revision, asked[0], set(asked[1:])) == (dinov2.name, None, {dinov2.name})
    asked.clear()
    assert Network("someone/model", "earlier").fingerprint and set(asked) == {"earlier"}
