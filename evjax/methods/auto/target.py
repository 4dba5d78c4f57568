"""The target's classifier: a share of the source's, a share of the names', and a correction from its own videos."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from evjax.methods.auto import ridge

_NOISES = {0.05: 0, 0.3: 5, 1.0: 8, 3.0: 11}  # Of a target label, with the log-odds against each beforehand.
_GUESS_NOISE = 2.0  # Of the label guessed for an unlabelled video.
_GUESS_ROUNDS = 5
_TRANSFERS = np.array([0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95])
# The source is trusted beforehand when its scores vary among target videos at least this much as among its own.
_FAMILIAR, _CAUTION = 0.7, 20.0
_SHARPNESSES = np.geomspace(0.5, 8, 13)
_USUAL_SHARPNESS, _SHARPNESS_DOUBT = 2.0, 0.5


class Setting(NamedTuple):
    """The target's videos, labelled ones first, as the source leaves them."""

    kernel: np.ndarray  # [target, target]
    scores: np.ndarray  # [target, classes], from the source.
    explained: np.ndarray  # [target, target]: the part of the kernel that the source's videos account for.
    names: np.ndarray  # [target, classes], from the events' names.

    def prior(self, transfer: float, name_weight: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of a Gaussian process whose correlation with the source's is `transfer`."""
        return transfer * self.scores + name_weight * self.names, self.kernel - transfer**2 * self.explained + 1


def _log_likelihood(setting: Setting, targets: np.ndarray, transfer: float, name_weight: float, noise: float) -> float:
    """Of the target's labels, at the scale that suits them best."""
    n, classes = targets.shape
    target_rows = Setting(setting.kernel[:n, :n], setting.scores[:n], setting.explained[:n, :n], setting.names[:n])
    mean, covariance = target_rows.prior(transfer, name_weight)
    root = np.linalg.cholesky(covariance.astype(float) + noise * np.eye(n))
    misfit = np.sum(solve_triangular(root, targets - mean, lower=True) ** 2)
    return -max(classes - 1, 1) * (n / 2 * np.log(misfit + 1e-12) + np.log(root.diagonal()).sum())


def label_noise(setting: Setting, targets: np.ndarray) -> float:
    """The least noise, unless the labels speak clearly for more, as they do when classes overlap."""
    return max(_NOISES, key=lambda noise: _log_likelihood(setting, targets, 0, 0, noise) - _NOISES[noise])


def transfer(setting: Setting, targets: np.ndarray, noise: float, familiarity: float, name_weight: float) -> float:
    """The correlation between the two domains' classifiers: its mean, given the target's labels."""
    belief = _CAUTION * (min(familiarity, 1) - _FAMILIAR) * _TRANSFERS
    belief += [_log_likelihood(setting, targets, share, share * name_weight, noise) for share in _TRANSFERS]
    return float(softmax(belief) @ _TRANSFERS)


def correction(
    mean: np.ndarray, covariance: np.ndarray, targets: np.ndarray, noise: float, exclusive: bool, guess: bool
) -> np.ndarray:
    """Coefficients [target, classes]. With `guess`, unlabelled videos join in with faint labels of their own."""
    n = len(targets)
    noisy = covariance + np.diag(np.where(np.arange(len(mean)) < n, noise, noise + _GUESS_NOISE))
    coef = np.zeros_like(mean)
    coef[:n] = ridge.solve(noisy[:n, :n], targets - mean[:n])
    for _ in range(_GUESS_ROUNDS if guess else 0):
        scores = mean[n:] + covariance[n:] @ coef
        scores /= ridge.score_std(scores)
        guesses = softmax(scores, -1) if exclusive else np.tanh(scores / 2) / 2
        # Centring the guesses assumes nothing of how common each class is.
        coef = ridge.solve(noisy, np.vstack([targets, guesses - guesses.mean(0)]) - mean)
    return coef


def held_out(mean: np.ndarray, covariance: np.ndarray, targets: np.ndarray, noise: float) -> np.ndarray:
    """Each labelled video's scores from the others."""
    n, errors = len(targets), targets - mean[: len(targets)]
    # Leaving a video out makes its class rarer, which the bias would hold against it. The last term undoes that.
    source_rows = ridge.held_out(covariance[:n, :n] + noise * np.eye(n), errors, np.arange(n))
    return mean[:n] + source_rows + (errors - errors.mean(0)) / max(n - 1, 1)


def sharpness(scores: np.ndarray, y: np.ndarray, offsets: np.ndarray, exclusive: bool) -> float:
    """The factor that turns held-out scores of unit spread into log-odds, held near the usual one by a prior."""
    logits = _SHARPNESSES[:, None, None] * scores / ridge.score_std(scores) + offsets
    losses = (
        -y * np.log(softmax(logits, -1) + 1e-12) if exclusive else np.logaddexp(0, np.where(y > 0, -logits, logits))
    )
    belief = -losses.sum((1, 2)) - 0.5 * (np.log(_SHARPNESSES / _USUAL_SHARPNESS) / _SHARPNESS_DOUBT) ** 2
    return float(np.exp(softmax(belief) @ np.log(_SHARPNESSES)))
