"""The Gaussian process of `auto`, in float32, against one that is written from the textbook in float64."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist

from evjax import ops
from evjax.ops.gaussian.calibration import standing_out

N, LABELLED, NOISE = 48, 12, 0.1
IS_LABELLED, GROUPS = np.arange(N) < LABELLED, np.arange(N) // 2
IGNORED, ORDINARY = 1e3, 4.0  # The noise of an unlabelled video in a closed pile, and in an open one.


def points(seed, classes, gap=4.0):
    """Points of these classes, and their targets. Class 3 is background, which lies at the origin."""
    centres = gap * np.eye(4, 6) * [[1], [1], [1], [0]]
    return centres[classes] + 0.7 * np.random.default_rng(seed).normal(size=(len(classes), 6)), np.eye(4)[classes]


def kernel(a, b):
    return np.exp(-cdist(a, b, "sqeuclidean") / 20)


def posterior_mean(covariance, noises, residuals, seen, asked):
    noisy = covariance[np.ix_(seen, seen)] + np.diag(noises[seen])
    return covariance[np.ix_(asked, seen)] @ np.linalg.solve(noisy, residuals[seen])


def held_out(covariance, noises, residuals):
    """Refits without each group in turn."""
    return np.vstack([posterior_mean(covariance, noises, residuals, g != GROUPS, g == GROUPS) for g in range(N // 2)])


def pile(is_open, seed=0):
    """A prior mean, a covariance and the targets, whose rows past the labelled ones are 0."""
    x, y = points(seed, np.where(IS_LABELLED | (not is_open), np.arange(N) % 3, 3))
    return 0.02 * x[:, :4] * [1, 1, 1, 0], kernel(x, x) + 1, y * IS_LABELLED[:, None]


def fit(mean, covariance, y, stated=0, self_train=False):
    arrays = (each.astype("f4") for each in (mean, covariance, y))
    return ops.fit_open_set_gp(*arrays, GROUPS, IS_LABELLED, ~IS_LABELLED, NOISE, stated, self_train)


@pytest.mark.parametrize(("is_open", "stated", "noise"), [(True, 0, ORDINARY), (False, 1, IGNORED)])
def test_the_posterior_is_that_of_a_gaussian_process(is_open, stated, noise):
    mean, covariance, y = pile(is_open)
    found, noises = fit(mean, covariance, y, stated), np.where(IS_LABELLED, NOISE, noise)
    assert (found.state < 0) == is_open
    np.testing.assert_allclose(found.coef, np.linalg.solve(covariance + np.diag(noises), y - mean), atol=2e-4)


def test_held_out_logits_are_those_of_a_refit_without_the_group():
    mean, covariance, y = pile(is_open=True)
    found = fit(mean, covariance, y)
    scores = mean + held_out(covariance, np.where(IS_LABELLED, NOISE, ORDINARY), y - mean)
    expected = np.asarray(found.gain) * scores + np.asarray(found.offset)
    np.testing.assert_allclose(found.held_out, expected, rtol=1e-3, atol=5e-3)


@pytest.mark.parametrize("is_open", [True, False])
def test_padding_changes_nothing_in_the_fit(is_open):
    mean, covariance, y = pile(is_open)
    rows = (np.pad(each, ((0, 16), (0, 0))).astype("f4") for each in (mean, y))
    square, flags = np.pad(covariance, (0, 16)).astype("f4"), (GROUPS + 1, IS_LABELLED, ~IS_LABELLED)
    padded = ops.fit_open_set_gp(next(rows), square, next(rows), *(np.pad(each, (0, 16)) for each in flags), NOISE)
    plain = fit(mean, covariance, y, self_train=True)
    assert not np.any(padded.coef[N:])
    unpadded = padded._replace(**{name: getattr(padded, name)[:N] for name in ("coef", "held_out", "noises")})
    for ours, theirs in zip(unpadded, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=5e-3)


def two_domains(seed=0):
    (source, source_y), (target, target_y) = points(seed, np.arange(30) % 3), points(seed + 1, np.arange(9) % 3)
    return source, source_y - source_y.mean(0), target + 0.5, target_y - target_y.mean(0)


def source_posterior(source, source_y, target):
    arrays = kernel(source, source) + 0.3 * np.eye(len(source)), kernel(source, target), source_y
    return ops.SourcePosterior(*map(np.asarray, ops.condition_on_source(*(each.astype("f4") for each in arrays))))


def joint_covariance(source, target, transfer):
    """Of the noisy labels of both domains. Only the target's function has a bias."""
    cross = transfer * kernel(source, target)
    own = kernel(target, target) + 1 + NOISE * np.eye(len(target))
    return np.block([[kernel(source, source) + 0.3 * np.eye(len(source)), cross], [cross.T, own]])


@pytest.mark.parametrize("transfer", [0.0, 0.6, 1.0])
def test_conditioning_on_the_source_first_gives_the_joint_process(transfer):
    source, source_y, target, target_y = two_domains()
    found = source_posterior(source, source_y, target)
    noisy = kernel(target, target) + 1 - transfer**2 * found.explained + NOISE * np.eye(len(target))
    on_target = np.linalg.solve(noisy, target_y - transfer * found.mean)
    on_source = transfer * found.coef - transfer**2 * found.projection @ on_target
    joint = np.linalg.solve(joint_covariance(source, target, transfer), np.vstack([source_y, target_y]))
    np.testing.assert_allclose(on_target, joint[len(source) :], atol=1e-4)
    np.testing.assert_allclose(on_source, transfer * joint[: len(source)], atol=1e-4)


def profile_likelihood(covariance, y, given, outputs):
    """The log-density of the rows after `given`, given those, at the best amplitude and for so many free columns."""
    weights = np.linalg.solve(covariance[:given, :given], covariance[:given, given:]).T
    rest, errors = covariance[given:, given:] - weights @ covariance[:given, given:], y[given:] - weights @ y[:given]
    amplitude = np.mean(errors * np.linalg.solve(rest, errors))
    return outputs * stats.multivariate_normal(cov=amplitude * rest).logpdf(errors.T).mean()


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("misleads", [False, True])
def test_the_transfer_is_its_posterior_mean_under_the_joint_process(misleads, padding):
    source, source_y, target, target_y = two_domains()
    source_y = np.roll(source_y, misleads, axis=0)
    transfers, y = np.array([0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95]), np.vstack([source_y, target_y])
    evidence = [profile_likelihood(joint_covariance(source, target, r), y, len(source), 2) for r in transfers]
    found = source_posterior(source, source_y, target)
    squares = (np.pad(each, (0, padding)).astype("f4") for each in (kernel(target, target), found.explained))
    columns = (np.pad(each, ((0, padding), (0, 0))).astype("f4") for each in (found.mean, target_y))
    transfer = ops.estimate_transfer(*squares, *columns, np.arange(9 + padding) < 9, NOISE, 2, 0.7)  # A flat prior.
    assert transfer == pytest.approx(special.softmax(evidence) @ transfers, abs=1e-3)
    assert (transfer < 0.3) == misleads


def sample(seed, labelled, unlabelled, padding=0):
    """Two channels, of which the second is noise."""
    x, y = points(seed, np.append(np.full(unlabelled, 3), np.arange(labelled) % 3), gap=2.5)
    squares = np.array([cdist(each, each, "sqeuclidean") for each in (x, np.random.default_rng(9).permutation(x))])
    is_labelled = np.arange(len(x)) >= unlabelled
    return ops.GpSample(
        np.pad(squares / squares.mean(), ((0, 0), (0, padding), (0, padding))).astype("f4"),
        np.pad(y * is_labelled[:, None], ((0, padding), (0, 0))).astype("f4"),
        *(np.pad(each, (0, padding)) for each in (is_labelled, ~is_labelled)),
    )


def negative_log_posterior(logs, target, source):
    """`logs` are those of the two weights, the width and the two noises, each over its prior's median."""
    values = np.exp(logs) * [1, 1, 1, 0.1, 0.3]
    weights, total = values[:2] / values[:2].sum(), np.sum((logs / [0.7, 0.7, 0.3, 0.7, 1.5]) ** 2) / 2
    for videos, noise in zip((target, source), values[3:], strict=True):
        kernels = np.exp(-values[2] * videos.distances.astype(float))
        covariance = 1 + sum(weight * each / (1 - each.mean()) for weight, each in zip(weights, kernels, strict=True))
        noisy = covariance + np.diag(np.where(videos.is_labelled, noise, 5.0))
        total -= profile_likelihood(noisy, videos.targets.astype(float), videos.is_unlabelled.sum(), 2)
    return total


def test_the_hyperparameters_are_near_the_optimum_of_the_evidence_and_padding_changes_nothing():
    samples = sample(0, 12, 10), sample(1, 30, 0)
    found = ops.learn_gp_hyperparameters(*samples, np.ones(2, "f4"), 2)
    logs = np.log(np.hstack(found) / [1, 1, 1, 0.1, 0.3])
    logs[:2] -= logs[:2].mean()  # The weights' scale is free, and this one is likeliest beforehand.
    best = optimize.minimize(negative_log_posterior, np.zeros(5), samples)
    assert negative_log_posterior(logs, *samples) < best.fun + 0.1 < negative_log_posterior(0 * logs, *samples) - 5
    assert found.weights[0] == pytest.approx(special.softmax(best.x[:2])[0], abs=0.02)

    padded = ops.learn_gp_hyperparameters(sample(0, 12, 10, 10), sample(1, 30, 0, 2), np.ones(2, "f4"), 2)
    np.testing.assert_allclose(np.hstack(padded), np.hstack(found), rtol=5e-3)


def test_kernels_are_shared_as_by_a_discriminant_on_pairs_and_padding_changes_nothing():
    x, y = points(0, np.arange(N) % 3, gap=2.0)
    scenes, _ = points(1, np.random.default_rng(0).integers(3, size=N))
    kernels = np.array([kernel(x, x), kernel(x[:, 1:], x[:, 1:]), kernel(scenes, scenes)])
    centring = np.eye(N) - 1 / N
    pairs = [(i, j) for i in range(LABELLED) for j in range(N) if GROUPS[i] != GROUPS[j]]
    is_same = np.array([j < LABELLED and i % 3 == j % 3 for i, j in pairs])
    values = np.array([(centring @ each @ centring)[tuple(np.transpose(pairs))] for each in kernels])
    std, count = values[:, ~is_same].std(1), is_same.sum() / 2
    separations = (values[:, is_same].mean(1) - values[:, ~is_same].mean(1)) / std
    expected = np.maximum((count * separations + 1.4) / (count + 2), 0.03) / std

    rows = y[:, :3], GROUPS, IS_LABELLED, ~IS_LABELLED
    shares = ops.align_kernels(kernels.astype("f4"), *rows)
    np.testing.assert_allclose(shares, expected / expected.sum(), rtol=1e-4)
    assert shares[2] < 0.05
    padded = [np.pad(each, [(0, 5)] + [(0, 0)] * (each.ndim - 1)) for each in rows]
    np.testing.assert_allclose(ops.align_kernels(np.pad(kernels, [(0, 0), (0, 5), (0, 5)]), *padded), shares, rtol=1e-4)


@pytest.mark.parametrize(("events", "alarms"), [(4, "fewer"), (90, "as many")])
def test_among_long_videos_look_alikes_raise_fewer_alarms_unless_the_event_is_common(events, alarms):
    rng, rows = np.random.default_rng(0), np.arange(450)
    # Three examples, the other occurrences, eight look-alikes, and ordinary windows.
    scores = np.select([rows < 3 + events, rows < 11 + events], [0.8, 0.45 - rows / 1000], 0.1 * rng.normal(size=450))[
        :, None
    ]
    is_labelled = rows < 3

    def logits(is_sparse):
        arrays = scores.astype("f4"), scores.astype("f4"), is_labelled[:, None], ~is_labelled, np.zeros(1, bool)
        gain, offset = standing_out(*arrays, is_sparse)
        return (np.asarray(gain) * scores + np.asarray(offset))[3:, 0]

    clips, windows = logits(False), logits(True)
    assert np.array_equal(windows[:events] > 0, clips[:events] > 0) and windows.max() < clips.max()
    false_alarms = (np.sum(each[events:] > 0) for each in (windows, clips))
    assert {"fewer": np.less, "as many": np.equal}[alarms](*false_alarms)
