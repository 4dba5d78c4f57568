"""evjax's methods as a scikit-learn classifier, with the conventions of skada for domains and unlabelled samples."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from evjax import methods, ops
from evjax.config import to_settings
from evjax.errors import UserError
from evjax.methods.scoring import class_scores
from evjax.pipeline.jobs.precomputed import checked_distances, numbered_groups

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import accuracy_score, pairwise_distances
    from sklearn.preprocessing import normalize
    from sklearn.utils import Tags, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data
except ImportError:
    raise ImportError("evjax.sklearn needs scikit-learn 1.6 or later: pip install 'scikit-learn>=1.6'") from None

__all__ = ["AdaptiveClassifier"]


class AdaptiveClassifier(ClassifierMixin, BaseEstimator):
    """Learns from a few labelled target samples, helped by a labelled source domain and by unlabelled target samples.

    It learns from all the samples at once, whatever the setting `shard`, so its memory grows with their square.

    Args:
        method: The name of one of evjax's methods, or a function from a `Problem` and the settings to a `Fit`.
        metric: `"chi2"` for counts or histograms, any metric of `sklearn.metrics.pairwise_distances`, or
            `"precomputed"`. Then `X` holds the distances to the training samples, as [samples, training samples] or,
            for several features, [samples, training samples, channels].
        settings: Settings that differ from their defaults, by dotted name, as in `{"svm.c": 1}`.

    Attributes:
        classes_: The sorted labels.
        fit_: The method's `Fit`, with its classifier and details.
        order_: The row of `X` for each sample of the method's problem, which has the labelled ones first.
    """

    # With metadata routing on, the domains arrive without being asked for, as they do in skada.
    __metadata_request__fit: ClassVar = {"sample_domain": True}
    __metadata_request__score: ClassVar = {"sample_domain": True}

    def __init__(
        self,
        method: str | methods.Method = "auto",
        *,
        metric: str | Callable[[np.ndarray, np.ndarray], float] = "euclidean",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.method, self.metric, self.settings = method, metric, settings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric in ("precomputed", "chi2")
        return tags

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_domain: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Learns a classifier for the target domain.

        Args:
            X: Features [samples, d], or distances.
            y: Each sample's class. With `sample_domain`, -1 marks an unlabelled target sample.
            sample_domain: Negative for a target sample, and otherwise the sample is the source's. Without it, every
                sample is a labelled target sample.
            groups: A name that each sample shares with those that belong with it, such as clips of one video. A method
                keeps them on one side of its own splits.
        """
        samples, labels = validate_data(self, X, y, dtype=float, allow_nd=self.metric == "precomputed")
        is_target, is_labelled = _domains(labels, sample_domain)
        check_classification_targets(labels[is_labelled])
        classes, shown = np.unique(labels[is_labelled], return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has only one class, and at least two are needed")
        if self.metric == "precomputed" and samples.shape[0] != samples.shape[1]:
            raise ValueError(f"precomputed distances must be square, not of shape {samples.shape}")
        self.order_ = np.argsort(~is_labelled, kind="stable")
        self._samples = None if self.metric == "precomputed" else samples.copy()
        names = None if groups is None else _per_sample("groups", groups, labels)[is_labelled].tolist()
        try:
            problem = methods.Problem(
                checked_distances(self._distances(samples[self.order_])),
                np.where(np.arange(len(classes))[:, None] == shown, 1, -1).astype(np.float32),
                is_target[is_labelled],
                numbered_groups(names, len(shown)),
            )
            self.fit_ = methods.fit(problem, to_settings({**(self.settings or {}), "method": self.method}))
        except UserError as error:
            raise ValueError(str(error)) from None  # What scikit-learn's tools expect of bad input.
        for line in self.fit_.warnings:
            warnings.warn(line, ConvergenceWarning, stacklevel=2)
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Margins or logits [samples, classes]. With two classes, [samples]: how far the second is ahead."""
        outputs = self._outputs(X)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's probability, given that a sample is of one of them. Those from SVMs are not calibrated."""
        return class_scores(self._outputs(X), "softmax", len(self.classes_), self.fit_.classifier.tail)[:, :-1]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each sample, taken as one of the target domain."""
        likeliest = self._outputs(X).argmax(1)
        return self.classes_[likeliest]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_domain: ArrayLike | None = None,
    ) -> float:
        """The accuracy on the labelled samples or, with `sample_domain`, on the labelled target samples alone."""
        predicted, labels = self.predict(X), column_or_1d(y)
        check_consistent_length(predicted, labels, sample_weight)
        counted = ~_is_masked(labels) | _is_masked(self.classes_).any()
        if sample_domain is not None:
            counted &= _per_sample("sample_domain", sample_domain, labels) < 0
        if not counted.any():
            raise ValueError("there is no labelled target sample to score")
        weights = None if sample_weight is None else np.asarray(sample_weight)[counted]
        return float(accuracy_score(labels[counted], predicted[counted], sample_weight=weights))

    def _distances(self, samples: np.ndarray) -> np.ndarray:
        """The distances [channels, samples, training samples], with the last in the problem's order."""
        if self.metric in ("precomputed", "chi2"):
            check_non_negative(samples, f"{type(self).__name__} with the metric {self.metric}")
        if self._samples is None:
            return np.moveaxis(np.atleast_3d(samples)[:, self.order_], 2, 0)
        training = self._samples[self.order_]
        if self.metric == "chi2":
            return np.asarray(ops.chi2_distances(normalize(samples, "l1"), normalize(training, "l1")))[None]
        return pairwise_distances(samples, training, metric=self.metric)[None]

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        """The classifier's outputs [samples, classes], without any that it has for `background`."""
        check_is_fitted(self, "classes_")
        samples = validate_data(self, X, reset=False, dtype=float, allow_nd=self.metric == "precomputed")
        outputs = methods.decision_values(self.fit_.classifier, self._distances(samples))
        return outputs[:, : len(self.classes_)].astype(float)


def _per_sample(name: str, values: ArrayLike, labels: np.ndarray) -> np.ndarray:
    if (array := np.asarray(values)).shape != labels.shape:
        raise ValueError(f"{name} must have one value for each of the {len(labels)} samples, not shape {array.shape}")
    return array


def _is_masked(labels: np.ndarray) -> np.ndarray:
    """Where the label is -1, which NumPy turns into text in an array of names."""
    return np.array([label in (-1, "-1") for label in labels.tolist()], bool)


def _domains(labels: np.ndarray, sample_domain: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Whether each sample is the target's, and whether it is labelled."""
    is_masked = _is_masked(labels)
    if sample_domain is None:
        if is_masked.any() and set(labels[~is_masked].tolist()) - {1}:  # Classes of -1 and 1 are common.
            warnings.warn("-1 is taken for a class; it marks unlabelled samples only with sample_domain", stacklevel=3)
        return np.ones(len(labels), bool), np.ones(len(labels), bool)
    is_target = _per_sample("sample_domain", sample_domain, labels) < 0
    if (is_masked & ~is_target).any():
        raise ValueError("a source sample has the label -1, which marks unlabelled target samples; rename that class")
    if not (is_target & ~is_masked).any():
        raise ValueError("at least one target sample, whose sample_domain is negative, needs a label")
    return is_target, ~is_masked
