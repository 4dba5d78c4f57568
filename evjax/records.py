"""The plain data that passes between layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BACKGROUND = "background"  # The label that means none of the events.


@dataclass(frozen=True)
class Clip:
    """A video, or a span of one."""

    name: str  # As the user gave it; outputs repeat it.
    path: Path  # Absolute.
    labels: tuple[str, ...] = ()  # Empty when unlabelled.
    group: str = ""  # Empty for a group of its own.
    start: float = 0.0  # Seconds.
    end: float | None = None


@dataclass(frozen=True)
class VideoSet:
    name: str  # As the user gave it, for messages.
    clips: tuple[Clip, ...]


@dataclass(frozen=True)
class Problem:
    """What every method learns from. The labelled videos come first; the rest are unlabelled target videos."""

    distances: np.ndarray  # [channels, videos, videos]; a channel is one feature at one pyramid level.
    labels: np.ndarray  # [events, labelled] of +-1.
    is_target: np.ndarray  # [labelled] bool.
    groups: np.ndarray  # [labelled] int; videos of one group stay on one side of any split.


@dataclass(frozen=True)
class Classifier:
    """What every method returns: `score_e(x) = sum_k sum_i coef[k, e, i] kernel_k(video_i, x) + bias[e]`."""

    channel: np.ndarray  # [kernels] int: the distance that each kernel is made from.
    family: np.ndarray  # [kernels] int: an index into `evjax.ops.KERNEL_FAMILIES`.
    gamma: np.ndarray  # [kernels]
    coef: np.ndarray  # [kernels, events, videos], over the first videos of the problem.
    bias: np.ndarray  # [events]


@dataclass(frozen=True)
class Fit:
    classifier: Classifier
    warnings: tuple[str, ...]  # One line for each solver that did not converge.
    details: Mapping[str, np.ndarray]  # What was learned on the way, such as `kernel_weights` [events, kernels].
