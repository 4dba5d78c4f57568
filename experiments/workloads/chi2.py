"""All-pairs chi-square distances, beside scikit-learn, which uses one core."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

from evjax.ops.distances import chi2_distances
from experiments.timing import Case


def cases() -> Iterator[Case]:
    # scikit-learn branches on empty bins, so its time depends on how full the histograms are. Ours does not.
    yield _case(1000, 1000, bins=1000, filled=0.3)
    yield _case(1000, 1000, bins=1000, filled=1.0)
    yield _case(1000, 1000, bins=1000, filled=0.05)
    yield _case(1000, None, bins=1000, filled=0.3)
    yield _case(97, 131, bins=333, filled=0.3)
    yield _case(3001, 2003, bins=100, filled=0.3)
    yield _case(300, 300, bins=16384, filled=0.3)
    yield _case(1, 1000, bins=4000, filled=0.3)


def _case(n: int, m: int | None, bins: int, filled: float) -> Case:
    rng = np.random.default_rng(0)

    def histograms(count: int) -> np.ndarray:
        words = rng.geometric(0.3, (count, bins)) * (rng.random((count, bins)) < filled)
        return (words / words.sum(1, keepdims=True)).astype(np.float32)

    x, y = histograms(n), None if m is None else histograms(m)
    on_device = jnp.asarray(x), None if y is None else jnp.asarray(y)
    return Case(
        size=f"{n:,} x {'itself' if m is None else f'{m:,}'}, {bins:,} bins, {filled:.0%} filled",
        peer_name="scikit-learn",
        ours=lambda: chi2_distances(*on_device),
        peer=lambda: additive_chi2_kernel(x, y),
        error=lambda ours, kernel: np.abs(ours + kernel / 2).max(),
        tolerance=1e-4,
    )
