"""One kernel for each channel, mixed with the weights and the width that the labels favour."""

from typing import NamedTuple

import jax
import numpy as np

from evjax import ops
from evjax.methods.auto import ridge
from evjax.methods.padding import pad
from evjax.ops.compiling import quickly_compiled
from evjax.records import Problem

_PROBES = 128  # Videos on which a distance is tested for being Euclidean.
_LABELLED, _UNLABELLED = 256, 64  # The most videos of one domain that the hyperparameters are learned from.
_KEPT = 0.3  # Of the logarithm of what a channel gains or loses within its feature.
_VETO = 0.25  # Of the best feature's share in the source, under which a feature loses weight in the target too.
_LOW_PRIOR = 0.25  # Of the median channel's prior.
_GAUSSIAN, _LAPLACIAN = 0, 1  # Indices into `ops.KERNEL_FAMILIES`.


class MixedKernel(NamedTuple):
    kernel: np.ndarray  # [videos, videos], positive definite, and with a variance of 1 among the videos.
    family: np.ndarray  # [channels]
    gamma: np.ndarray  # [channels]
    factors: np.ndarray  # [channels]: of each plain kernel in the mixture.
    lift: float  # What `kernel` has on its diagonal beyond that mixture.


def _is_euclidean(distances: np.ndarray) -> bool:
    """Only then is a Gaussian kernel positive semi-definite."""
    step = -(-len(distances) // _PROBES)
    squares = distances[::step, ::step].astype(float) ** 2
    values = np.linalg.eigvalsh(squares.mean(0) + squares.mean(1, keepdims=True) - squares - squares.mean())
    return bool(values[0] > -1e-3 * values[-1])


class ChannelKernels:
    """Each channel's kernel at width 1: Gaussian if its distance is Euclidean, and otherwise Laplacian."""

    def __init__(self, problem: Problem) -> None:
        self._distances = problem.distances
        self._is_euclidean = np.array(list(map(_is_euclidean, problem.distances)))
        self._mean_squares = np.array([float(np.mean(each**2)) or 1.0 for each in problem.distances])
        given = problem.channel_priors
        self.prior_weights = np.ones(len(problem.distances), np.float32) if given is None else given.astype(np.float32)
        self._events, features = len(problem.labels), problem.channel_features
        apart, relative = np.arange(len(problem.distances)), self.prior_weights / np.median(self.prior_weights)
        # A channel that is seldom of use can be all that tells some events apart. It competes alone, with a handicap.
        is_rare = relative < _LOW_PRIOR
        features = apart if features is None else np.where(is_rare, len(apart) + apart, features)
        self._features, self._handicaps = np.unique(features, return_inverse=True)[1], np.where(is_rare, relative, 1)

    def _exponents(self, rows: np.ndarray) -> np.ndarray:
        squares = self._distances[:, rows[:, None], rows] ** 2 / self._mean_squares[:, None, None]
        return np.where(self._is_euclidean[:, None, None], squares, np.sqrt(squares)).astype(np.float32)

    def learn(
        self, rows: tuple[np.ndarray, np.ndarray, np.ndarray], y: np.ndarray, groups: np.ndarray, outputs: float
    ) -> ops.GpHyperparameters:
        """`rows` are those of the source, the labelled target and the unlabelled videos; `y` is [videos, classes]."""

        def sample(labelled: np.ndarray, unlabelled: np.ndarray) -> tuple[ops.GpSample, np.ndarray]:
            # Videos of one group and label are near copies, and would reward a channel for telling the scene.
            firsts = np.unique(np.column_stack([groups, y])[labelled], axis=0, return_index=True)[1]
            unlabelled, labelled = _evenly(unlabelled, _UNLABELLED), _evenly(labelled[np.sort(firsts)], _LABELLED)
            chosen = np.append(unlabelled, labelled)
            is_labelled = np.arange(len(chosen)) >= len(unlabelled)
            arrays = pad(y[chosen].T).T, pad(is_labelled), pad(~is_labelled)
            return ops.GpSample(pad(self._exponents(chosen), 2), *arrays), chosen  # type: ignore[arg-type]

        source, target, unlabelled = rows
        own, given = sample(target, unlabelled), sample(source, source[:0]) if len(source) else None
        found = jax.device_get(
            quickly_compiled(ops.learn_gp_hyperparameters)(
                own[0], given and given[0], self.prior_weights, np.float32(outputs)
            )
        )
        weights = self._within_features(found.weights)
        if self._features.any():
            domains = [own] if given is None else [own, given]
            own_shares, *others = (
                self._among_features(videos, groups[chosen], weights, float(found.width)) for videos, chosen in domains
            )
            # A feature that suits the source may be blind on the target. So the source only vetoes, if it has a choice.
            has_pairs = y[own[1], : self._events].sum(0).max() > 1
            for shares in others:
                own_shares = own_shares * np.minimum(shares / (_VETO * shares.max()), 1) if has_pairs else shares
            weights *= own_shares[self._features]
            weights *= self._handicaps
        return found._replace(weights=weights / weights.sum())

    def _within_features(self, weights: np.ndarray) -> np.ndarray:
        """Each channel's share of its feature, drawn back towards what it was before any label was seen.

        The labels favour whichever channel suits their own footage. Other footage, such as that at a low frame rate,
        may spoil just that one, and the others then have to carry the model.
        """
        shares = self.prior_weights * (weights / self.prior_weights) ** _KEPT
        return (shares / np.bincount(self._features, shares)[self._features]).astype(np.float32)

    def _among_features(self, videos: ops.GpSample, groups: np.ndarray, within: np.ndarray, width: float) -> np.ndarray:
        n, kernels = len(groups), np.exp(-np.float32(width) * videos.distances)
        kernels *= (within / np.maximum(1 - kernels[:, :n, :n].mean((1, 2)), 1e-3))[:, None, None]
        by_feature = np.array([kernels[self._features == each].sum(0) for each in range(self._features.max() + 1)])
        masks = videos.is_labelled, videos.is_unlabelled
        targets = videos.targets[:, : self._events]
        return np.asarray(
            quickly_compiled(ops.align_kernels)(by_feature, targets, pad(groups.astype(np.int32)), *masks)
        )

    def mix(self, weights: np.ndarray, width: float = 1.0) -> MixedKernel:
        videos = self._distances.shape[1]
        family = np.where(self._is_euclidean, _GAUSSIAN, _LAPLACIAN).astype(np.int32)
        gamma = (np.where(self._is_euclidean, width, width**2) / self._mean_squares).astype(np.float32)
        total, factors = np.zeros((videos, videos), np.float32), np.asarray(weights / np.sum(weights), np.float32)
        for channel, distances in enumerate(self._distances):
            kernel = np.asarray(ops.kernel_values(pad(distances, 2), family[channel], gamma[channel]))[:videos, :videos]
            factors[channel] /= max(1 - float(kernel.mean()), 1e-3)
            total += factors[channel] * kernel
        return MixedKernel(
            total + (lift := _lift(total)) * np.eye(videos, dtype=np.float32), family, gamma, factors, lift
        )


def _evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _lift(kernel: np.ndarray) -> float:
    """Matching volumes can give negative eigenvalues. Twice the diagonal that lifts them leaves a safe margin."""
    identity = np.eye(len(kernel), dtype=np.float32)
    for lift in 0.005 * 2.0 ** np.arange(24, dtype=np.float32):
        if np.isfinite(ridge.solve(kernel + lift * identity, identity[:, :1])).all():
            break
    return float(2 * lift)
