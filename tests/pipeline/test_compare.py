import csv
import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import evjax
from evjax.config.settings import METHODS
from evjax.methods.rounds import label_matrix, split_target

EVENTS = ("a", "b", "c")


def ready(path, count, seed=0, shift=0.0, **changes):
    rng, classes = np.random.default_rng(seed), np.arange(count) % 3
    arrays = {
        "features_real": 100 + shift + 3 * np.eye(3)[classes] + rng.normal(size=(count, 3)),
        "features_counts": rng.poisson(1 + 5 * np.eye(3, 6)[classes][:, None], (count, 8, 6)),
        "label": np.array(EVENTS)[classes],
        "id": [f"video{seed}-{row}" for row in range(count)],
    }
    np.savez(path, **{key: value for key, value in (arrays | changes).items() if value is not None})
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ready")
    return ready(folder / "target.npz", 24, 1, shift=1), ready(folder / "source.npz", 30, 2)


@pytest.fixture(scope="module")
def model(files):
    return evjax.train(*files)


def test_ready_features_train_and_predict_with_a_distance_that_suits_each(model, tmp_path):
    assert model.scorer.metrics == {"ready.counts": "chi2", "ready.real": "euclidean"}
    evjax.save(model, tmp_path / "m")
    assert evjax.evaluate(tmp_path / "m", ready(tmp_path / "test.npz", 30, 3, shift=1), out=tmp_path).map > 0.95
    assert (tmp_path / "predictions.csv").read_text().splitlines()[1].startswith("video3-0,a,")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features_real": None}, "lacks features_real"),
        ({"features_real": None, "features_counts": None}, "no array named"),
        ({"features_real": np.zeros((6, 4))}, r"\(1, 4\), but the model has \(1, 3\)"),
        ({"features_real": np.full((6, 3), np.nan)}, "NaN"),
        ({"features_counts": -np.ones((6, 8, 6))}, "negative"),
        ({"id": ["x"] * 5}, "there are 6 videos"),
        ({"id": ["x"] * 6}, "two rows with different features"),
        ({"id": np.array(list("uvwxyz"), object)}, "id holds Python objects"),
    ],
)
def test_bad_ready_features_get_one_line(model, tmp_path, changes, message):
    with pytest.raises(evjax.UserError, match=f"bad.npz.*{message}"):
        evjax.predict(model, ready(tmp_path / "bad.npz", 6, **changes))


def test_videos_and_ready_features_do_not_mix(model, model_file, files, sets):
    for job in (lambda: evjax.predict(model, sets.test), lambda: evjax.predict(model_file, files[0])):
        with pytest.raises(evjax.UserError, match=r"it holds .* but the model has"):
            job()


def test_compare_writes_every_method(files, tmp_path):
    comparison = evjax.compare(*files, rounds=2, out=tmp_path)
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert [row["method"] for row in rows] == list(METHODS) == list(json.loads((tmp_path / "metrics.json").read_text()))
    assert [float(row["map"]) for row in rows] == pytest.approx(comparison.maps.mean(1))
    assert comparison.maps.min() > 0.9
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("groups", [np.arange(60), np.arange(60) // 6, np.arange(60) % 12, np.arange(60) % 6])
def test_rounds_label_enough_and_keep_groups_apart(groups):
    labels = label_matrix([[EVENTS[video % 3]] for video in range(60)], EVENTS)
    rounds = split_target(labels, groups, EVENTS, shots=3, rounds=4, seed=0)
    assert len({tuple(each.labelled) for each in rounds}) > 1
    for labelled, test in rounds:
        assert (labels[:, labelled] > 0).sum(1).tolist() == [3, 3, 3]
        assert (labels[:, test] > 0).any(1).all()
        assert not set(groups[labelled]) & set(groups[test])


def test_too_small_a_target_is_refused(files):
    with pytest.raises(evjax.UserError, match="too few videos or groups"):
        evjax.compare(*files, shots=8)


def test_ready_distances(files):
    target, source = map(np.load, files)
    points, labels = (np.concatenate([source[key], target[key]]) for key in ("features_real", "label"))
    distances, is_target = cdist(points, points), np.arange(54) >= 30
    scored = evjax.score_distances(distances, [*labels[:39], *[None] * 15], is_target)
    assert np.mean(np.array(scored.events)[scored.scores.argmax(1)] == labels[39:]) > 0.8
    assert evjax.compare_distances(distances, labels, is_target, methods=["fr"], rounds=2).maps.min() > 0.85
    with pytest.raises(evjax.UserError, match="symmetric"):
        evjax.score_distances(np.triu(distances), labels, is_target)


def test_the_published_preset_learns_from_videos(sets, small_config, tmp_path):
    config = small_config("amkl", **{"sift.encoding.words": "40", "stip.encoding.words": "20", "sift.height": "96"})
    model = evjax.train(sets.target, sets.source, config=config, out=tmp_path / "m")
    assert (len(model.scorer.classifier.gamma), set(model.scorer.metrics.values())) == (80, {"emd", "chi2"})
    assert evjax.evaluate(tmp_path / "m", sets.test).map > 0.7
