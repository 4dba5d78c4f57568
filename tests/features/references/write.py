"""Stores what transformers gives for the inputs beside this file. It needs torch, transformers and sentencepiece.

Run it from the checkout, in an environment of its own: `python -m tests.features.references.write`.
"""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

from tests.features.references.inputs import MODELS, PHRASES, STORED, moving_disc


def normalized(frames, location):
    preprocessor = json.loads(Path(hf_hub_download(location, "preprocessor_config.json")).read_text())
    pixels = (frames / 255 - preprocessor["image_mean"]) / preprocessor["image_std"]
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).float()


def outputs(name, location):
    model = AutoModel.from_pretrained(location).eval()
    if name == "dinov2":
        yield "frame", model(normalized(moving_disc(1), location)).pooler_output
        return
    if name == "siglip":
        yield "frame", model.get_image_features(normalized(moving_disc(1), location)).pooler_output
    else:
        pixels = normalized(moving_disc(4).repeat(2, axis=0), location)
        yield "video", model.get_video_features(pixels[None]).pooler_output
        yield "class_token", model.vision_model(pixels).pooler_output.mean(0, keepdim=True)
    length = model.config.text_config.max_position_embeddings
    tokenizer = AutoTokenizer.from_pretrained(location)
    ids = tokenizer(list(PHRASES), padding="max_length", max_length=length, truncation=True, return_tensors="pt")
    yield "text", model.get_text_features(ids["input_ids"]).pooler_output


if __name__ == "__main__":
    with torch.inference_mode():
        arrays = {
            f"{name}.{part}": torch.nn.functional.normalize(output).numpy()
            for name, location in MODELS.items()
            for part, output in outputs(name, location)
        }
    np.savez(STORED, transformers_version=transformers.__version__, **arrays)
