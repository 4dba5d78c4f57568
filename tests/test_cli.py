import json
import os
import shutil

import pytest

from tests.commands import SMALL, refusal, run


def test_train_predict_and_evaluate(sets, tmp_path):
    model = tmp_path / "model.evjax"
    trained = run("train", "--target", sets.target, "--source", sets.source, "--out", model, *SMALL)
    assert trained.returncode == 0
    assert all(line.endswith(" left") for line in trained.stderr.splitlines())

    (tmp_path / "broken.mp4").write_text("not a video")
    videos = [tmp_path / "broken.mp4", sets.test / "rise" / "1.mp4", tmp_path / "gone.mp4"]
    predicted = run("predict", model, *videos, "--out", tmp_path / "p.csv")
    assert predicted.returncode == 1
    assert [str(video) in predicted.stderr for video in videos] == [True, False, True]
    rows = [line.split(",") for line in (tmp_path / "p.csv").read_text().splitlines()[1:]]
    assert [(path, label, bool(score)) for path, label, score, *_ in rows] == [
        (str(videos[0]), "", False),
        (str(videos[1]), "rise", True),
        (str(videos[2]), "", False),
    ]

    assert run("evaluate", model, sets.test, "--out", tmp_path / "results").returncode == 0
    assert json.loads((tmp_path / "results" / "metrics.json").read_text())["map"] > 0.95


@pytest.mark.parametrize("words", [["--help"], ["configs"], ["train", "--target=a", "--out=b", "--config.svm.cc=1"]])
def test_help_and_typos_do_not_wait_for_jax(words):
    imported = [line.split("|")[-1].strip() for line in run(*words, python=["-X", "importtime"]).stderr.splitlines()]
    assert "absl.app" in imported
    assert "jax" not in imported


def test_configs_shows_values_and_meanings():
    assert "default" in run("configs").stdout
    (line,) = (line for line in run("configs", "default", "--config.svm.c=3").stdout.splitlines() if "svm.c " in line)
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


def test_a_bad_set_gets_one_line_before_any_learning(sets, model_file, tmp_path):
    own, options = tmp_path / "own", ["--out", tmp_path / "m", "--cache", tmp_path / "cache"]
    shutil.copytree(sets.target / "rise", own / "rise")
    assert "single event 'rise'" in refusal("train", "--target", own, *options)

    shutil.copytree(sets.target / "sink", own / "fall")
    assert "'fall' had no training video" in refusal("evaluate", model_file, own, *options)

    (own / "jump").mkdir()
    assert "'jump' has no training video" in refusal("train", "--target", own, *options)
    assert not (tmp_path / "cache" / "descriptors").exists()

    (own / "jump" / "empty.mp4").touch()  # A small target shows its faults as it is read, which is first.
    assert "empty.mp4" in refusal("train", "--target", own, *options)
    assert not (tmp_path / "cache" / "vocabularies").exists()


def test_an_output_never_replaces_an_input(model_file, sets):
    assert "is an input" in refusal("predict", model_file, sets.test, "--out", model_file)


def test_the_cache_can_be_seen_and_cleared_without_harm_to_other_files(sets, tmp_path):
    assert run("extract", sets.target, "--cache", tmp_path).returncode == 0
    size = sum(path.stat().st_size for path in tmp_path.rglob("*.zip"))
    others = [tmp_path / "notes.txt", tmp_path / "descriptors" / "mine.zip"]
    for path in others:
        path.write_text("mine")
    assert f"descriptors {size / 1e6:.1f} MB" in " ".join(run("cache", "--cache", tmp_path).stdout.split())
    assert run("cache", "--clear", "--cache", tmp_path).returncode == 0
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(others)


def test_one_run_names_every_unreadable_file(sets, tmp_path):
    own, web = (shutil.copytree(each, tmp_path / each.name) for each in (sets.target, sets.source))
    (web / "rise" / "page.mp4").write_text("<html>")
    (web / "sink" / "copy.mp4").write_text("<html>")
    trained = run("train", "--target", own, "--source", web, "--out", tmp_path / "m", *SMALL)
    assert "skipped 2 unreadable" in trained.stdout

    (own / "rise" / "empty.mp4").touch()
    (own / "sink" / "text.mp4").write_text("words")
    refused = run("train", "--target", own, "--source", web, "--out", tmp_path / "m", *SMALL)
    assert refused.returncode == 2
    for result, names in ((trained, ["page", "copy"]), (refused, ["page", "copy", "empty", "text"])):
        assert all(f"{name}.mp4: " in result.stderr for name in names)


def test_a_name_that_the_terminal_cannot_show(tmp_path):
    result = run("cache", "--cache", tmp_path / "Zoë", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, "Zo\\xeb" in result.stdout) == (0, True)
