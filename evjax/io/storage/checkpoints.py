"""A pretrained model's files, in a local folder or on the Hugging Face hub. Only safetensors and JSON are read."""

import hashlib
import importlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from evjax.errors import UserError

WEIGHTS, CONFIG, PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
_SAMPLES, _SAMPLE_BYTES = 256, 1024


def _extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UserError(
            f"pretrained networks need {name}: run `pip install '.[pretrained]'` in evjax's folder"
        ) from error


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def _reading(path: Path, *errors: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except expected as error:
        raise UserError(f"{path}: cannot be read ({_first_line(error)}); fetch the model's files again") from error


class Checkpoint:
    """Finds, downloads and reads each file when it is first needed."""

    def __init__(self, location: str, revision: str = "") -> None:
        """With no `revision`, a hub name means the commit of its main branch that is cached, or else the latest."""
        self.location, self._revision = location, revision

    @cached_property
    def revision(self) -> str:
        """The hub's commit that every file comes from; empty for a folder."""
        if Path(self.location).expanduser().is_dir():
            return ""
        return self._revision or self._fetch(CONFIG, None).parent.name  # The cache has a folder for each commit.

    def path(self, name: str) -> Path:
        """Where a file is. The hub is asked only for one that is not in its cache."""
        folder = Path(self.location).expanduser()
        if folder.is_dir():
            if not (folder / name).is_file():
                raise UserError(
                    f"{folder}: has no {name}; fill the folder with `hf download MODEL --local-dir {folder}`"
                )
            return folder / name
        return self._fetch(name, self.revision)

    def _fetch(self, name: str, revision: str | None) -> Path:
        hub = _extra("huggingface_hub")
        try:
            cached = hub.try_to_load_from_cache(self.location, name, revision=revision)
            return Path(
                cached if isinstance(cached, str) else hub.hf_hub_download(self.location, name, revision=revision)
            )
        except _extra("huggingface_hub.errors").HFValidationError as error:
            raise UserError(
                f"{self.location}: no such folder; give the network's folder or hub name with --config.FEATURE.model"
            ) from error
        except Exception as error:  # The hub lets through the errors of whichever HTTP client it uses.
            raise UserError(
                f"{self.location}: could not download {name} ({_first_line(error)}); "
                "check the name and the connection, or give a folder that holds the model's files"
            ) from error

    def settings(self, name: str) -> dict[str, Any]:
        """The content of a JSON file."""
        path = self.path(name)
        with _reading(path, ValueError, TypeError):
            return dict(json.loads(path.read_bytes()))

    def tensor(self, name: str) -> np.ndarray:
        """One tensor, as float32."""
        with _reading(self._weights, _extra("safetensors").SafetensorError):
            return self._tensors.get_tensor(name).astype(np.float32, copy=False)

    def tokenizer(self) -> Any:
        """The model's tokenizer, ready to `encode`."""
        tokenizers, path = _extra("tokenizers"), self.path("tokenizer.json")
        with _reading(path, Exception):  # The library has no error class of its own.
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        # From tokenizers 1.0 only the compiled form encodes; transformers holds its users to earlier versions.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def fingerprint(self) -> str:
        """A digest of the settings, the weights' size and bytes from all through them. It takes milliseconds."""
        settings = [self.settings(CONFIG), self.settings(PREPROCESSOR)]
        with _reading(self._weights), self._weights.open("rb") as file:
            size = self._weights.stat().st_size
            digest = hashlib.sha256(json.dumps([size, settings], sort_keys=True).encode())
            for offset in np.linspace(0, max(size - _SAMPLE_BYTES, 0), _SAMPLES, dtype=np.int64):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
        return digest.hexdigest()[:32]

    @cached_property
    def _weights(self) -> Path:
        return self.path(WEIGHTS)

    @cached_property
    def _tensors(self) -> Any:
        return _extra("safetensors").safe_open(self._weights, framework="numpy")
