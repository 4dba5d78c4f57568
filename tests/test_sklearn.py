import importlib
import sys
from dataclasses import replace

import numpy as np
import pytest
import sklearn
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import evjax
from evjax.methods import Classifier, Fit
from evjax.sklearn import AdaptiveClassifier

ROWS = np.arange(60)
TRUTH = ROWS % 3
DOMAIN = np.where(ROWS % 2, -2, 1)
X = 4 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(60, 3)) + 0.5 * (DOMAIN < 0)[:, None]
Y = np.where((DOMAIN < 0) & (ROWS < 36), -1, TRUTH)  # Unlabelled rows lie among the others.


def class_means(problem, settings):
    shown, channels = problem.labels > 0, np.arange(len(problem.distances))
    coef = np.array([shown / shown.sum(1, keepdims=True)] * len(channels))
    gamma = 4 / np.maximum(np.mean(problem.distances**2, axis=(1, 2)), 1e-9)
    return Fit(Classifier(channels, 0 * channels, gamma, coef, np.zeros(len(shown))))


def unsuitable_checks(estimator):
    reason = "this check gives features even to an estimator of distances"
    return {"check_decision_proba_consistency": reason} if estimator.metric == "precomputed" else {}


class ClassMeans:
    """Its text has no address in it, since every worker must give a test the same name."""

    __call__ = staticmethod(class_means)

    def __repr__(self):
        return "class_means"


@parametrize_with_checks(
    [AdaptiveClassifier(), AdaptiveClassifier(ClassMeans(), metric="precomputed")],
    expected_failed_checks=unsuitable_checks,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["auto", "fr", class_means])
def test_it_learns_what_score_distances_does(method):
    config = evjax.config.load()
    config.method, config.svm.c = method, 2
    labels = [None if label < 0 else str(label) for label in Y]
    expected = evjax.score_distances(cdist(X, X), labels, DOMAIN < 0, ROWS // 4, config=config)
    for metric, given in {"euclidean": X, "precomputed": cdist(X, X)}.items():
        fitted = AdaptiveClassifier(method, metric=metric, settings={"svm.c": 2}).fit(given, Y, DOMAIN, ROWS // 4)
        score = fitted.predict_proba if method == "auto" else fitted.decision_function
        scores = expected.scores / (expected.scores.sum(1, keepdims=True) if method == "auto" else 1)
        np.testing.assert_allclose(score(given[Y < 0]), scores, atol=2e-3)
        assert fitted.score(given, TRUTH) > 0.9


@pytest.mark.parametrize("dtype", [str, object])
def test_names_may_be_masked_too(dtype):
    names = np.array(["a", "background", "", -1], dtype)[Y]
    fitted = AdaptiveClassifier(class_means).fit(X, names, DOMAIN)
    assert fitted.classes_.tolist() == ["", "a", "background"]
    assert fitted.score(X, names) > 0.9


def test_histograms_are_compared_as_shares():
    fitted = AdaptiveClassifier(class_means, metric="chi2").fit(abs(X), Y, DOMAIN)
    assert fitted.score(abs(X) * (1 + ROWS[:, None]), TRUTH) > 0.9


def test_an_output_for_background_is_not_a_class():
    def with_background(problem, settings):
        plain = class_means(problem, settings).classifier
        coef = np.pad(plain.coef, [(0, 0), (0, 1), (0, 0)])
        return Fit(replace(plain, coef=coef, bias=np.append(plain.bias, 1000), link="softmax"))

    plain, wider = (AdaptiveClassifier(each).fit(X, Y, DOMAIN) for each in (class_means, with_background))
    np.testing.assert_allclose(wider.predict_proba(X), plain.predict_proba(X), atol=1e-6)


def test_the_score_leaves_out_unlabelled_samples_and_the_source():
    fitted = AdaptiveClassifier(class_means).fit(X, Y, DOMAIN)
    predicted = fitted.predict(X)
    labels = np.where(Y < 0, -1, np.where(DOMAIN < 0, predicted, (predicted + 1) % 3))
    assert fitted.score(X, labels, sample_domain=DOMAIN) == 1
    assert fitted.score(X, labels) == pytest.approx(12 / 42)


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_splits_channels_domains_and_groups(routing):
    seen = []

    def spy(problem, settings):
        seen.append((problem, settings.svm.c))
        return class_means(problem, settings)

    distances = np.dstack([cdist(X, X), cdist(X, X, "cityblock")])
    with sklearn.config_context(enable_metadata_routing=routing):
        estimator = AdaptiveClassifier(spy, metric="precomputed")
        estimator = estimator.set_fit_request(groups=True) if routing else estimator
        grid = {"settings": [{"svm.c": 1}, {"svm.c": 3}]}
        search = GridSearchCV(estimator, grid, cv=GroupKFold(3), error_score="raise")
        assert search.fit(distances, Y, sample_domain=DOMAIN, groups=ROWS // 4).best_score_ > 0.9
    assert {c for _, c in seen} == {1, 3}
    fold, whole = seen[0][0], seen[-1][0]
    assert fold.distances.shape == (2, 40, 40)
    assert (len(whole.is_target), whole.is_target.sum(), len(set(whole.groups))) == (42, 12, 15 if routing else 42)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "akml"}, (X, Y, DOMAIN), "must be one of"),
        ({"settings": {"svm.cc": 1}}, (X, Y, DOMAIN), "did you mean svm.c"),
        ({"metric": "precomputed"}, (np.triu(cdist(X, X)), Y, DOMAIN), "symmetric"),
        ({"metric": "chi2"}, (X, Y, DOMAIN), "Negative values"),
        ({}, (X, Y, DOMAIN[1:]), "sample_domain must have"),
        ({}, (X, Y, DOMAIN, ROWS[1:]), "groups must have"),
        ({}, (X, Y, -DOMAIN), "a source sample has the label -1"),
        ({}, (X, np.where(DOMAIN < 0, -1, Y), DOMAIN), "needs a label"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        AdaptiveClassifier(**options).fit(*arguments)


def test_masked_labels_without_domains_are_warned_of():
    with pytest.warns(UserWarning, match="-1 is taken for a class"):
        AdaptiveClassifier(class_means).fit(X, Y)


def test_a_missing_scikit_learn_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "evjax.sklearn")
    with pytest.raises(ImportError, match=r"^evjax.sklearn needs scikit-learn.*$"):
        importlib.import_module("evjax.sklearn")
