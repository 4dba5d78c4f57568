"""Looks after the cache, and after a process that runs nothing but evjax. It does not import JAX."""

import atexit
import contextlib
import gc
import os
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from evjax.errors import UserError
from evjax.io.storage.cache import COMPILED, KINDS, Cache, cache_folder
from evjax.pipeline.execution.runtime import Runtime

_COMPILED_FAULT = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '([\w<>.-]+)'")


class CacheSizes(NamedTuple):
    folder: Path
    bytes: dict[str, int]  # By kind of entry, largest first.


def cache_sizes(cache: str | Path | None = None) -> CacheSizes:
    """The room that the cache takes. `cache` is as for `train`."""
    folder, sizes = cache_folder(cache), Counter[str]()
    for kind, path in Cache(folder).files():
        with contextlib.suppress(FileNotFoundError):  # Another run may be at work.
            sizes[kind] += path.stat().st_size
    return CacheSizes(folder, dict(sizes.most_common()))


def clear_cache(cache: str | Path | None = None) -> None:
    """Deletes what evjax keeps in the cache folder, and nothing else there."""
    folder = cache_folder(cache)
    for _, path in list(Cache(folder).files()):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise UserError(f"{path}: cannot be deleted: {error.strerror}") from None
    for kind in KINDS:
        for each in (*folder.glob(f"{kind}/??"), folder / kind):
            with contextlib.suppress(OSError):  # Unless it is empty.
                each.rmdir()


def own_the_process(cache: str | Path | None) -> None:
    """Makes the settings that are global to Python or JAX, and so are not a library's to make."""
    folder = Runtime.of(cache).cache.folder  # Makes a private folder, before JAX can make one that others can read.
    compiled = Path(os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / COMPILED)))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # On a GPU, autotuning may pick other kernels in each process, and one seed would give different bits.
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0")
    # The imports to come make many objects that live to the end, so sweeping them again and again is wasted time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        """Deletes a compiled entry that a kill or a full disk left half written, and shows any other warning.

        JAX compiles such a function anew, but never replaces its entry. Only the warning says which entry it is.
        """
        if not (fault := _COMPILED_FAULT.match(str(message))):
            return show(message, *details, **more)
        for path in compiled.glob(f"{fault[1]}-*-cache"):
            with contextlib.suppress(OSError):
                path.unlink()

    warnings.showwarning = mend_or_show
