"""Shows the cache's size, and clears it."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from evjax.errors import UserError
from evjax.io.storage.cache import KINDS, Cache, cache_folder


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
