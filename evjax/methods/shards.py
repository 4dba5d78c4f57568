"""Learns from more videos than one kernel can hold: a classifier for each random shard, and their mean.

For kernel ridge regression this is the divide and conquer of Zhang, Duchi and Wainwright (2015).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evjax.records import Fit, FitDetails


def deal(labels: np.ndarray, is_target: np.ndarray, size: int, seed: int) -> list[np.ndarray]:
    """The videos of each shard, in order. Each shard has every class of each domain, so a scarce one is in several.

    Shapes: [events, videos] of +-1, [videos] bool.

    >>> [len(rows) for rows in deal(np.array([[1] * 97 + [-1] * 3]), np.ones(100, bool), size=50, seed=0)]
    [52, 51]
    """
    if (count := -(-len(is_target) // size)) <= 1:
        return [np.arange(len(is_target))]
    shown = labels > 0
    classes = np.vstack([shown, shown.sum(0) == 0, shown.sum(0) > 1])
    rarest = np.where(classes, classes.sum(1, keepdims=True, dtype=np.float32), np.inf).argmin(0)
    enough = max(size // (4 * len(classes)), 2)  # Of one class in a shard.
    shards: list[list[np.ndarray]] = [[] for _ in range(count)]
    for kind in np.unique(kinds := 2 * rarest + is_target):
        videos = np.random.default_rng([seed, kind]).permutation(np.flatnonzero(kinds == kind))
        dealt = np.resize(videos, max(len(videos), count * min(len(videos), enough)))
        for turn, share in enumerate(np.array_split(dealt, count), start=kind + 1):  # The remainders go round.
            shards[turn % count].append(share)
    return [np.sort(np.concatenate(shares)) for shares in shards]


def mean_fit(fits: Sequence[Fit], videos: Sequence[np.ndarray]) -> Fit:
    """The mean of fits that were each learned on those videos. Random shards nearly agree on widths, so share them."""
    first, total = fits[0].classifier, 1 + max(rows.max() for rows in videos)
    widths: dict[tuple[int, int], list[float]] = defaultdict(list)
    coef: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros((len(first.bias), total), np.float32))
    for fit, rows in zip(fits, videos, strict=True):
        classifier = fit.classifier
        for key in enumerate(classifier.family.tolist()):
            widths[key].append(classifier.gamma[key[0]])
            coef[key][:, rows[: classifier.coef.shape[2]]] += classifier.coef[key[0]] / len(fits)
    kernel, family = np.array(list(coef), np.int32).T
    gamma = np.array([np.mean(each) for each in widths.values()], np.float32)
    bias = np.mean([fit.classifier.bias for fit in fits], 0)
    mixings = [fit.name_mixing for fit in fits if fit.name_mixing is not None]
    return Fit(
        replace(
            first, channel=first.channel[kernel], family=family, gamma=gamma, coef=np.array([*coef.values()]), bias=bias
        ),
        tuple(dict.fromkeys(line for fit in fits for line in fit.warnings)),
        FitDetails.of_arrays(
            {name: np.mean([getattr(fit.details, name) for fit in fits], 0) for name in fits[0].details.arrays()}
        ),
        np.mean(mixings, 0) if mixings else None,
        all(fit.rejects_source for fit in fits),
    )
