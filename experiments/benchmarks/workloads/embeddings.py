"""Frame embeddings in float32, beside transformers on PyTorch. There are no cases without those two."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from evjax.features import Network
from experiments.benchmarks.timing import Case

MODELS = ("facebook/dinov2-small", "google/siglip-base-patch16-224")


class Peer:
    """The vision tower of the same checkpoint, run by transformers."""

    def __init__(self, location: str) -> None:
        import transformers

        model = transformers.AutoModel.from_pretrained(location, use_safetensors=True).eval()
        self._tower = getattr(model, "vision_model", model)
        self._settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(location)

    def embed_frames(self, frames: np.ndarray) -> np.ndarray:
        import torch

        pixels = (frames / 255 - self._settings["image_mean"]) / self._settings["image_std"]
        with torch.inference_mode():
            pooled = self._tower(
                torch.from_numpy(pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C"))
            ).pooler_output
            return torch.nn.functional.normalize(pooled).numpy()


def _case(network: Network, peer: Peer, count: int) -> Case:
    frames = np.random.default_rng(0).integers(0, 256, (count, 224, 224, 3), dtype=np.uint8)
    return Case(
        f"{network.location}, {count} x 224 x 224",
        "transformers on PyTorch",
        lambda: network.embed_frames(frames),
        lambda: peer.embed_frames(frames),
        lambda ours, theirs: 1 - (ours * theirs).sum(-1).min(),
        tolerance=1e-4,
    )


def cases() -> Iterator[Case]:
    if not (find_spec("torch") and find_spec("transformers")):
        return
    for location in MODELS:
        network, peer = Network(location), Peer(location)
        for count in (4, 1, 15):
            yield _case(network, peer, count)
