from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from evjax.config.settings import Auto, Settings
from evjax.methods.auto.label_noise import label_beliefs
from evjax.methods.metrics import average_precisions
from evjax.methods.rounds import Study, run_round
from evjax.methods.scoring import likeliest
from evjax.methods.suggestion import most_informative
from evjax.records import Problem, Round

SOURCE, OWN, TESTS = 120, 12, 120
SPLIT = Round(np.arange(SOURCE + OWN), np.arange(SOURCE + OWN, SOURCE + OWN + TESTS))
ALONE = SPLIT._replace(labelled=SPLIT.labelled[SOURCE:])
CLASSES = np.arange(SOURCE + OWN + TESTS) % 4
SEEDS = range(6)


def study(seed, gap=2.2, metric="euclidean"):
    """Four classes. The first channel shows them, and the second is noise."""
    rng, is_target = np.random.default_rng(seed), np.arange(len(CLASSES)) >= SOURCE
    signal = gap * np.eye(4, 20)[CLASSES] + rng.normal(size=(len(CLASSES), 20)) + 0.2 * is_target[:, None]
    distances = np.array([cdist(x, x, metric) for x in (signal, rng.normal(size=signal.shape))], "f4")
    labels = np.where(np.arange(4)[:, None] == CLASSES, 1, -1).astype("f4")
    return Study(distances, ("signal", "noise"), tuple("abcd"), labels, is_target, np.arange(len(CLASSES)))


def relabelled(videos, classes):
    labels = videos.labels.copy()
    labels[:, :SOURCE] = np.where(np.arange(4)[:, None] == classes, 1, -1)
    return replace(videos, labels=labels)


def mean_map(studies, split=SPLIT, **options):
    runs = (
        (run_round(each, split, Settings(auto=Auto(**options)))[0], each.labels[:, split.test] > 0) for each in studies
    )
    return np.mean([average_precisions(*run) for run in runs])


def test_a_good_source_helps_and_the_telling_feature_gets_the_weight():
    studies = list(map(study, SEEDS))
    assert mean_map(studies) > mean_map(studies, ALONE) + 0.05
    assert mean_map(studies) > mean_map(studies, weigh_features=False) + 0.01
    assert run_round(studies[0], SPLIT, Settings())[1].details.channel_weights[0] > 0.8


@pytest.mark.parametrize("wrong", [np.random.default_rng(0).permutation(CLASSES[:SOURCE]), (CLASSES[:SOURCE] + 1) % 4])
def test_a_shuffled_or_misleading_source_does_no_harm(wrong):
    studies = [relabelled(study(seed, gap=3), wrong) for seed in SEEDS]
    assert mean_map(studies) > mean_map(studies, ALONE) - 0.02


def test_scores_are_calibrated():
    scores = np.vstack([run_round(study(seed), SPLIT, Settings())[0] for seed in SEEDS])
    assert 0.99 < scores.sum(1).min() <= scores.sum(1).max() < 1  # The rest is the score of background.
    assert scores.max(1).mean() == pytest.approx(
        np.mean(scores.argmax(1) == np.tile(CLASSES[SPLIT.test], len(SEEDS))), abs=0.12
    )


def test_background_is_a_class_of_its_own():
    videos = study(0, gap=5)
    scores, fit = run_round(replace(videos, labels=videos.labels[:3]), SPLIT, Settings())
    assert np.mean(likeliest(scores, fit.classifier.link, True) == CLASSES[SPLIT.test]) > 0.95


def test_several_events_in_one_video_are_each_likely():
    videos = study(0, gap=5)
    labels = np.where([CLASSES % 2 == 0, CLASSES < 2], 1, -1)
    scores, _ = run_round(replace(videos, labels=labels), SPLIT, Settings())
    assert np.mean((scores.T > 0.5) == (labels[:, SPLIT.test] > 0)) > 0.93


@pytest.mark.parametrize("fit_well", [True, False])
def test_names_count_as_far_as_they_fit_the_labels(fit_well):
    plain = list(map(study, SEEDS))
    names = 3 * fit_well * np.eye(4)[CLASSES] + np.random.default_rng(9).normal(size=(len(CLASSES), 4)) + [5, 0, -5, 0]
    gain = mean_map([replace(each, name_scores=names) for each in plain]) - mean_map(plain)
    assert gain > 0.08 if fit_well else abs(gain) < 0.02


def test_distances_that_give_an_indefinite_kernel_or_none_at_all():
    assert mean_map([study(0, gap=5, metric="sqeuclidean"), study(1, gap=5, metric="chebyshev")]) > 0.9
    blank = replace(study(0), distances=np.zeros_like(study(0).distances))
    assert np.isfinite(run_round(blank, SPLIT, Settings())[0]).all()


def test_wrong_source_labels_are_found_with_their_true_class():
    given = np.where(np.arange(SOURCE) % 5 == 0, (CLASSES[:SOURCE] + 2) % 4, CLASSES[:SOURCE])
    videos = relabelled(study(0, gap=4), given).of_videos(SPLIT.labelled)
    beliefs = label_beliefs(Problem(videos.distances, videos.labels, videos.is_target, videos.groups))[:SOURCE]
    assert np.mean(np.argsort(beliefs[np.arange(SOURCE), given])[:24] % 5 == 0) > 0.9
    assert np.mean(beliefs.argmax(1) == CLASSES[:SOURCE]) > 0.88  # The labels have 0.8.


def test_suggestions_are_doubtful_and_not_copies_of_each_other():
    x = np.array([0, 0, 0, 5, 5, 10, 10, 10.0])
    classifier = run_round(study(0).only(["signal"]), SPLIT, Settings())[1].classifier
    picks = most_informative(abs(x[:, None] - x)[None], np.where(x < 10, 0.5, 0.01), classifier, 2)
    assert sorted(x[picks]) == [0, 5]


@pytest.mark.parametrize("labelled_classes", [1, 3])
def test_a_class_that_only_the_source_has_is_learned_from_it(labelled_classes):
    split = SPLIT._replace(
        labelled=SPLIT.labelled[(SPLIT.labelled < SOURCE) | (CLASSES[SPLIT.labelled] < labelled_classes)]
    )
    scores, _ = run_round(study(0, gap=4), split, Settings())
    assert np.mean(scores.argmax(1) == CLASSES[SPLIT.test]) > 0.85
