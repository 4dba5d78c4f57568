"""Pads numbers of videos to a few sizes, so that one more video seldom compiles anything."""

from typing import NamedTuple

import numpy as np

from evjax.records import Problem


def bucket(count: int) -> int:
    """The padded size: a multiple of 64, and beyond 512 one of eight sizes to each doubling.

    >>> [bucket(count) for count in (1, 64, 65, 300, 924, 1025)]
    [64, 64, 128, 320, 960, 1152]
    """
    step = max(64, 2 ** count.bit_length() // 16)
    return max(-(-count // step), 1) * step


def pad(array: np.ndarray, axes: int = 1) -> np.ndarray:
    """Pads each of the last `axes` axes with zeros, to its bucket."""
    return np.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, bucket(size) - size) for size in array.shape[-axes:]])


class TrainingSet(NamedTuple):
    """Some of a problem's labelled videos, padded."""

    distances: np.ndarray  # [channels, n, n]
    y: np.ndarray  # [events, n]; 0 for padding.
    mask: np.ndarray  # [n] bool; False for padding.


def training_set(problem: Problem, videos: np.ndarray | None = None) -> TrainingSet:
    """The labelled videos with these indices, or all of them."""
    chosen = slice(len(problem.is_target)) if videos is None else videos
    distances = problem.distances[:, chosen][:, :, chosen].astype(np.float32, copy=False)
    y = problem.labels[:, chosen].astype(np.float32)
    return TrainingSet(pad(distances, 2), pad(y), pad(np.ones(y.shape[1], bool)))
