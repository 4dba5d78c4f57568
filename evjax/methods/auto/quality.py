"""Estimates how well each event will be found, from the held-out scores of its few labelled videos."""

import numpy as np
from scipy.special import ndtr, ndtri

_RECALLS = (np.arange(50) + 0.5) / 50
_RANGE = 1.28  # Standard errors either way: four times in five.
_EVENTS_DIFFER, _MODEL_ERROR = 0.6, 0.5  # Standard deviations, in units of separation.
_WIDER = 0.12  # The share of their separation by which an event's scores vary more than the others'.
_UNKNOWN_SHARE = 0.02  # The least share of the videos that an event is assumed to have.


def binormal_average_precision(separation: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The average precision of normal scores, if an event's lie `separation` standard deviations higher.

    >>> binormal_average_precision(np.array([0.0, 30.0]), np.array(0.3)).round(2).tolist()
    [0.3, 1.0]
    """
    false_alarms = ndtr(ndtri(_RECALLS) * (1 + _WIDER * separation[..., None]) - separation[..., None])
    hits = share[..., None] * _RECALLS
    return (hits / (hits + (1 - share[..., None]) * false_alarms)).mean(-1)


def estimate_quality(held_out: np.ndarray, shown: np.ndarray, others: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[events, 3]: the expected average precision, and the ends of its range. NaN where nothing can be held out.

    Args:
        held_out: [videos, events] scores, each from the other groups.
        shown: [videos, events] bool: the labelled examples that had another to learn from.
        others: [videos, events] bool: the videos that those are ranked among.
        shares: [events]: how common each event is.
    """
    counts = shown.sum(0)
    if not (known := (counts > 0) & (others.sum(0) > 1)).any():
        return np.full((len(counts), 3), np.nan)
    heights = np.zeros(len(counts))
    for event in np.flatnonzero(known):
        ordinary, own = held_out[others[:, event], event], held_out[shown[:, event], event]
        heights[event] = np.mean(((own - np.median(ordinary)) / (ordinary.std() + 1e-9)).clip(-1, 8))
    # A few labels say little of one event, so its estimate is drawn towards that of them all.
    trust = counts / (counts + _EVENTS_DIFFER**-2)
    separation = trust * heights + (1 - trust) * np.average(heights, weights=counts * known)
    few_others = (1 + separation**2 / 2) / others.sum(0).clip(1)  # Their median and their spread are estimates too.
    error = np.sqrt((1 - trust) * _EVENTS_DIFFER**2 + 1 / (counts * known).sum() + few_others + _MODEL_ERROR**2)
    ends = (separation[:, None] + _RANGE * error[:, None] * np.array([0, -1, 1])).clip(0)
    quality = binormal_average_precision(ends, shares.clip(_UNKNOWN_SHARE, 0.98)[:, None])
    # However well n examples are found, some kinds of occurrence may be missing among them: Laplace's rule of
    # succession gives the expected share that is like them, and a binomial bound the least.
    n = (counts * known).sum()
    return np.where(known[:, None], np.minimum(quality, [(n + 1) / (n + 2), 0.1 ** (1 / (n + 1)), 1]), np.nan)
