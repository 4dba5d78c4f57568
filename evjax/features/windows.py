"""Overlapping windows over a clip's descriptors."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from evjax.records import Descriptors

_LAG_FRAMES = 64  # Extractors return a descriptor no later than this after its moment.


def window_spans(duration: float, seconds: float) -> np.ndarray:
    """[windows, 2] starts and ends that cover the clip evenly, each overlapping the next by half or a little more.

    >>> window_spans(4.0, 2.0).tolist(), window_spans(1.5, 2.0).tolist()
    ([[0.0, 2.0], [1.0, 3.0], [2.0, 4.0]], [[0.0, 1.5]])
    """
    seconds = min(seconds, duration)
    starts = np.linspace(0, duration - seconds, 1 + math.ceil(2 * (duration - seconds) / seconds - 1e-6))
    return np.stack([starts, starts + seconds], axis=1)


def in_windows(chunks: Iterable[Descriptors], spans: np.ndarray, rate: float) -> Iterator[Descriptors]:
    """Each window's descriptors, timed from its start. Holds only those that a window still needs."""
    chunks = iter(chunks)
    held = next(chunks)
    for start, end in spans:
        while (
            held.positions[:, 0].max(initial=0) < end + _LAG_FRAMES / rate and (chunk := next(chunks, None)) is not None
        ):
            held = Descriptors.join([held[held.positions[:, 0] >= start], chunk])
        window = held[(held.positions[:, 0] >= start) & (held.positions[:, 0] < end)]
        window.positions[:, 0] -= start
        yield window
