"""Cleans the concept scores of each event's training videos (Dehghan et al.), with weights from cross-validation."""

import itertools
from typing import NamedTuple

import jax
import numpy as np

from evjax import ops
from evjax.config.settings import Settings
from evjax.methods.concepts.folds import group_folds
from evjax.methods.duan.averaged import svm_at
from evjax.methods.metrics import average_precisions
from evjax.methods.padding import bucket, pad
from evjax.methods.scoring import decision_values
from evjax.ops.compiling import quickly_compiled
from evjax.records import Problem

# Both are relative: to 1 / sqrt(longer side), and to the largest score. Ties go to the first.
# Faint cleaning is not on offer: where videos share scenes, folds reward learning the detectors' errors there.
_SPARSITIES = (1.0, 2.0)
_PULLS = (16.0, 4.0)
_FOLDS = 4
_MOST_VALIDATED = 2000  # Videos on which the weights are chosen.


class ScoredVideos(NamedTuple):
    scores: np.ndarray  # [videos, concepts]
    presence: np.ndarray  # [videos, concepts] bool; all False for a video without annotation.
    labels: np.ndarray  # [events, videos] of +-1.
    groups: np.ndarray  # [videos] int.


class Cleaned(NamedTuple):
    scores: np.ndarray  # [videos, concepts]
    sparsity: float
    pull: float
    warnings: tuple[str, ...]


def as_feature(scores: np.ndarray) -> np.ndarray:
    """What the event classifier sees. Square roots keep a concept that is faint in a new video from being lost."""
    return np.sign(scores) * np.sqrt(abs(scores))


@quickly_compiled
@jax.jit
def _recover_events(scores: jax.Array, presence: jax.Array, sparsity: jax.Array, pull: jax.Array) -> ops.Recovery:
    def recover(scores: jax.Array, presence: jax.Array, sparsity: jax.Array, pull: jax.Array) -> ops.Recovery:
        return ops.constrained_low_rank(scores, ops.annotation_basis(presence), sparsity=sparsity, pull=pull, tol=1e-5)

    return jax.vmap(recover)(scores, presence, sparsity, pull)


def _by_event(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """[events, most members, concepts], padded with rows of zeros."""
    stacked = np.zeros((len(members), bucket(int(members.sum(1).max())), rows.shape[1]), np.float32)
    stacked[np.arange(stacked.shape[1]) < members.sum(1, keepdims=True)] = rows[members.nonzero()[1]]
    return stacked


def recover(videos: ScoredVideos, blend: float, sparsity: float, pull: float) -> Cleaned:
    """Annotated and background videos keep their scores. A video of several events gets the mean of its recoveries.

    Scores move the share `blend` of the way. Test videos keep their errors, so the classifier must still see some.
    """
    shown, annotated = videos.labels > 0, videos.presence.any(1)
    plain, noted = shown & ~annotated, shown & annotated
    sizes = plain.sum(1)
    # An event with no annotated video has nothing to be pulled towards, and gets plain robust PCA.
    pulls = pull / max(abs(videos.scores).max(), 1e-30) * noted.any(1)
    weights = (
        each.astype(np.float32) for each in (sparsity / np.sqrt(np.maximum(sizes, videos.scores.shape[1])), pulls)
    )
    found = jax.device_get(
        _recover_events(_by_event(videos.scores, plain), _by_event(videos.presence, noted), *weights)
    )
    total, counts = np.zeros_like(videos.scores), plain.sum(0)[:, None]
    np.add.at(total, plain.nonzero()[1], found.low_rank[np.arange(found.low_rank.shape[1]) < sizes[:, None]])
    unsolved = np.sum(~found.converged)
    warnings = (f"low-rank recovery did not converge for {unsolved} of {len(sizes)} events",) if unsolved else ()
    moves = np.where(counts, total / np.maximum(counts, 1) - videos.scores, 0)
    moved = (videos.scores + blend * moves).clip(videos.scores.min(), videos.scores.max())
    return Cleaned(moved.astype(np.float32), sparsity, pull, warnings)


def _held_out_map(videos: ScoredVideos, weights: tuple[float, float], settings: Settings) -> float:
    """Held-out videos keep their raw scores, as a test video must: cleaning one takes its label."""
    fold = group_folds(videos.groups, videos.labels, _FOLDS, settings.seed)
    decisions = np.empty(videos.labels.shape, np.float32)
    for held in (fold == each for each in np.unique(fold)):
        labels = np.where(held, 0, videos.labels)
        scores = recover(videos._replace(labels=labels), settings.concepts.blend, *weights).scores
        distances = np.asarray(ops.euclidean_distances(pad(as_feature(scores).T).T))[None, : len(fold), : len(fold)]
        fit = svm_at(Problem(distances, labels, np.ones(len(fold), bool), videos.groups), settings)
        decisions[:, held] = decision_values(fit.classifier, distances[:, held]).T
    return float(np.nanmean(average_precisions(decisions.T, videos.labels > 0)))


def choose_weights(videos: ScoredVideos, settings: Settings) -> tuple[float, float] | None:
    """The sparsity and pull of `settings.concepts`, cross-validated where it has 0. None for no recovery."""
    concepts = settings.concepts
    if concepts.denoise == "none":
        return None
    is_constrained = concepts.denoise == "constrained" and videos.presence.any()
    pulls = ((concepts.pull,) if concepts.pull else _PULLS) if is_constrained else (0.0,)
    candidates = list(itertools.product((concepts.sparsity,) if concepts.sparsity else _SPARSITIES, pulls))
    if len(candidates) > 1:
        rows = np.sort(np.random.default_rng(settings.seed).permutation(len(videos.groups))[:_MOST_VALIDATED])
        videos = ScoredVideos(videos.scores[rows], videos.presence[rows], videos.labels[:, rows], videos.groups[rows])
        candidates.sort(key=lambda weights: -round(_held_out_map(videos, weights, settings), 4))
    return candidates[0]


def clean(videos: ScoredVideos, blend: float, weights: tuple[float, float] | None) -> Cleaned:
    return recover(videos, blend, *weights) if weights else Cleaned(videos.scores, 0.0, 0.0, ())
