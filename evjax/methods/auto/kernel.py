"""One kernel for each channel, mixed by how well each predicts labels that it has not seen."""

from typing import NamedTuple

import numpy as np

from evjax import ops
from evjax.methods.auto import ridge
from evjax.methods.auto.source import with_noise
from evjax.methods.padding import pad
from evjax.ops.learning.kernels import gaussian, laplacian
from evjax.records import Problem

_WIDTH = 1.5  # The exponent of either kernel at the root-mean-square distance.
_PROBES = 128  # Videos on which a distance is tested for being Euclidean.
_JUDGES = 512  # Source videos on which channels are compared.
_TRIAL_NOISE = 0.3
# How far evidence moves a weight from equal. The target's few labels say little, so they count for little.
_SKILL_FLOOR, _ALIGNMENT = 0.15, 2.0


class Mixed(NamedTuple):
    kernel: np.ndarray  # [videos, videos], positive semi-definite.
    family: np.ndarray  # [channels]
    gamma: np.ndarray  # [channels]
    weights: np.ndarray  # [channels], which sum to 1.
    factors: np.ndarray  # [channels]: of each plain kernel in the mixture.


def _is_euclidean(distances: np.ndarray) -> bool:
    """Only then is a Gaussian kernel positive semi-definite."""
    step = -(-len(distances) // _PROBES)
    squares = distances[::step, ::step].astype(float) ** 2
    values = np.linalg.eigvalsh(squares.mean(0) + squares.mean(1, keepdims=True) - squares - squares.mean())
    return bool(values[0] > -1e-3 * values[-1])


def _merit(kernel: np.ndarray, problem: Problem, y: np.ndarray) -> float:
    source, target_rows = np.flatnonzero(~problem.is_target), np.flatnonzero(problem.is_target)
    skill = 0.0
    if len(judges := source[:: max(-(-len(source) // _JUDGES), 1)]):
        groups, targets = problem.groups[judges], y[judges] - y[judges].mean(0)
        noisy = with_noise(kernel[np.ix_(judges, judges)], groups, _TRIAL_NOISE)
        skill = ridge.skill(ridge.held_out(noisy, targets, groups), targets)
    near, targets = kernel[np.ix_(target_rows, target_rows)], y[target_rows] - y[target_rows].mean(0)
    apart = problem.groups[target_rows, None] != problem.groups[target_rows]
    alignment = ridge.correlation(
        (near - near.mean(0) - near.mean(1, keepdims=True))[apart], (targets @ targets.T)[apart]
    )
    return (skill + _SKILL_FLOOR) ** 2 * float(np.exp(_ALIGNMENT * alignment))


def mixed_kernel(problem: Problem, y: np.ndarray, weigh: bool) -> Mixed:
    """`y` is [labelled, classes] of 0 and 1."""
    labelled, videos = len(y), problem.distances.shape[1]
    total, rows = np.zeros((videos, videos), np.float32), []
    for distances in problem.distances:
        mean_square = float(np.mean(distances[:labelled, :labelled] ** 2)) or 1.0
        family, gamma = (
            (gaussian, _WIDTH / mean_square) if _is_euclidean(distances) else (laplacian, _WIDTH**2 / mean_square)
        )
        index = ops.KERNEL_FAMILIES.index(family)
        kernel = np.asarray(ops.kernel_values(pad(distances, 2), index, gamma))[:videos, :videos]
        scale = 1 / max(1 - float(kernel[:labelled, :labelled].mean()), 1e-3)  # Gives the videos a variance of 1.
        merit = _merit(scale * kernel, problem, y) if weigh and len(problem.distances) > 1 else 1.0
        total += merit * scale * kernel
        rows.append((index, gamma, merit, merit * scale))
    families, gammas, merits, factors = np.array(rows).T
    kernel = _made_definite(total / np.float32(merits.sum()))
    return Mixed(
        kernel, families.astype(np.int32), gammas.astype(np.float32), merits / merits.sum(), factors / merits.sum()
    )


def _made_definite(kernel: np.ndarray) -> np.ndarray:
    """Matching volumes can give negative eigenvalues. Twice the diagonal that lifts them leaves a safe margin."""
    identity = np.eye(len(kernel), dtype=np.float32)
    for lift in 0.005 * 2.0 ** np.arange(24, dtype=np.float32):
        if np.isfinite(ridge.solve(kernel + lift * identity, identity[:, :1])).all():
            break
    return kernel + 2 * lift * identity
