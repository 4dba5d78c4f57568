"""Robust PCA, until the low-rank part is within 1e-4 of the truth. Each side gets a tolerance that just does that.

Real frames have no known truth. There, the error is by how much our objective exceeds the peer's.
"""

from collections.abc import Iterator

import jax
import numpy as np
from pyrpca import rpca_pcp_ialm

from evjax import ops
from experiments.benchmarks.timing import Case, data_folder
from experiments.references.low_rank import corrupted


def _case(rows: int, columns: int, rank: int) -> Case:
    matrix, truth = corrupted(rows, columns, rank, 0.05, spread=rank**-0.25)
    on_device = jax.device_put(matrix.astype(np.float32))
    return Case(
        f"{rows:,} x {columns}, rank {rank}",
        "pyrpca",
        lambda: ops.constrained_low_rank(on_device, tol=5e-5).low_rank,
        lambda: rpca_pcp_ialm(matrix, max(rows, columns) ** -0.5, tol=5e-5, verbose=False)[0],
        lambda ours, _: float(np.linalg.norm(ours - truth) / np.linalg.norm(truth)),
        1e-4,
    )


def _surveillance(frames: np.ndarray) -> Case:
    matrix = frames.reshape(len(frames), -1).T / 255
    on_device, sparsity = jax.device_put(matrix.astype(np.float32)), len(matrix) ** -0.5

    def objective(low_rank: np.ndarray) -> float:
        return np.linalg.norm(low_rank, "nuc") + sparsity * np.abs(matrix - low_rank).sum()

    return Case(
        f"{len(matrix):,} pixels x {len(frames)} real frames",
        "pyrpca",
        lambda: ops.constrained_low_rank(on_device, tol=5e-5).low_rank,
        lambda: rpca_pcp_ialm(matrix, sparsity, tol=5e-5, verbose=False)[0],
        lambda ours, expected: max(objective(np.asarray(ours, float)) / objective(expected) - 1, 0),
        1e-4,
    )


def cases() -> Iterator[Case]:
    yield from (_case(*shape) for shape in ((3000, 93, 5), (150, 61, 3), (20_011, 93, 5), (400, 400, 20)))
    if folder := data_folder():
        yield _surveillance(np.load(folder / "features/escalator.npz")["frames"][:100, ::2, ::2])
