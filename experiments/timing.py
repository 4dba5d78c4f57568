"""Times one op beside its peer."""

import os
import time
from collections.abc import Callable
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


def measure(case: Case) -> Timing:
    first_seconds, _ = _clock(case.ours)
    seconds, answer = _best(case.ours)
    peer_seconds, expected = _best(case.peer)
    return Timing(first_seconds, seconds, peer_seconds, float(case.error(answer, expected)))
