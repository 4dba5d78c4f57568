from dataclasses import fields, replace

import jax
import numpy as np
import pytest

from evjax import methods
from evjax.config.settings import Amkl, Settings, Svm
from experiments.references import amkl as reference
from experiments.references.problems import two_domains

every_method = pytest.mark.parametrize("method", methods.METHODS)


def problem(source=45, target=9, unlabelled=10):
    """By default within one bucket, so that the tests share their compilations."""
    return two_domains(source, target, unlabelled, events=3, channels=2, seed=1)


def scores(problem, method):
    fit = methods.fit(problem, Settings(method=method))
    assert fit.warnings == ()
    return methods.decision_values(fit.classifier, problem.distances)


def test_every_method_can_be_chosen():
    (method,) = (field for field in fields(Settings) if field.name == "method")
    assert set(methods.METHODS) <= set(method.metadata["choices"])


@pytest.mark.parametrize(("source", "unlabelled"), [(45, 40), (45, 0), (0, 10)])
def test_amkl_scores_as_the_float64_reference_does(source, unlabelled):
    made = problem(source, 9, unlabelled)
    fit = methods.fit(made, Settings(method="amkl"))
    expected = reference.amkl(made.distances, made.labels, np.arange(made.distances.shape[1]) < source)
    found = methods.decision_values(fit.classifier, made.distances)
    np.testing.assert_allclose(found.T, [event.scores for event in expected], atol=5e-3)
    np.testing.assert_allclose(fit.details["kernel_weights"], [event.kernel_weights for event in expected], atol=1e-3)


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


@every_method
def test_warns_when_the_svms_run_out_of_steps(method):
    warnings = methods.fit(problem(), Settings(method=method, svm=Svm(max_steps=1))).warnings
    assert "SVMs did not converge" in warnings[0]


def test_warns_when_the_kernel_weights_are_still_moving():
    (warning,) = methods.fit(problem(), Settings(method="amkl", amkl=Amkl(theta=1.0, max_steps=1))).warnings
    assert "amkl.max_steps" in warning
