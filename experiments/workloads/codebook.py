"""Nearest words and codebook training, beside scikit-learn's k-means from the same words for the same steps."""

from collections.abc import Iterator

import jax
import numpy as np
from sklearn.cluster import KMeans

from evjax import ops
from experiments.timing import Case

_STEPS = 10


def _cases(rows: int, dim: int, words: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(200, dim))[rng.integers(200, size=rows)] + rng.normal(size=(rows, dim))).astype(np.float32)
    peer, size = KMeans(words, init=x[:words], n_init=1, max_iter=_STEPS, tol=0), f"{rows:,} x {dim}, {words:,} words"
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
    for shape in ((50_000, 128, 2500), (40_001, 48, 1000), (1_003, 96, 50)):
        yield from _cases(*shape)
