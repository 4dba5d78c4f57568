from dataclasses import replace

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from evjax import methods
from evjax.config.settings import METHODS, Amkl, Settings, Svm
from experiments.references import amkl as reference
from experiments.references import conic
from experiments.references.problems import two_domains

PUBLISHED = Svm(c=1.0)  # The cost that the references use.
every_method = pytest.mark.parametrize("method", METHODS)


def problem(source=45, target=9, unlabelled=10):
    """By default within one bucket, so that the tests share their compilations."""
    return two_domains(source, target, unlabelled, events=3, channels=2, seed=1)


def scores(problem, method):
    fit = methods.fit(problem, Settings(method=method, svm=PUBLISHED))
    assert fit.warnings == ()
    return methods.decision_values(fit.classifier, problem.distances)


@pytest.mark.parametrize(
    ("method", "priors", "source", "unlabelled", "theta"),
    [
        ("amkl", "own_event", 45, 40, 1e-5),
        ("amkl", "own_event", 45, 0, 1e-5),
        ("amkl", "own_event", 0, 10, 1e-5),
        ("amkl", "all_events", 45, 10, 1e-2),
        ("dtsvm", "own_event", 45, 10, 1e-2),
    ],
)
def test_the_published_step_scores_as_the_float64_reference_does(method, priors, source, unlabelled, theta):
    made = problem(source, 9, unlabelled)
    fit = methods.fit(made, Settings(method=method, svm=PUBLISHED, amkl=Amkl(priors=priors, theta=theta)))
    is_source = np.arange(made.distances.shape[1]) < source
    expected = reference.amkl(made.distances, made.labels, is_source, theta, priors if method == "amkl" else "none")
    found = methods.decision_values(fit.classifier, made.distances)
    np.testing.assert_allclose(found.T, [event.scores for event in expected], atol=5e-3)
    np.testing.assert_allclose(fit.details.kernel_weights, [event.kernel_weights for event in expected], atol=1e-3)
    if method == "amkl":
        np.testing.assert_allclose(fit.details.prior_weights, [event.prior_weights for event in expected], atol=2e-3)


def test_svm_at_is_the_mean_of_libsvm_on_both_domains():
    made = problem()
    bank = reference.bank(made.distances, 54)[:, :, :54]
    expected = [reference.bank_decisions(bank[:, :54], bank, y).mean(0) for y in made.labels]
    np.testing.assert_allclose(scores(made, "svm_at").T, expected, atol=2e-3)


def test_fr_is_libsvm_on_replicated_features():
    made = problem()
    values, vectors = np.linalg.eigh(reference.bank(made.distances, 54))
    features = vectors * np.sqrt(values.clip(0))[:, None]
    is_target = (np.arange(64) >= 45)[:, None]
    replicated = np.concatenate([features, features * is_target, features * ~is_target], -1)
    bank = replicated @ replicated[:, :54].mT
    expected = [reference.bank_decisions(bank[:, :54], bank[:, 45:], y).mean(0) for y in made.labels]
    np.testing.assert_allclose(scores(made, "fr")[45:].T, expected, atol=2e-3)


def test_asvm_adds_the_primal_correction_to_libsvm_on_the_source():
    made = problem()
    bank, y = reference.bank(made.distances, 54), made.labels[1]
    expected = reference.bank_decisions(bank[:, :45, :45], bank[:, :, :45], y[:45])
    for kernel, decision in zip(bank[:, :, 45:54], expected, strict=True):
        correction = conic.corrected_svm(kernel[45:54], y[45:], decision[45:54])
        decision += kernel @ correction.coef + correction.bias
    np.testing.assert_allclose(scores(made, "asvm")[:, 1], expected.mean(0), atol=5e-3)


@pytest.mark.parametrize(("method", "solver"), [("mkl", "published"), ("dtsvm", "exact")])
def test_learned_weights_reach_the_conic_optimum_and_give_libsvms_scores(method, solver):
    made = problem()
    fit = methods.fit(made, Settings(method=method, svm=PUBLISHED, amkl=Amkl(solver=solver)))
    bank, y, weights = reference.bank(made.distances, 54), made.labels[0], fit.details.kernel_weights[0]
    h = reference.mismatch(bank, np.arange(64) < 45) * (method == "dtsvm")
    kernel = np.tensordot(weights, bank[:, :, :54], 1)
    svm = reference.libsvm(kernel[:54], y)
    least = conic.amkl_minimum(bank[:, :54, :54], y, h, np.zeros((54, 1)), 1e-5)
    np.testing.assert_allclose((h @ weights) ** 2 / 2 + 1e-5 * svm.objective, least, rtol=1e-3)
    found = methods.decision_values(fit.classifier, made.distances)[:, 0]
    np.testing.assert_allclose(found, kernel @ svm.coef + svm.bias, atol=5e-3)


@pytest.mark.parametrize("method", ["svm_at", "asvm"])
def test_with_no_source_there_is_only_svm_t(method):
    np.testing.assert_allclose(scores(problem(source=0), method), scores(problem(source=0), "svm_t"), atol=1e-5)


@every_method
def test_learns_with_no_source(method):
    made = problem(source=0)
    np.testing.assert_array_equal(scores(made, method)[:9].argmax(1), made.labels.argmax(0))


@pytest.mark.parametrize("method", [name for name in METHODS if name != "svm_t"])
def test_an_event_of_the_source_alone_is_learned_from_it(method):
    made = problem()
    made.labels[0, made.is_target] = -1
    assert roc_auc_score(made.labels[0, :45], scores(made, method)[:45, 0]) > 0.9


def test_svm_t_is_the_mean_of_libsvm_on_the_target():
    made = problem()
    target_first = np.roll(np.arange(64), -45)
    bank = reference.bank(made.distances[:, target_first[:, None], target_first], 9)[:, :, :9]
    for y, found in zip(made.labels[:, 45:], scores(made, "svm_t")[target_first].T, strict=True):
        svms = [reference.libsvm(kernel[:9], y) for kernel in bank]
        expected = np.mean([kernel @ svm.coef + svm.bias for kernel, svm in zip(bank, svms, strict=True)], 0)
        np.testing.assert_allclose(found, expected, atol=2e-3)


@every_method
def test_events_in_one_domain_and_videos_of_several_events_or_none(method):
    made = problem()
    made.labels[0, made.is_target] = -1
    made.labels[1, ~made.is_target] = -1
    made.labels[1:, -1] = 1
    found, y = scores(made, method)[45:54].T, made.labels[:, 45:]
    assert np.isfinite(found).all()
    for event in (1, 2):
        assert found[event, y[event] > 0].mean() > found[event, y[event] < 0].mean()


@every_method
def test_identical_videos_get_one_finite_score(method):
    made = problem()
    found = scores(replace(made, distances=0 * made.distances), method)
    assert np.isfinite(found).all()
    assert (found == found[0]).all()


def test_a_score_does_not_depend_on_the_other_videos():
    made = problem(unlabelled=70)
    classifier = methods.fit(made, Settings(method="svm_t")).classifier
    together = methods.decision_values(classifier, made.distances)
    for videos in ([3], [123, 0, 70], []):
        np.testing.assert_array_equal(methods.decision_values(classifier, made.distances[:, videos]), together[videos])


@pytest.mark.parametrize("shape", [(1, 5, 54), (2, 5, 53), (5, 54)])
def test_distances_must_cover_the_classifier(shape):
    with pytest.raises(ValueError, match="distances must be"):
        methods.decision_values(methods.fit(problem(), Settings(method="svm_t")).classifier, np.ones(shape))


@every_method
def test_one_more_label_compiles_nothing(method, caplog):
    scores(problem(unlabelled=5), method)
    with jax.log_compiles():
        scores(problem(target=10, unlabelled=5), method)
        jax.jit(lambda: 0)()  # Shows that compilations are heard.
    assert caplog.text.count("Finished XLA compilation") == 1


def test_the_baselines_share_the_compilations_of_amkl(caplog):
    """Past 128 videos, that is. For fewer, each solver is compiled on its own, with less optimisation."""
    scores(problem(source=140), "amkl")
    scores(problem(source=140), "svm_t")
    with jax.log_compiles():
        for method in ("svm_at", "fr", "asvm", "dtsvm"):
            scores(problem(source=140), method)
        jax.jit(lambda: 0)()
    assert caplog.text.count("Finished XLA compilation") == 1


@pytest.mark.parametrize("method", [name for name in METHODS if name != "auto"])  # It fits no SVM.
def test_warns_when_the_svms_run_out_of_steps(method):
    warnings = methods.fit(problem(), Settings(method=method, svm=Svm(max_steps=1))).warnings
    assert "SVMs did not converge" in warnings[0]


def test_warns_when_the_kernel_weights_are_still_moving():
    (warning,) = methods.fit(
        problem(), Settings(method="amkl", svm=PUBLISHED, amkl=Amkl(theta=1.0, max_steps=1))
    ).warnings
    assert "amkl.max_steps" in warning


def test_events_that_take_turns_learn_what_they_would_together(monkeypatch):
    together = scores(problem(), "amkl")
    monkeypatch.setattr("evjax.methods.duan.amkl._MOST_MIXED", 2 * 64**2)
    np.testing.assert_allclose(scores(problem(), "amkl"), together, atol=5e-3)
