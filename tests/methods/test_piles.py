"""What `auto` makes of unlabelled videos, and of a source with classes of its own."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from evjax.config.settings import Auto, Settings
from evjax.methods import decision_values, fit
from evjax.methods.auto.localizing import are_events_sparse
from evjax.methods.metrics import average_precisions
from evjax.methods.scoring import class_scores
from evjax.records import Problem

# Every problem has four events and two channels, like those of test_auto.py, so that they share compiled code.
EVENTS, PILE, TESTS = 4, 116, 400
OWN = np.arange(12) % EVENTS
CLOSED = np.arange(PILE) % EVENTS
OPEN = np.where(np.arange(PILE) < 2 * EVENTS, CLOSED, EVENTS + np.arange(PILE) % 12)  # Most are of twelve other kinds.


def learn(seed, pile, tests, gap=5.0, source=OWN[:0], source_labels=OWN[:0], own=OWN, pile_is="infer", **fields):
    """The fit, and the scores of new videos of the kinds `tests`. Kinds past the events are background."""
    kinds, rng = np.concatenate([tests, source, own, pile]), np.random.default_rng(seed)
    views = gap * np.eye(20)[kinds, None] * [[1], [0.5]] + rng.normal(size=(len(kinds), 2, 20))
    distances = np.array([cdist(x, x[len(tests) :]) for x in views.swapaxes(0, 1)], "f4")
    labels = np.where(np.arange(EVENTS)[:, None] == np.append(source_labels, own), 1, -1).astype("f4")
    rows = np.arange(labels.shape[1])
    problem = Problem(distances[:, len(tests) :], labels, rows >= len(source), rows, **fields)
    found = fit(problem, Settings(auto=Auto(pile_is)))
    outputs = decision_values(found.classifier, distances[:, : len(tests)])
    return found, class_scores(outputs, found.classifier.link, EVENTS, found.classifier.tail)


def test_an_open_pile_is_recognised_and_its_other_kinds_are_background():
    for seed in range(3):
        found, scores = learn(seed, OPEN, OPEN)
        assert found.details.pile.state == -1
        np.testing.assert_allclose(scores.sum(1), 1)
        assert np.mean(scores.argmax(1)[OPEN >= EVENTS] == EVENTS) > 0.9
        assert np.mean(scores.argmax(1)[OPEN < EVENTS] == OPEN[OPEN < EVENTS]) > 0.6
        assert scores[OPEN >= EVENTS, :EVENTS].max() < 0.9


def test_a_closed_pile_is_never_taken_for_open_and_keeps_its_events():
    fits, scores = zip(*(learn(seed, CLOSED, CLOSED) for seed in range(6)), strict=True)
    states = [each.details.pile.state for each in fits]
    assert min(states) >= 0 and np.mean(states) >= 0.5
    assert np.mean(np.argmax(scores, 2) == CLOSED) > 0.97


def test_a_handful_of_unlabelled_videos_settles_nothing():
    found, scores = learn(0, OPEN[-8:], CLOSED)
    assert found.details.pile.state == 0
    assert np.mean(scores.argmax(1) == CLOSED) > 0.95


@pytest.mark.parametrize("pile", [OPEN, OPEN[:0]], ids=["an open pile", "no pile"])
def test_stating_closed_leaves_background_no_score(pile):
    assert not learn(0, pile, OPEN, pile_is="closed")[1][:, EVENTS].any()


def test_stating_open_makes_background_of_what_an_undecided_pile_would_not():
    mixed = np.where(np.arange(PILE) < 88, CLOSED, OPEN)
    (found, inferred), (_, stated) = (learn(2, mixed, OPEN, pile_is=each) for each in ("infer", "open"))
    assert found.details.pile.state == 0
    assert np.mean(inferred.argmax(1)[OPEN >= EVENTS] == EVENTS) < 0.5
    assert np.mean(stated.argmax(1)[OPEN >= EVENTS] == EVENTS) > 0.9


def test_long_videos_are_taken_to_be_open_unless_they_are_shown_to_be_closed():
    found, scores = learn(2, np.where(np.arange(PILE) < 88, CLOSED, OPEN), OPEN, are_windows=True)
    assert (found.details.pile.state, found.details.pile.is_thresholded) == (0, 1)
    assert np.mean(scores.argmax(1)[OPEN >= EVENTS] == EVENTS) > 0.9

    runs = [learn(seed, CLOSED, CLOSED, are_windows=True) for seed in range(6)]
    closed = [scores for each, scores in runs if each.details.pile.state == 1]
    assert closed and np.mean(np.argmax(closed, 2) == CLOSED) > 0.97
    assert all(
        learn(seed, CLOSED, CLOSED, are_windows=True, event_share=0.01)[0].details.pile.is_thresholded
        for seed in range(6)
    )


@pytest.mark.parametrize("rest", ["events", "background"])
@pytest.mark.parametrize("share", [0.02, 0.95])
def test_a_pile_costs_at_most_two_points_however_common_an_event_is(share, rest):
    def kinds(count):
        others = np.arange(count) % 3 + 1 if rest == "events" else np.arange(count) % 15 + 1
        return np.where(np.arange(count) < round(share * count), 0, others)

    def mean_map(pile):
        tests = kinds(TESTS)
        runs = (learn(seed, pile, tests, gap=3.5)[1][:, :EVENTS] for seed in range(24))
        return np.mean([average_precisions(scores, np.arange(EVENTS)[:, None] == tests) for scores in runs])

    assert mean_map(kinds(PILE)) > mean_map(OWN[:0]) - 0.02


def test_a_class_that_only_the_source_has_does_not_force_trust_in_its_other_labels():
    source, own = np.arange(120) % EVENTS, np.arange(12) % 3
    misleading = np.where(source < 3, (source + 1) % 3, source)
    for seed in range(3):
        found, scores = learn(seed, CLOSED, CLOSED, source=source, source_labels=misleading, own=own)
        assert found.details.transfer < 0.3 and not found.rejects_source
        assert average_precisions(scores[:, :EVENTS], np.arange(EVENTS)[:, None] == CLOSED).min() > 0.9


def test_labels_of_one_event_are_no_evidence_against_the_source():
    source = np.arange(120) % EVENTS
    found, _ = learn(0, CLOSED, CLOSED, source=source, source_labels=source, own=np.zeros(3, int))
    assert found.details.transfer > 0.5


def scene_problem(seed, features):
    """Its first channel shows the events, and its second only eight scenes."""
    kinds, rng = np.append(OWN, CLOSED), np.random.default_rng(seed)
    views = 3 * np.eye(20)[[kinds, rng.integers(8, size=len(kinds))]] * [[[1]], [[3]]]
    distances = np.array([cdist(x, x) for x in views + rng.normal(size=views.shape)], "f4")
    labels = np.where(np.arange(EVENTS)[:, None] == OWN, 1, -1).astype("f4")
    given = labels, np.ones(len(OWN), bool), np.arange(len(OWN))
    return Problem(distances, *given, channel_features=np.array(features))


def test_a_feature_that_sees_only_the_scene_gets_little_weight():
    weights = [fit(scene_problem(seed, [0, 1]), Settings()).details.channel_weights[1] for seed in range(6)]
    assert np.mean(weights) < 0.1


def test_a_channel_keeps_much_of_its_prior_share_of_its_feature():
    assert 0.25 <= fit(scene_problem(0, [0, 0]), Settings()).details.channel_weights[1] < 0.5


def test_high_log_odds_grow_slowly_and_change_no_label():
    outputs = np.array([[8.0, 0, 0], [0.2, 0, 0], [0, 0, 8], [30, 0, 0]])
    plain, tempered = (class_scores(outputs, "softmax", 2, tail) for tail in (np.inf, 1.5))
    odds = 1.5 * np.arcsinh((8 - np.log(2)) / 1.5)
    assert tempered[0, 0] == pytest.approx(1 / (1 + np.exp(-odds)))
    np.testing.assert_allclose(tempered[1:3], plain[1:3])  # A doubtful video, and background, are left alone.
    np.testing.assert_allclose(tempered.sum(1), 1)
    assert tempered[0, 0] < tempered[3, 0] < 0.999


def test_confidence_is_held_back_where_held_out_labels_are_often_wrong():
    easy, hard = (learn(0, CLOSED, CLOSED, gap, pile_is="closed")[0].classifier.tail for gap in (8.0, 1.0))
    assert easy == pytest.approx(np.log(13) + 0.5)  # All twelve are right.
    assert hard == pytest.approx(1.2)


@pytest.mark.parametrize(("filled", "is_sparse"), [(2, True), (30, False)])
def test_whole_videos_show_whether_their_events_fill_them(filled, is_sparse):
    videos, rng = np.arange(240) // 40, np.random.default_rng(0)
    kinds = np.where(np.arange(240) % 40 < filled, videos % 2, rng.integers(2, 20, 240))
    x = 5 * np.eye(20)[kinds] + rng.normal(size=(240, 20))
    labels, everywhere = np.where(np.arange(2)[:, None] == videos % 2, 1, -1), np.ones(240, bool)
    problem = Problem(cdist(x, x)[None], labels, everywhere, videos, videos=videos, is_somewhere=everywhere)
    kernel = np.exp(-(problem.distances[0] ** 2) / 90)
    assert are_events_sparse(problem, kernel) == is_sparse
    assert not are_events_sparse(problem.of_rows(np.arange(80)), kernel[:80, :80])  # One video an event cannot tell.
