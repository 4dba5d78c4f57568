"""Keeps the cache within its size, by deleting the entries that were used longest ago.

A running job holds a lease, which is a file that says when it began. Using an entry renews the entry's time, so all
that a running job has used is newer than its lease, and is left alone.
"""

import contextlib
import hashlib
import math
import os
import secrets
import socket
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from evjax.errors import UserError, log
from evjax.io.storage.cache import KINDS, Cache, Entry

LIMIT_VARIABLE, DEFAULT_GB = "EVJAX_CACHE_GB", 20.0
_LONGEST_JOB = 7 * 24 * 3600  # Seconds. A job on another machine cannot be asked whether it still runs.


def size_limit() -> float:
    """The bytes that the cache may keep between jobs."""
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or str(DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if (gigabytes := float(text)) >= 0:
            return gigabytes * 1e9
    raise UserError(f"{LIMIT_VARIABLE} must be a number of gigabytes, or inf for no limit, not {text!r}")


def size_of(entry: Entry) -> int:
    """The bytes that an entry takes on disk."""
    with contextlib.suppress(OSError):
        return entry.path.stat().st_size
    return 0


def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]


def _lease_times(cache: Cache) -> list[float]:
    """When each running job began. The leases of jobs that were killed are removed."""
    times = []
    for lease in cache.folder.glob("*.lease"):
        with contextlib.suppress(OSError, ValueError):
            (host, process, _), began = lease.stem.split("-"), lease.stat().st_mtime
            if psutil.pid_exists(int(process)) if host == _host() else time.time() - began < _LONGEST_JOB:
                times.append(began)
            else:
                lease.unlink()
    return times


@contextlib.contextmanager
def leased(cache: Cache) -> Iterator[None]:
    """Protects what is used within the block. Afterwards, a cache that has grown is brought back within its size."""
    limit, began = size_limit(), math.inf
    lease = cache.folder / f"{_host()}-{os.getpid()}-{secrets.token_hex(6)}.lease"
    with contextlib.suppress(OSError, UserError):  # Nothing can be added to a read-only cache, or taken from it.
        cache.create()
        lease.touch()
        began = lease.stat().st_mtime  # By the clock that stamps new entries.
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            lease.unlink()
    with contextlib.suppress(OSError):  # Somebody may be clearing the cache.
        folders = (folder for kind in KINDS for folder in cache.folder.glob(f"{kind}/??"))
        if math.isfinite(limit) and any(folder.stat().st_mtime >= began for folder in folders):
            _trim(cache, limit, began)


def _last_use(status: os.stat_result) -> float:
    return max(status.st_atime, status.st_mtime)


def _trim(cache: Cache, limit: float, began: float) -> None:
    files: list[tuple[float, int, Path]] = []
    for _, path in cache.files():
        with contextlib.suppress(OSError):
            files.append((_last_use(status := path.stat()), status.st_size, path))
    excess, in_use = sum(size for _, size, _ in files) - limit, min(_lease_times(cache), default=math.inf)
    latest = -math.inf
    for used, size, path in sorted(files):
        if excess <= 0 or used >= in_use:
            break
        with contextlib.suppress(OSError):
            if _last_use(path.stat()) == used:  # Otherwise a job that has just begun is using it.
                path.unlink()
                excess, latest = excess - size, used
    if latest >= began:
        log.warning(
            "%s: this job's results outgrew the cache's %g GB, so some were not kept; %s sets its size",
            *(cache.folder, limit / 1e9, LIMIT_VARIABLE),
        )


def discard(cache: Cache, entries: Iterable[Entry]) -> None:
    """Deletes entries that this job made and has finished with, unless another job is running and might use them."""
    if (paths := [entry.path for entry in entries]) and len(_lease_times(cache)) <= 1:
        for path in paths:
            with contextlib.suppress(OSError):
                path.unlink()
