"""Earth mover's distances between sets of image blocks, beside a loop over POT's network simplex."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
import ot

from evjax.ops import emd
from experiments.benchmarks.timing import Case, data_folder
from experiments.datasets import block_sets

_VIDEOS = 48


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    yield _case("6 to 60 blocks", _between(block_sets.generated(rng.integers(6, 61, 100))))
    yield _case("10 to 20 blocks", _between(block_sets.generated(np.random.default_rng(1).integers(10, 21, 100))))
    if folder := data_folder():
        paths = sorted((folder / "video/ucf10").rglob("*.mp4"))
        sets = block_sets.from_videos(paths[:: max(len(paths) // _VIDEOS, 1)])
        yield _case(f"{min(map(len, sets))} to {max(map(len, sets))} real blocks", _between(sets))
    for size, videos in [(2, 100), (4, 100), (13, 100), (60, 60)]:
        yield _case(f"{size} blocks", _between(block_sets.generated([size] * videos)))
    yield _case("30 points in a plane", _between(list(rng.normal(size=(40, 30, 2)))))
    yield _case("400 blocks", _between(block_sets.generated([400] * 4)))


def _between(sets: list[np.ndarray]) -> list[np.ndarray]:
    """The costs for each pair of sets, with the smaller along the rows."""
    sets = sorted(sets, key=len)
    points = np.concatenate(sets).astype(np.float64)
    cost = ot.dist(points, points, metric="euclidean")
    spans = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *map(len, sets)]))]
    return [cost[rows, columns].copy() for rows, columns in itertools.combinations(spans, 2)]


def _case(name: str, costs: list[np.ndarray]) -> Case:
    """POT gets each problem at its own size. Ours are padded to powers of two, as the pipeline pads large sets."""
    groups = defaultdict(list)
    for cost in costs:
        groups[tuple(1 << (size - 1).bit_length() for size in cost.shape)].append(cost)
    batches = [_padded(group, *shape) for shape, group in groups.items()]
    problems = [(*map(ot.unif, cost.shape), cost) for group in groups.values() for cost in group]
    return Case(
        size=f"{len(costs):,} of {name}",
        peer_name="POT",
        ours=lambda: [emd(*batch).cost for batch in batches],
        peer=lambda: np.array([ot.emd2(*problem) for problem in problems]),
        error=lambda ours, expected: np.abs(np.concatenate(ours) / expected - 1).max(),
        tolerance=1e-3,
    )


def _padded(costs: list[np.ndarray], height: int, width: int) -> tuple[jnp.ndarray, ...]:
    sizes = np.array([cost.shape for cost in costs])
    batch = np.stack([np.pad(cost, [(0, height - len(cost)), (0, width - cost.shape[1])]) for cost in costs])
    a, b = np.arange(height) < sizes[:, :1], np.arange(width) < sizes[:, 1:]
    return tuple(jnp.asarray(array, jnp.float32) for array in (batch, a, b))
