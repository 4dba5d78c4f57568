"""Distances and labels in, a fitted classifier out."""

from collections.abc import Callable

from evjax.config.settings import Settings
from evjax.methods import amkl, averaged
from evjax.methods.auto import auto, label_beliefs
from evjax.methods.scoring import decision_values
from evjax.records import Fit, Problem

__all__ = ["METHODS", "decision_values", "fit", "label_beliefs"]

METHODS: dict[str, Callable[[Problem, Settings], Fit]] = {
    "svm_t": averaged.svm_t,
    "svm_at": averaged.svm_at,
    "fr": averaged.fr,
    "asvm": averaged.asvm,
    "mkl": amkl.mkl,
    "dtsvm": amkl.dtsvm,
    "amkl": amkl.amkl,
    "auto": auto,
}


def fit(problem: Problem, settings: Settings) -> Fit:
    """Learns a classifier for every event by `settings.method`."""
    return METHODS[settings.method](problem, settings)
