"""Nearest words and codebook training, beside scikit-learn's k-means from the same words for the same steps."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from sklearn.cluster import KMeans

from evjax import ops
from experiments.benchmarks.timing import Case, data_folder
from experiments.datasets import block_sets

_STEPS = 10


def _clustered(rows: int, dim: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return (rng.normal(size=(200, dim))[rng.integers(200, size=rows)] + rng.normal(size=(rows, dim))).astype(np.float32)


def _sift(videos: Path, rows: int) -> np.ndarray:
    """Descriptors from a frame every few seconds of videos drawn at random."""
    rng, found = np.random.default_rng(0), []
    for path in rng.permutation(sorted(map(str, videos.glob("*/*")))):
        found += block_sets.sift_descriptors(Path(path), rate=0.3)
        if sum(map(len, found)) >= rows:
            break
    return rng.permutation(np.concatenate(found))[:rows]


def _cases(x: np.ndarray, words: int, kind: str = "") -> Iterator[Case]:
    peer = KMeans(words, init=x[:words], n_init=1, max_iter=_STEPS, tol=0)
    size = f"{len(x):,} x {x.shape[1]}{kind}, {words:,} words"
    on_device, start = jax.device_put((x, x[:words]))

    def inertia(centres: np.ndarray) -> float:
        return float(np.sum((x - centres[ops.nearest_word(x, centres)]) ** 2, dtype=float))

    yield Case(
        f"training, {size}",
        "scikit-learn",
        lambda: ops.fit_codebook(on_device, start, tol=0.0, max_steps=_STEPS).words,
        lambda: peer.fit(x).cluster_centers_,
        lambda ours, theirs: abs(inertia(np.asarray(ours)) / inertia(theirs) - 1),
        1e-3,
    )
    centres = jax.device_put(peer.cluster_centers_)
    yield Case(
        f"nearest, {size}",
        "scikit-learn",
        lambda: ops.nearest_word(on_device, centres),
        lambda: peer.predict(x),
        lambda ours, theirs: np.mean(np.asarray(ours) != theirs),
        1e-3,
    )


def cases() -> Iterator[Case]:
    yield from _cases(_clustered(50_000, 128), 2500)
    if folder := data_folder():
        yield from _cases(_sift(folder / "video" / "ucf10", 50_000), 2500, " of real SIFT")
    yield from _cases(_clustered(40_001, 48), 1000)
    yield from _cases(_clustered(1_003, 96), 50)
