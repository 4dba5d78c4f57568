"""Times one op beside its peer."""

import ctypes
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax


def data_folder() -> Path | None:
    """Where the real videos and features are. Without it, only generated inputs are timed."""
    return Path(folder) if (folder := os.environ.get("EVJAX_DATA")) else None


@dataclass(frozen=True)
class Case:
    """One workload. Both sides solve the same input."""

    size: str
    peer_name: str
    ours: Callable[[], Any]
    peer: Callable[[], Any]
    error: Callable[[Any, Any], float]  # Of our answer, given the peer's.
    tolerance: float


@dataclass(frozen=True)
class Timing:
    first_seconds: float  # With compilation.
    seconds: float
    peer_seconds: float
    error: float
    peak_bytes: int  # What one run of ours adds to the memory of its device.


def _clock(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = jax.block_until_ready(work())
    return time.perf_counter() - start, answer


def _best(work: Callable[[], Any], budget: float = 2.0, most: int = 20) -> tuple[float, Any]:
    """The fastest of as many runs as fit in `budget` seconds."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        seconds, answer = _clock(work)
        times.append(seconds)
    return min(times), answer


def _bytes_in_use() -> int:
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_in_use"]
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _peak_bytes(work: Callable[[], Any]) -> int:
    """Sampled while the work runs in another thread. Linux only."""
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise this run reuses what earlier ones freed, unseen.
    before = peak = _bytes_in_use()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(_clock, work)
        while not run.done():
            peak = max(peak, _bytes_in_use())
    return max(peak, _bytes_in_use()) - before


def measure(case: Case) -> Timing:
    first_seconds, _ = _clock(case.ours)
    seconds, answer = _best(case.ours)
    peer_seconds, expected = _best(case.peer)
    return Timing(first_seconds, seconds, peer_seconds, float(case.error(answer, expected)), _peak_bytes(case.ours))
