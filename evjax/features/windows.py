"""Overlapping windows over a clip's descriptors."""

from collections.abc import Iterable, Iterator

import numpy as np

from evjax.records import Descriptors

_LAG_FRAMES = 64  # No descriptor comes after one whose moment is later by more than this.


def in_windows(chunks: Iterable[Descriptors], spans: np.ndarray, rate: float) -> Iterator[Descriptors]:
    """Each window's descriptors, in a new copy. Holds only those that a window still needs."""
    chunks = iter(chunks)
    held = next(chunks)
    for start, end in spans:
        while (
            held.positions[:, 0].max(initial=0) < end + _LAG_FRAMES / rate and (chunk := next(chunks, None)) is not None
        ):
            held = Descriptors.join([held[held.positions[:, 0] >= start], chunk])
        yield held[(held.positions[:, 0] >= start) & (held.positions[:, 0] < end)]
