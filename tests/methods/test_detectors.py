import numpy as np

from evjax import ops
from evjax.config.settings import Settings
from evjax.methods import decision_values
from evjax.methods.concepts import detectors


def test_recovery_overrules_a_detector_that_fires_on_an_absent_concept():
    outputs = np.repeat([[2.0, 0, -6], [-6, -6, 3]], 4, axis=0)
    alone, recovered = (detectors.guess_labels(outputs, np.array(each), True) for each in ([1, 1, 1], [0.1, 0.8, 0.9]))
    assert (alone[:, 0].argmax(), recovered[:, 0].tolist(), recovered[:, -1].tolist()) == (0, [-1, 1, -1], [-1, -1, 1])


def test_windows_may_show_several_concepts_or_none_when_the_annotation_does():
    guesses = detectors.guess_labels(np.repeat([[4.0, 4], [-4, -4]], 3, axis=0), np.ones(2), False)
    assert guesses[:, [0, -1]].tolist() == [[1, -1], [1, -1]]


def test_guessed_windows_teach_a_look_that_the_annotation_lacks():
    concept = np.arange(90) % 2
    new_look = np.eye(4)[2 + concept] + 0.2 * np.eye(4)[1 - concept]
    centres = np.where(np.arange(90)[:, None] < 40, np.eye(4)[concept], new_look)
    points = centres + 0.1 * np.random.default_rng(0).normal(size=centres.shape)
    distances, y = np.asarray(ops.euclidean_distances(points))[None], np.array([1 - 2.0 * concept, 2.0 * concept - 1])
    windows = detectors.Windows(y[:, :40], np.zeros((2, 40), bool), np.arange(40), np.arange(40) % detectors.FOLDS)
    first = detectors.fit_detectors(distances[:, :40, :40], np.ones(1), windows, Settings())
    second = detectors.relearn(first, distances[:, :70, :70], np.ones(1), y[:, 40:70], Settings())
    before, after = (
        np.mean(decision_values(classifier, distances[:, 70:]).argmax(1) == concept[70:])
        for classifier in (detectors.final(first), second.classifier)
    )
    assert before < 0.5 and after == 1
