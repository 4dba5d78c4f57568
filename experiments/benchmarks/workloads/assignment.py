"""Batches of exact assignment problems, beside a loop over SciPy's solver."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from scipy.optimize import linear_sum_assignment

from evjax.ops import assignment_cost
from experiments.benchmarks.timing import Case


def cases() -> Iterator[Case]:
    for problems, size in [(100_000, 8), (1_000, 8), (1_000_003, 8), (30_011, 5), (200, 64)]:
        yield _case(problems, size)


def _case(problems: int, size: int) -> Case:
    cost = np.random.default_rng(0).random((problems, size, size), np.float32)
    on_device = jnp.asarray(cost)

    def peer() -> np.ndarray:
        columns = np.array([linear_sum_assignment(problem)[1] for problem in cost])
        return np.take_along_axis(cost, columns[..., None], axis=2).mean((1, 2))

    return Case(
        size=f"{problems:,} of {size} x {size}",
        peer_name="SciPy",
        ours=lambda: assignment_cost(on_device),
        peer=peer,
        error=lambda ours, expected: np.abs(ours - expected).max(),
        tolerance=1e-6,
    )
