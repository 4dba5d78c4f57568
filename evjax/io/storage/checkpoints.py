"""A pretrained model's files, in a local folder or on the Hugging Face hub. Only safetensors and JSON are read."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import tokenizers

from evjax.errors import UserError
from evjax.io.storage.downloads import fetch, first_line

WEIGHTS, CONFIG, PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
TOKENIZER = "tokenizer.json"
_SAMPLES, _SAMPLE_BYTES = 256, 1024


@contextmanager
def _reading(path: Path, *errors: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except expected as error:
        raise UserError(f"{path}: cannot be read ({first_line(error)}); fetch the model's files again") from error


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
        return self._revision or fetch(self.location, CONFIG, None).parent.name  # Each commit has a folder.

    def path(self, name: str) -> Path:
        """Where a file is. The hub is asked only for one that is not in its cache."""
        folder = Path(self.location).expanduser()
        if folder.is_dir():
            if not (folder / name).is_file():
                raise UserError(
                    f"{folder}: has no {name}; fill the folder with `hf download MODEL --local-dir {folder}`"
                )
            return folder / name
        return fetch(self.location, name, self.revision)

    def settings(self, name: str) -> dict[str, Any]:
        """The content of a JSON file."""
        path = self.path(name)
        with _reading(path, ValueError, TypeError):
            return dict(json.loads(path.read_bytes()))

    def tensor(self, name: str) -> np.ndarray:
        """One tensor, as float32."""
        with _reading(self._weights, safetensors.SafetensorError):
            return self._tensors.get_tensor(name).astype(np.float32, copy=False)

    def tokenizer(self) -> Any:
        """The model's tokenizer, ready to `encode`."""
        path = self.path(TOKENIZER)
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
        return safetensors.safe_open(self._weights, framework="numpy")
