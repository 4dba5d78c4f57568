"""Settings for a process that runs nothing but evjax. This module does not import JAX."""

import atexit
import contextlib
import ctypes
import gc
import os
import platform
import warnings
from pathlib import Path
from typing import Any

from evjax.io.storage.cache import COMPILED
from evjax.pipeline.execution.runtime import Runtime

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # From malloc.h.


def configure_process(cache: str | Path | None) -> None:
    """Makes the settings that are global to Python or JAX, and so are not a library's to make."""
    folder = Runtime.of(cache).cache.folder  # Makes a private folder, before JAX can make one that others can read.
    compiled = Path(os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / COMPILED)))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # On a GPU, autotuning may pick other kernels in each process, and one seed would give different bits.
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0")
    # The imports to come make many objects that live to the end, so sweeping them again and again is wasted time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        # By default it hands large blocks back to the system, and each call of XLA pays for their pages again.
        for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 256 << 20), (_M_TOP_PAD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, category: type[Warning], filename: str, *more: Any, **named: Any) -> None:
        """JAX's compiler warns of an entry that a kill or a full disk left half written, but never replaces it."""
        if Path(filename).parts[-3:] != ("jax", "_src", "compiler.py"):
            return show(message, category, filename, *more, **named)
        for path in compiled.glob("*-cache"):
            with contextlib.suppress(OSError):
                path.unlink()

    warnings.showwarning = mend_or_show
