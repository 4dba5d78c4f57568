"""Methods: distances and labels in, a fitted classifier out.

A method is any function `(problem: Problem, settings) -> Fit`. All that it decides is inside it, so `train`, `compare`,
the studies and `evjax.sklearn` run the same method. The built-in ones are listed in `evjax.config.settings.METHODS`.
"""

from evjax.methods.fitting import Method, fit
from evjax.methods.scoring import decision_values
from evjax.records import Classifier, Fit, FitDetails, Problem

__all__ = ["Classifier", "Fit", "FitDetails", "Method", "Problem", "decision_values", "fit"]
