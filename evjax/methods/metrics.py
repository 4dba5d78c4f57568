"""How good predictions are: average precision, its curve and its confidence interval, and accuracy."""

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from evjax import ops
from evjax.methods.padding import pad
from evjax.ops.compiling import quickly_compiled
from evjax.records import BACKGROUND, Evaluation, Predictions

_POINTS = 100  # Most that a curve keeps.
_BLOCKS = 100  # Most that the jackknife leaves out in turn. More groups than this share blocks.
_FEWEST_GROUPS = 2.5  # Counted by their weight in the MAP, so that three groups of roughly one size are enough.
_TAIL = 0.025


def _retrieved(scores: np.ndarray, shown: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts each block's relevant videos, and all its videos, that score at least as high as each relevant video.

    Both results are [relevant videos, blocks], with the relevant videos in their given order.
    """
    thresholds, width = np.sort(-scores[shown]), blocks.max() + 1
    ranks = np.searchsorted(thresholds, -scores)  # Tied videos are retrieved together.
    cells, size = ranks * width + blocks, (len(thresholds) + 1) * width
    found, retrieved = (np.bincount(each, minlength=size).reshape(-1, width) for each in (cells[shown], cells))
    return found.cumsum(0)[ranks[shown]], retrieved.cumsum(0)[ranks[shown]]


def average_precisions(scores: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The average precision of each event, or NaN if no video shows it.

    Shapes: [videos, events], [events, videos] bool -> [events]. Ranks carry float64 scores through the float32 op.
    """
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in scores.T], np.float32)
    return np.asarray(quickly_compiled(ops.average_precision)(pad(ranks + 1), pad(shown)))


def measure(predictions: Predictions, groups: np.ndarray) -> Evaluation:
    """The figures of predictions for labelled clips."""
    clips, events, predicted = predictions.clips, predictions.events, predictions.labels
    relevant = np.array([[event in clip.labels for clip in clips] for event in events])
    precisions = average_precisions(predictions.scores, relevant)
    ap = {event: float(value) for event, value, shown in zip(events, precisions, relevant, strict=True) if shown.any()}
    # A video of several events counts under the predicted one when that is among them.
    truths = [label if label in clip.labels else clip.labels[0] for clip, label in zip(clips, predicted, strict=True)]
    classes = (*events, *{BACKGROUND} & {*truths, *predicted})
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (list(map(classes.index, truths)), list(map(classes.index, predicted))), 1)
    accuracy = float(np.trace(confusion) / len(clips))
    interval = map_interval(predictions.scores, relevant, groups)
    return Evaluation(predictions, float(np.mean(list(ap.values()))), accuracy, ap, classes, confusion, interval)


def precision_recall(scores: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The precision-recall curve of one event, as [points, 2] of recall and precision.

    >>> precision_recall(np.array([4, 3, 2, 1]), np.array([True, False, False, True])).tolist()
    [[0.5, 1.0], [1.0, 0.5]]
    """
    found, retrieved = _retrieved(scores, shown, np.zeros(len(scores), int))
    precision = (found / retrieved)[np.argsort(-scores[shown]), 0]
    kept = np.unique(np.linspace(0, len(precision) - 1, _POINTS).round().astype(int))
    return np.column_stack([(kept + 1) / len(precision), precision[kept]])


def map_interval(scores: np.ndarray, shown: np.ndarray, groups: np.ndarray) -> tuple[float, float] | None:
    """A 95% confidence interval for the MAP that the same scorer would reach on many more groups of the same kind.

    The variance comes from a jackknife over whole groups. Each end is then a quantile of a beta distribution, widened
    by Student's t for few groups, as in Korn and Graubard's interval for a proportion in a clustered sample.

    A video and its group count towards that video's own precision, which inflates the MAP of a small set. The lower end
    therefore starts from precisions that leave each video's group out.

    Args:
        scores: [videos, events].
        shown: [events, videos] bool. Events that no video shows are left out.
        groups: [videos] int. Videos with the same number are not independent.

    Returns:
        The two ends, or None if a score is NaN or the relevant videos lie in fewer than about three groups.
    """
    present = shown.any(1)
    if not present.any() or np.isnan(scores).any():
        return None
    groups = np.unique(groups, return_inverse=True)[1]
    count = min(groups.max() + 1, _BLOCKS)
    blocks = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % count

    events = [_jackknife(column, own, blocks) for column, own in zip(scores.T[present], shown[present], strict=True)]
    whole, without_block, shares = map(np.array, zip(*events, strict=True))
    effective_groups = 1 / np.sum(shares.mean(0) ** 2)
    if effective_groups < _FEWEST_GROUPS:
        return None

    plain, held_out = whole.mean(0)
    variance = (count - 1) * np.nanmean(without_block, 0).var()
    widening = (stdtrit(effective_groups - 1, _TAIL) / ndtri(_TAIL)) ** 2
    # An observation is one group's videos of one event. Imagining half of one more is enough to cover in simulation.
    unit = sum(np.sum((np.bincount(groups[own]) / own.sum()) ** 2) for own in shown[present]) / present.sum() ** 2
    low = _lower_end(min(plain, held_out), widening * variance, unit / 2)
    return low, 1 - _lower_end(1 - plain, widening * variance, unit / 2)


def _jackknife(scores: np.ndarray, shown: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Computes one event's average precision with each block left out in turn.

    Returns:
        The plain average precision, and that from precisions without each video's own block: [2]. The average precision
        without each block, NaN if no relevant video remains: [blocks]. Each block's share of the relevant videos.
    """
    found, retrieved = _retrieved(scores, shown, blocks)
    all_found, all_retrieved = found.sum(1, keepdims=True), retrieved.sum(1, keepdims=True)
    others = all_retrieved - retrieved
    precision = np.divide(all_found - found, others, out=np.ones(found.shape), where=others > 0)
    own = blocks[shown][:, None] == np.arange(found.shape[1])
    remaining = (~own).sum(0)
    without_block = precision.sum(0, where=~own) / np.where(remaining, remaining, np.nan)
    return np.array([np.mean(all_found / all_retrieved), precision[own].mean()]), without_block, own.mean(0)


def _lower_end(mean: float, variance: float, unit: float) -> float:
    """The lower confidence limit of a mean in [0, 1], had one more observation of weight `unit` been a zero.

    That observation gives a width to a sample that has no variance, such as a perfect ranking.
    """
    if mean <= 0:
        return 0.0
    mean, variance = mean / (1 + unit), (variance + (unit * mean) ** 2 / (1 + unit)) / (1 + unit) ** 2
    size = mean * (1 - mean) / variance - 1
    return float(betaincinv(size * mean, size * (1 - mean), _TAIL)) if size > 0 else 0.0
