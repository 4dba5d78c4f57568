"""Solves with the covariance of very many videos: directly while that fits, and otherwise by conjugate gradients."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg

from evjax import ops
from evjax.methods.auto import ridge
from evjax.methods.auto.kernel import MixedKernel
from evjax.methods.fitting import Progress
from evjax.methods.padding import bucket
from evjax.ops.gaussian.posterior import product
from evjax.records import LargeProblem

_SIDE, _STRIP = 2048, 512
_MOST_DIRECT = 8000  # Rows. A factorisation of more takes gigabytes, and is slower than conjugate gradients.
_MOST_KEPT = 4e9  # Bytes of tiles, which is all of them up to 62,000 rows. The rest are made again for every product.
_LANDMARKS = 512
_TOLERANCE, _MOST_STEPS = 1e-2, 200  # The residual, as a share of the targets.


@jax.jit
def _mixed_tile(
    distances: jax.Array, family: jax.Array, gamma: jax.Array, factors: jax.Array, mean: jax.Array
) -> jax.Array:
    """Less its mean, a kernel keeps enough digits in float16."""
    kernels = (
        factor * ops.kernel_values(*each) for factor, *each in zip(factors, distances, family, gamma, strict=True)
    )
    return (sum(kernels) - mean).astype(jnp.float16)


@jax.jit
def _both_products(tile: jax.Array, right: jax.Array, left: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`tile @ right` and `tile.T @ left`, by strips that stay in the processor's cache between the two."""

    def add_strip(total: jax.Array, strips: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        strip = strips[0].astype(jnp.float32)
        return total + product(strips[1].T, strip), product(strip, right)

    height = math.gcd(len(tile), _STRIP)
    strips = tile.reshape(-1, height, len(tile)), left.reshape(-1, height, left.shape[1])
    lower, upper = jax.lax.scan(add_strip, jnp.zeros_like(right.T), strips)
    return upper.reshape(left.shape), lower.T


class TiledKernel:
    """The mixed kernel among all the rows, as the tiles of one triangle. Tiles take the rows in the given `order`."""

    def __init__(self, problem: LargeProblem, mixed: MixedKernel, order: np.ndarray, progress: Progress) -> None:
        self._problem, self._mixed, self._mean = problem, mixed, np.float32(mixed.kernel.mean())
        self._side = min(bucket(len(order)), _SIDE)
        self._blocks = np.split(order, range(self._side, len(order), self._side))
        self._pairs = [(a, b) for b in range(len(self._blocks)) for a in range(b + 1)]
        kept = self._pairs[: int(_MOST_KEPT / 2 / self._side**2)]
        self._kept = dict(progress(self._made(kept), len(kept), "Comparing videos"))

    def columns(self, chosen: np.ndarray) -> np.ndarray:
        """[rows, chosen]."""
        measure, found = self._problem.distances_to(chosen), np.empty((sum(map(len, self._blocks)), len(chosen)))
        for block in self._blocks:
            found[block] = np.asarray(self._tile(measure(block), len(chosen)))[: len(block)].astype(float) + self._mean
        return found

    def among(self, mask: np.ndarray) -> np.ndarray:
        """The dense kernel of the rows in `mask`."""
        places, dense = mask.cumsum() - 1, np.empty((mask.sum(),) * 2, np.float32)
        for (a, b), tile in self._tiles(mask):
            rows, columns = (np.flatnonzero(mask[self._blocks[each]]) for each in (a, b))
            values = np.asarray(tile)[rows][:, columns].astype(np.float32) + self._mean
            rows, columns = places[self._blocks[a][rows]], places[self._blocks[b][columns]]
            dense[np.ix_(rows, columns)], dense[np.ix_(columns, rows)] = values, values.T
        return dense

    def times(self, x: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The product with `x`, which is 0 outside `mask`. Only the rows within `mask` are right."""
        parts = [
            jnp.asarray(np.pad(x[block], ((0, self._side - len(block)), (0, 0))), jnp.float32) for block in self._blocks
        ]
        total = np.tile(self._mean * x.sum(0), (len(x), 1))
        for (a, b), tile in self._tiles(mask):
            upper, lower = jax.device_get(_both_products(tile, parts[b], parts[a]))
            total[self._blocks[a]] += upper[: len(self._blocks[a])]
            total[self._blocks[b]] += lower[: len(self._blocks[b])] * (a != b)
        return total

    def _tiles(self, mask: np.ndarray) -> Iterator[tuple[tuple[int, int], jax.Array]]:
        is_used = [mask[block].any() for block in self._blocks]
        wanted = [(a, b) for a, b in self._pairs if is_used[a] and is_used[b]]
        yield from ((pair, self._kept[pair]) for pair in wanted if pair in self._kept)
        yield from self._made([pair for pair in wanted if pair not in self._kept])

    def _made(self, pairs: list[tuple[int, int]]) -> Iterator[tuple[tuple[int, int], jax.Array]]:
        for column, same in itertools.groupby(pairs, lambda pair: pair[1]):
            measure = self._problem.distances_to(self._blocks[column])
            yield from ((pair, self._tile(measure(self._blocks[pair[0]]), self._side)) for pair in same)

    def _tile(self, distances: np.ndarray, width: int) -> jax.Array:
        if distances.shape[1:] != (self._side, width):
            distances = np.pad(
                distances, ((0, 0), (0, self._side - distances.shape[1]), (0, width - distances.shape[2]))
            )
        return _mixed_tile(distances, self._mixed.family, self._mixed.gamma, self._mixed.factors, self._mean)


@dataclass
class Covariance:
    """Of the labels: `kernel + 1` within a domain and `transfer kernel` across, plus the noise. Arrays are [rows]."""

    kernel: TiledKernel
    is_target: np.ndarray
    transfer: float
    noises: np.ndarray
    groups: np.ndarray
    group_noises: np.ndarray  # What a row shares with the others of its group.

    def times(self, x: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The product with `x` [rows, outputs]; see `TiledKernel.times` for `mask`."""
        mask = np.ones(len(x), bool) if mask is None else mask
        # The larger domain goes through every tile, and the smaller only through its own.
        is_rare = self.is_target == (self.is_target.mean() < 0.5)
        scale, rare = np.where(is_rare, self.transfer, 1)[:, None], is_rare[:, None]
        total = scale * self.kernel.times(scale * x, mask) + np.where(rare, (x * rare).sum(0), (x * ~rare).sum(0))
        total += rare * (1 - self.transfer**2) * self.kernel.times(x * rare, mask & is_rare)
        shared, roots = np.zeros((self.groups.max() + 1, x.shape[1])), np.sqrt(self.group_noises)[:, None]
        np.add.at(shared, self.groups, roots * x)
        return total + self.noises[:, None] * x + roots * shared[self.groups]

    def solve(self, targets: np.ndarray, mask: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
        """The coefficients from the rows in `mask`, 0 for the others; and whether they converged."""
        mask = np.ones(len(targets), bool) if mask is None else mask
        solver = self._solve_directly if mask.sum() <= _MOST_DIRECT else self._solve_iteratively
        # Matching volumes can give negative eigenvalues, which grow with the rows. More noise lifts them.
        for _ in range(20):
            coef, has_converged = solver(targets * mask[:, None], mask)
            if np.isfinite(coef).all():
                break
            self.noises = self.noises + self.noises.min()
        return coef, has_converged

    def _across(self, kernel: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Turns the kernel between these rows and columns into their covariance without noise, in place."""
        is_same = self.is_target[rows, None] == self.is_target[columns]
        return np.add(np.multiply(kernel, self.transfer, out=kernel, where=~is_same), is_same, out=kernel)

    def _solve_directly(self, targets: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, bool]:
        rows, coef = np.flatnonzero(mask), np.zeros(targets.shape)
        dense = self._across(self.kernel.among(mask), rows, rows)
        a, b = np.nonzero(self.groups[rows, None] == self.groups[rows])
        dense[a, b] += (
            np.sqrt(self.group_noises[rows[a]] * self.group_noises[rows[b]]) + (a == b) * self.noises[rows[a]]
        )
        coef[rows] = ridge.solve(dense, targets[rows])
        return coef, True

    def _solve_iteratively(self, targets: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, bool]:
        """Preconditioned conjugate gradients, for all the columns in step. NaN if the matrix is not definite."""
        precondition, coef, residual = self._nystrom_inverse(mask), np.zeros(targets.shape), targets.astype(float)
        direction, fit, enough = (
            np.zeros(targets.shape),
            np.ones(targets.shape[1]),
            _TOLERANCE * np.linalg.norm(targets, axis=0),
        )
        for _ in range(_MOST_STEPS):
            if (np.linalg.norm(residual, axis=0) <= enough).all():
                return coef, True
            preconditioned, last_fit = precondition(residual), fit
            fit = np.sum(residual * preconditioned, 0) + 1e-300
            direction = preconditioned + fit / last_fit * direction
            moved = self.times(direction, mask) * mask[:, None]
            if ((curvature := np.sum(direction * moved, 0)) < 0).any():
                return coef + np.nan, False
            step = fit / (curvature + 1e-300)
            coef, residual = coef + step * direction, residual - step * moved
        return coef, False

    def _nystrom_inverse(self, mask: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Inverts a low-rank approximation from some landmark rows, plus a diagonal, by Woodbury's identity."""
        rng, domains = np.random.default_rng(0), (np.flatnonzero(mask & (self.is_target == each)) for each in (0, 1))
        few, many = sorted(map(rng.permutation, domains), key=len)
        landmarks = np.append(few[: _LANDMARKS // 4], many)[:_LANDMARKS]
        factor = self._across(self.kernel.columns(landmarks), np.arange(len(mask)), landmarks)
        values, vectors = np.linalg.eigh(factor[landmarks])
        prior_variance, is_clear = factor[landmarks].diagonal().mean(), values > 0.02
        factor = factor @ (vectors[:, is_clear] / np.sqrt(values[is_clear])) * mask[:, None]
        unexplained = np.mean((prior_variance - np.einsum("nk,nk->n", factor, factor))[mask].clip(0))
        roots = np.sqrt(self.noises + self.group_noises + unexplained)[:, None]
        factor /= roots
        inner = linalg.cho_factor(np.eye(factor.shape[1]) + factor.T @ factor)
        return lambda x: (x / roots - factor @ linalg.cho_solve(inner, factor.T @ (x / roots))) / roots
