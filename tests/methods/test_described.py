"""What `auto` makes of events that have words in place of labels."""

import numpy as np
from scipy.spatial.distance import cdist

from evjax.config.settings import Settings
from evjax.methods import decision_values, fit
from evjax.methods.metrics import average_precisions
from evjax.records import Problem

EVENTS, PILE, TESTS = 4, 160, 400


def learn(labels_each=0):
    """The fit, and the MAP on new videos of it and of the words alone. Half of the videos show none of the events."""
    rng, own = np.random.default_rng(0), np.arange(EVENTS * labels_each) % EVENTS
    kinds = np.concatenate([np.arange(TESTS) % 8, own, np.arange(PILE) % 8])
    views = 5 * np.eye(20)[kinds, None] * [[1], [0.5]] + rng.normal(size=(len(kinds), 2, 20))
    distances = np.array([cdist(x, x[TESTS:]) for x in views.swapaxes(0, 1)], "f4")
    words = (1.5 * np.eye(8, EVENTS)[kinds] + rng.normal(size=(len(kinds), EVENTS))).astype("f4")
    labels, truth = (np.where(np.arange(EVENTS)[:, None] == each, 1, -1).astype("f4") for each in (own, kinds[:TESTS]))
    problem = Problem(
        distances[:, TESTS:], labels, own >= 0, np.arange(len(own)), words[TESTS:], is_described=np.ones(EVENTS, bool)
    )
    found = fit(problem, Settings())
    outputs = decision_values(found.classifier, distances[:, :TESTS]) + words[:TESTS] @ found.name_mixing
    return found, *(np.mean(average_precisions(each[:, :EVENTS], truth > 0)) for each in (outputs, words[:TESTS]))


def test_the_pile_improves_on_noisy_words():
    _, learned, words_alone = learn()
    assert words_alone < 0.6 and learned > 0.85


def test_guesses_dwindle_as_labels_arrive():
    fits = [learn(labels)[0] for labels in range(4)]
    assert [each.details.guesses.max() for each in fits] == [8, 5, 3, 0]
    assert [np.isnan(each.details.quality).all() for each in fits] == [True, True, True, False]
