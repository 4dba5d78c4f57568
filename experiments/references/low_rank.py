"""Low-rank matrices with sparse errors, whose parts are known."""

import numpy as np
from numpy.typing import ArrayLike


def corrupted(rows: int, columns: int, rank: int, share: float, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """A product of N(0, spread^2) factors with +-1 added to `share` of its entries; and the product itself."""
    rng = np.random.default_rng(0)
    truth = rng.normal(0, spread, (rows, rank)) @ rng.normal(0, spread, (rank, columns))
    is_hit = rng.permutation(truth.size).reshape(truth.shape) < share * truth.size
    return truth + is_hit * rng.choice([-1, 1], truth.shape), truth


def rank(matrix: ArrayLike) -> int:
    return int(np.linalg.matrix_rank(np.asarray(matrix, float), rtol=1e-4))
