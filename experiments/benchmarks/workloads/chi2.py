"""All-pairs chi-square distances, beside scikit-learn, which uses one core."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

from evjax.ops import chi2_distances
from experiments.benchmarks.timing import Case, data_folder


def cases() -> Iterator[Case]:
    # scikit-learn branches on empty bins, so its time depends on how full the histograms are. Ours does not.
    yield _generated(1000, 1000, bins=1000, filled=0.3)
    if folder := data_folder():
        with np.load(folder / "features" / "office_caltech_surf.npz") as counts:
            yield _case(counts["X_amazon"], counts["X_caltech"], "real SURF words, ")
    yield _generated(1000, 1000, bins=1000, filled=1.0)
    yield _generated(1000, 1000, bins=1000, filled=0.05)
    yield _generated(1000, None, bins=1000, filled=0.3)
    yield _generated(97, 131, bins=333, filled=0.3)
    yield _generated(3001, 2003, bins=100, filled=0.3)
    yield _generated(300, 300, bins=16384, filled=0.3)
    yield _generated(1, 1000, bins=4000, filled=0.3)


def _generated(n: int, m: int | None, bins: int, filled: float) -> Case:
    rng = np.random.default_rng(0)

    def counts(rows: int) -> np.ndarray:
        return rng.geometric(0.3, (rows, bins)) * (rng.random((rows, bins)) < filled)

    return _case(counts(n), None if m is None else counts(m))


def _histograms(counts: np.ndarray) -> np.ndarray:
    return (counts / counts.sum(1, keepdims=True)).astype(np.float32)


def _case(x_counts: np.ndarray, y_counts: np.ndarray | None, kind: str = "") -> Case:
    x, y = _histograms(x_counts), None if y_counts is None else _histograms(y_counts)
    on_device = jnp.asarray(x), None if y is None else jnp.asarray(y)
    other = "itself" if y is None else f"{len(y):,}"
    return Case(
        size=f"{len(x):,} x {other}, {x.shape[1]:,} bins, {kind}{np.mean(x > 0):.0%} filled",
        peer_name="scikit-learn",
        ours=lambda: chi2_distances(*on_device),
        peer=lambda: additive_chi2_kernel(x, y),
        error=lambda ours, kernel: np.abs(ours + kernel / 2).max(),
        tolerance=1e-4,
    )
