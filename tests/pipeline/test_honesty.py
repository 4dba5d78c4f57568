"""No number claims more than it has, and no setting is ignored in silence."""

import shutil

import numpy as np
import pytest

import evjax
from evjax.pipeline.stages import distances
from tests.scenes import scene, write_scenes


def write_ready(path, count, seed, cell=None, scale=1.0):
    labels = np.arange(count) % 3
    x = scale * (3 * np.eye(3, 12)[labels] + np.random.default_rng(seed).normal(size=(count, 12)))
    x[0, 5] = x[0, 5] if cell is None else cell
    np.savez(path, features_x=x, label=labels)
    return path


@pytest.mark.parametrize("cell", [-9999, 1e6])
def test_a_wild_cell_is_refused_with_its_place(tmp_path, cell):
    with pytest.raises(evjax.UserError, match=r"own\.npz: features_x holds .* in row 0, column 5"):
        evjax.train(write_ready(tmp_path / "own.npz", 18, 0, cell))


def test_a_far_cell_is_named_and_does_little_harm(tmp_path, caplog):
    tests = write_ready(tmp_path / "test.npz", 300, 1, scale=30)
    clean, dirty = (
        evjax.evaluate(evjax.train(write_ready(tmp_path / "own.npz", 18, 0, cell, 30)), tests).accuracy
        for cell in (None, -9999)
    )
    assert dirty > clean - 0.04 > 0.85
    assert "-9999 in row 0, column 5" in caplog.text


def test_the_distance_for_whole_numbers_is_stated(tmp_path, caplog):
    np.savez(tmp_path / "a", features_x=np.random.default_rng(0).poisson(5, (6, 4)), label=[0, 1] * 3)
    evjax.train(tmp_path / "a.npz")
    assert "compared as shares by chi-square" in caplog.text


def test_training_videos_are_left_out_of_the_figures(model_file, sets, tmp_path):
    mixed = shutil.copytree(sets.test, tmp_path / "mixed")
    shutil.copy(next(sets.target.glob("rise/*")), mixed / "sink" / "seen.mp4")
    evaluation, clean = evjax.evaluate(model_file, mixed, out=tmp_path), evjax.evaluate(model_file, sets.test)
    assert (evaluation.ap, evaluation.accuracy) == (clean.ap, clean.accuracy)
    assert (len(evaluation.overlap), len(evaluation.measured), len(evaluation.predictions.clips)) == (1, 9, 10)


@pytest.mark.parametrize(
    ("preset", "changes", "idle"),
    [
        ("default", {"svm.c": "1", "auto.weigh_features": "no"}, ["svm.c"]),
        (
            "default",
            {"method": "svm_at", "svm.c": "2", "amkl.theta": "1", "sift.rate": "1"},
            ["amkl.theta", "sift.rate"],
        ),
        ("default", {"concepts.window": "1", "auto.self_train": "no"}, ["auto.self_train", "concepts.window"]),
        ("amkl", {}, []),
    ],
)
def test_settings_with_no_effect_are_reported(tmp_path, caplog, preset, changes, idle):
    evjax.config.override(config := evjax.config.load(preset), changes)
    evjax.train(write_ready(tmp_path / "own.npz", 9, 0), config=config)
    assert sorted(line.split()[2] for line in caplog.messages if "no effect" in line) == idle


def test_compare_refuses_concepts_and_predict_refuses_a_changed_setting(model_file, sets):
    with pytest.raises(evjax.UserError, match="compare learns no concepts"):
        evjax.compare(sets.test, sets.source, config="lowrank")
    with pytest.raises(evjax.UserError, match="seed cannot be changed"):
        evjax.predict(model_file, sets.test, overrides={"seed": "3"})


def test_a_new_version_of_the_distances_reaches_the_windows_scores(model_file, tmp_path, monkeypatch):
    video = write_scenes(tmp_path / "long.mp4", scene((2, 0), frames=36))
    for version in (1, 1, 2):
        monkeypatch.setattr(distances, "_VERSION", version)
        evjax.predict(model_file, video, timeline=True, cache=tmp_path)
        assert len(list(tmp_path.glob("windows/*/*"))) == version
