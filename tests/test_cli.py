import json
import shutil
import subprocess
import sys

import pytest


def evjax(*words, python=()):
    command = [sys.executable, *python, "-m", "evjax.cli", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def refusal(*words):
    result = evjax(*words)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def test_train_predict_and_evaluate(sets, tmp_path):
    model, small = tmp_path / "model.evjax", ["--config.motion.height=96", "--config.motion.encoding.gaussians", "4"]
    trained = evjax("train", "--target", sets.target, "--source", sets.source, "--out", model, *small)
    assert trained.returncode == 0
    assert all(line.endswith(" left") for line in trained.stderr.splitlines())

    (tmp_path / "broken.mp4").write_text("not a video")
    videos = [tmp_path / "broken.mp4", sets.test / "rise" / "1.mp4", tmp_path / "gone.mp4"]
    predicted = evjax("predict", model, *videos, "--out", tmp_path / "p.csv")
    assert predicted.returncode == 1
    assert [str(video) in predicted.stderr for video in videos] == [True, False, True]
    rows = [line.split(",") for line in (tmp_path / "p.csv").read_text().splitlines()[1:]]
    assert [(path, label, bool(score)) for path, label, score, *_ in rows] == [
        (str(videos[0]), "", False),
        (str(videos[1]), "rise", True),
        (str(videos[2]), "", False),
    ]

    assert evjax("evaluate", model, sets.test, "--out", tmp_path / "results").returncode == 0
    assert json.loads((tmp_path / "results" / "metrics.json").read_text())["map"] > 0.95


@pytest.mark.parametrize("words", [["--help"], ["configs"], ["train", "--target=a", "--out=b", "--config.svm.cc=1"]])
def test_help_and_typos_do_not_wait_for_jax(words):
    imported = [line.split("|")[-1].strip() for line in evjax(*words, python=["-X", "importtime"]).stderr.splitlines()]
    assert "absl.app" in imported
    assert "jax" not in imported


def test_configs_shows_values_and_meanings():
    assert "default" in evjax("configs").stdout
    (line,) = (line for line in evjax("configs", "default", "--config.svm.c=3").stdout.splitlines() if "svm.c " in line)
    assert line.split()[:4] == ["svm.c", "=", "3.0", "Cost"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config.svm.cc=1"], "did you mean svm.c?"),
        (["--config.svm.c"], "needs a value"),
        (["--config=defualt"], "did you mean default?"),
        (["--sorce=x"], "--sorce"),
        (["--source=nowhere"], "nowhere"),
    ],
)
def test_a_mistyped_command_gets_one_line(sets, tmp_path, words, message):
    assert message in refusal("train", "--target", sets.target, "--out", tmp_path / "m", *words)


def test_a_bad_set_gets_one_line_before_any_extraction(sets, model_file, tmp_path):
    own, options = tmp_path / "own", ["--out", tmp_path / "m", "--cache", tmp_path / "cache"]
    shutil.copytree(sets.target / "rise", own / "rise")
    assert "single event 'rise'" in refusal("train", "--target", own, *options)

    shutil.copytree(sets.target / "sink", own / "fall")
    assert "'fall' had no training video" in refusal("evaluate", model_file, own, *options)

    (own / "jump").mkdir()
    assert "'jump' has no training video" in refusal("train", "--target", own, *options)

    (own / "jump" / "empty.mp4").touch()
    assert "empty.mp4" in refusal("train", "--target", own, "--source", own, *options)
    assert not (tmp_path / "cache" / "descriptors").exists()


def test_an_output_never_replaces_an_input(model_file, sets):
    assert "is an input" in refusal("predict", model_file, sets.test, "--out", model_file)
