"""Embeddings of frames and phrases from a pretrained network."""

import abc
import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

import jax
import numpy as np

from evjax.errors import UserError
from evjax.features.networks import towers
from evjax.features.networks.frames import FRAME_SIDE
from evjax.io.storage.checkpoints import Checkpoint
from evjax.ops import tiling
from evjax.ops.networks.transformer import Affine, Encoder, encode_tokens, patch_tokens
from evjax.records import Vocabulary

P = TypeVar("P", bound="Pretrained")

_STREAMS = 2  # Inputs under way at once on a CPU, so that one's products fill the cores that another leaves idle.
# Is called before each input on a CPU. A thread that works in the background can make it wait for more urgent work.
GIVE_WAY = ContextVar[Callable[[], object]]("give_way", default=lambda: None)


class Pretrained(abc.ABC):
    """A pretrained model, by its hub name or its folder. Each tower is loaded when it is first used."""

    def __init__(self, location: str, revision: str = "") -> None:
        self.location = location
        self._checkpoint = Checkpoint(location, revision)

    @property
    def revision(self) -> str:
        """The hub's commit that the files come from; empty for a folder."""
        return self._checkpoint.revision

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the model by its content, wherever it is kept."""
        self._check_architecture()  # Before the weights are downloaded.
        return self._checkpoint.fingerprint()

    @abc.abstractmethod
    def _check_architecture(self) -> None:
        """Refuses a checkpoint of a kind that this class cannot run."""

    @abc.abstractmethod
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """n phrases -> float32 [n, d], of unit length, in the space of the pictures."""


class Network(Pretrained):
    """A network that embeds one frame at a time."""

    def _check_architecture(self) -> None:
        towers.architecture(self._checkpoint)

    @property
    def has_text(self) -> bool:
        return hasattr(towers.architecture(self._checkpoint), "load_text")

    @cached_property
    def logit_scale(self) -> float:
        """The log-odds that a phrase fits a frame are this times their cosine, plus a constant."""
        return math.exp(self._text_checkpoint.tensor("logit_scale").item())

    def embed_frames(self, frames: np.ndarray) -> np.ndarray:
        """RGB uint8 [n, 224, 224, 3] -> float32 [n, d], of unit length."""
        if frames.dtype != np.uint8 or frames.shape[1:] != (FRAME_SIDE, FRAME_SIDE, 3):
            raise ValueError(
                f"frames must be uint8 [n, {FRAME_SIDE}, {FRAME_SIDE}, 3], not {frames.dtype} {frames.shape}"
            )
        patches, encoder, style, token = self._vision
        return _embed_each(lambda x: encode_tokens(patch_tokens(x, patches), encoder, style, token), frames, encoder)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        _, words, positions, encoder, style = self._text
        return _embed_each(
            lambda ids: encode_tokens(words[ids] + positions, encoder, style, -1), map(self.token_ids, texts), encoder
        )

    def token_ids(self, text: str) -> list[int]:
        """A phrase's tokens, cut or padded to the length that the model was trained on."""
        return self._text.token_ids(text)

    @property
    def _text_checkpoint(self) -> Checkpoint:
        if not self.has_text:
            raise UserError(f"{self.location}: has no text tower, so it cannot read names or phrases")
        return self._checkpoint

    @cached_property
    def _vision(self) -> towers.VisionTower:
        return towers.architecture(self._checkpoint).load_vision(self._checkpoint)

    @cached_property
    def _text(self) -> towers.TextTower:
        checkpoint = self._text_checkpoint
        return towers.architecture(checkpoint).load_text(checkpoint)


def identity_of(network: Pretrained) -> Vocabulary:
    """What a model keeps in place of the weights, so that it finds the same ones again."""
    texts = {"fingerprint": network.fingerprint, "revision": network.revision, "location": network.location}
    return {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}


def open_as_trained(open_at: Callable[[str, str], P], feature: str, location: str, identity: Vocabulary) -> P:
    """Opens the network that a model was trained with, and refuses any other weights."""
    trained = {key: bytes(text).decode() for key, text in identity.items()}
    network = open_at(location, trained["revision"] if trained.get("location") == location else "")
    if network.fingerprint != trained["fingerprint"]:
        raise UserError(
            f"{location}: these are not the weights that the model was trained with; "
            f"give their folder with --config.{feature}.model=DIR"
        )
    return network


def run_each(embed: Callable[[Any], jax.Array], inputs: Iterable[Any]) -> list[jax.Array]:
    """Runs a network on each input, keeping all the cores or the accelerator busy."""
    if not tiling.on_cpu():
        return list(map(embed, inputs))
    give_way = GIVE_WAY.get()

    def run(item: Any) -> jax.Array:
        give_way()
        return embed(item).block_until_ready()

    with ThreadPoolExecutor(_STREAMS) as streams:
        return list(streams.map(run, inputs))


def run_in_batches(embed: Callable[[Any], jax.Array], inputs: Sequence[Any], size: int) -> np.ndarray:
    """The stacked results for inputs of one shape, which may be tuples of arrays.

    Repeats fill the last batch, so that one shape is compiled and no result depends on its company.
    """
    filled = [inputs[row % len(inputs)] for row in range(len(inputs) + -len(inputs) % size)]
    groups = (filled[first : first + size] for first in range(0, len(filled), size))
    batches = (jax.tree.map(lambda *arrays: np.stack(arrays), *group) for group in groups)
    results = run_each(jax.vmap(embed), batches)
    return np.concatenate(results)[: len(inputs)] if results else np.empty(0, np.float32)


def _embed_each(embed: Callable[[Any], jax.Array], inputs: Iterable[Any], encoder: Encoder) -> np.ndarray:
    embeddings = run_each(embed, inputs)
    last = encoder.head if isinstance(encoder.head, Affine) else encoder.norm
    return np.array(embeddings, np.float32).reshape(len(embeddings), len(last.bias))
