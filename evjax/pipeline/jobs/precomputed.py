"""The methods on distance matrices that the user already has."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evjax.config.checking import method_variants
from evjax.errors import UserError
from evjax.methods.fitting import Method
from evjax.methods.rounds import Study, compare_variants, draw_rounds, label_matrix, numbered, run_round
from evjax.pipeline.stages.opening import Config, load_settings
from evjax.records import BACKGROUND, Comparison, Fit, Round

Labels = Sequence[str | Sequence[str] | None]


class DistanceScores(NamedTuple):
    events: tuple[str, ...]
    scores: np.ndarray  # [unlabelled videos, events], in their order.
    fit: Fit


def _names(label: str | Sequence[str] | None) -> list[str]:
    return [] if label is None else [str(name) for name in np.ravel(label) if str(name)]


def checked_distances(matrices: ArrayLike) -> np.ndarray:
    """Returns square matrices [channels, n, n] as float32, and refuses any that cannot be distances."""
    distances = np.asarray(matrices, np.float32)
    if not (np.isfinite(distances).all() and distances.min() >= -1e-4 * distances.max()):
        raise UserError("distances must be finite, and not negative")
    if not all(np.allclose(matrix, matrix.T, atol=1e-3 * matrix.max()) for matrix in distances):
        raise UserError("distances must be symmetric")
    return distances.clip(0)


def numbered_groups(groups: Sequence[Hashable] | None, count: int) -> np.ndarray:
    """Numbers the groups of `count` videos. A video whose group is None or empty gets one of its own."""
    names = [None] * count if groups is None else groups
    return numbered((index,) if name in (None, "") else name for index, name in enumerate(names))


def as_study(
    distances: ArrayLike, labels: Labels, is_target: ArrayLike, groups: Sequence[Hashable] | None = None
) -> Study:
    matrices, is_target = np.asarray(distances, np.float32), np.asarray(is_target, bool)
    matrices, n = matrices[None] if matrices.ndim == 2 else matrices, len(labels)
    if matrices.shape[1:] != (n, n) or is_target.shape != (n,) or (groups is not None and len(groups) != n):
        raise UserError(f"{n} labels need distances [channels, {n}, {n}], and as many is_target and groups")
    matrices, names = checked_distances(matrices), list(map(_names, labels))
    events = tuple(sorted({name for own in names for name in own} - {BACKGROUND}))
    shown = label_matrix(names, events)
    if not events or (shown[:, list(map(bool, names))] > 0).all(1).any():
        raise UserError("every event needs a labelled video that shows it, and one that does not")
    return Study(matrices, tuple(map(str, range(len(matrices)))), events, shown, is_target, numbered_groups(groups, n))


def score_distances(
    distances: ArrayLike,
    labels: Labels,
    is_target: ArrayLike,
    groups: Sequence[Hashable] | None = None,
    *,
    config: Config = "default",
) -> DistanceScores:
    """Learns from the labelled videos, and scores the others.

    Args:
        distances: [n, n] or [channels, n, n].
        labels: For each video, its event, several events, or None if it is to be scored.
        is_target: [n] bool.
        groups: For each video, a name that it shares with the videos that belong with it.
        config: As for `train`.
    """
    study = as_study(distances, labels, is_target, groups)
    known = np.array([bool(_names(label)) for label in labels])
    if not (known & study.is_target).any():
        raise UserError("at least one target video needs a label")
    return DistanceScores(
        study.events, *run_round(study, Round(np.flatnonzero(known), np.flatnonzero(~known)), load_settings(config))
    )


def compare_distances(
    distances: ArrayLike,
    labels: Labels,
    is_target: ArrayLike,
    groups: Sequence[Hashable] | None = None,
    *,
    shots: int = 3,
    rounds: int = 5,
    methods: Sequence[str | Method] | None = None,
    config: Config = "default",
) -> Comparison:
    """`compare`, on the arguments of `score_distances`. Every video needs a label."""
    if not all(map(_names, labels)):
        raise UserError("every video needs a label to compare methods")
    study, settings = as_study(distances, labels, is_target, groups), load_settings(config)
    return compare_variants(study, draw_rounds(study, shots, rounds, settings.seed), method_variants(settings, methods))
