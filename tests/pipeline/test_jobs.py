import csv
import itertools
import json
import shutil
import tracemalloc
from pathlib import Path

import jax
import loky
import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import evjax
from evjax.config.settings import Settings
from evjax.io.storage.cache import Cache, Entry
from evjax.pipeline.stages.descriptors import extract_descriptors
from evjax.records import Clip
from tests.commands import identify
from tests.scenes import MOVES, scene, write_scenes, write_set


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_evaluate_writes_what_it_measured(model_file, sets, tmp_path):
    evaluation = evjax.evaluate(model_file, sets.test, out=tmp_path)
    metrics, rows = json.loads((tmp_path / "metrics.json").read_text()), read_rows(tmp_path / "predictions.csv")
    assert list(rows[0]) == ["path", "label", "score_rise", "score_sink", "score_slide", "score_background"]
    for event, ap in metrics["ap"].items():
        truth, scores = [f"/{event}/" in row["path"] for row in rows], [float(row[f"score_{event}"]) for row in rows]
        assert ap == pytest.approx(average_precision_score(truth, scores))
    assert metrics["map"] == evaluation.map > 0.95
    assert metrics["accuracy"] > 0.85
    assert "mean average precision" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"motion.encoding.kind": "words", "motion.encoding.words": "30", "pyramid.levels": "0,1"},
        {"method": "amkl", "pyramid.levels": "1", "pyramid.aligned": "false"},
    ],
)
def test_it_learns_without_a_source(sets, small_config, changes):
    assert evjax.evaluate(evjax.train(sets.target, config=small_config(**changes)), sets.test).map > 0.9


def test_the_same_seed_gives_the_same_model_from_an_empty_cache(model_file, sets, small_config, tmp_path):
    evjax.train(
        sets.target, sets.source, sets.test, config=small_config(), out=tmp_path / "m", cache=tmp_path, workers=1
    )
    assert (tmp_path / "m").read_bytes() == model_file.read_bytes()


def test_a_second_run_decodes_nothing(model_file, sets, small_config, monkeypatch):
    monkeypatch.setattr(loky, "ProcessPoolExecutor", None)
    monkeypatch.setattr("av.open", None)
    model = evjax.train(sets.target, sets.source, sets.test, config=small_config(**{"auto.self_train": "no"}))
    assert not evjax.predict(model, sets.test).unreadable


def test_the_cache_follows_content_and_settings(tmp_path):
    def entry(path, settings=Settings(), **span):  # noqa: B008
        return identify(Clip("", path, **span), settings, Cache(tmp_path)).entries["motion"]

    first = write_scenes(tmp_path / "a.mp4", scene((2, 0)))
    before = entry(first)
    assert entry(shutil.copy(first, tmp_path / "b.mp4")) == before
    assert entry(first, evjax.config.to_settings({"motion": {"encoding": {"dim": 5}}})) == before
    assert entry(first, evjax.config.to_settings({"motion": {"rate": 5}})) != before
    assert entry(first, start=0.2) != before
    assert entry(write_scenes(first, scene((0, 2)))) != before


def test_a_video_that_changes_while_it_waits_is_not_cached_as_its_old_self(tmp_path):
    located = identify(Clip("", write_scenes(tmp_path / "a.mp4", scene((2, 0)))), Settings(), Cache(tmp_path))
    write_scenes(tmp_path / "a.mp4", scene((0, 2)))
    with pytest.raises(evjax.UserError, match="changed during the run"):
        extract_descriptors(located, Settings())
    assert not list(tmp_path.rglob("*.zip"))


def test_labels_of_unlabelled_and_test_videos_change_no_score(model_file, sets, small_config, tmp_path):
    videos = sorted(sets.test.glob("*/*"))
    shuffled = [tmp_path / "pile" / "abc"[index % 3] / f"{9 - index}.mp4" for index in range(len(videos))]
    for video, copy in zip(videos, shuffled, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(video, copy)
    model = evjax.train(sets.target, sets.source, tmp_path / "pile", config=small_config())
    expected = evjax.predict(model_file, *videos).scores
    np.testing.assert_array_equal(evjax.predict(model, *shuffled).scores, expected)

    rows = (f"{video},{model.events[index % 3]}\n" for index, video in enumerate(videos))
    (tmp_path / "wrong.csv").write_text("path,label\n" + "".join(rows))
    np.testing.assert_array_equal(evjax.evaluate(model, tmp_path / "wrong.csv").predictions.scores, expected)


def test_a_score_does_not_depend_on_its_company(model_file, sets):
    together = evjax.predict(model_file, sets.source, sets.test, sets.source, sets.target)
    for row in (0, 20, 40):
        np.testing.assert_array_equal(
            evjax.predict(model_file, together.clips[row].path).scores[0], together.scores[row]
        )


def test_a_model_needs_neither_its_videos_nor_its_cache(sets, small_config, tmp_path):
    own = shutil.copytree(sets.target, tmp_path / "own")
    model = evjax.train(own, config=small_config(), out=tmp_path / "m")
    shutil.rmtree(own)
    fresh = evjax.predict(tmp_path / "m", sets.test, cache=tmp_path / "empty")
    np.testing.assert_array_equal(fresh.scores, evjax.predict(model, sets.test).scores)


def test_spans_of_one_video_are_scored_apart(model_file, tmp_path):
    write_scenes(tmp_path / "long.mp4", scene(MOVES["rise"]), scene(MOVES["slide"]))
    (tmp_path / "spans.csv").write_text("path,start,end\nlong.mp4,0.96,\nlong.mp4,0,0.96\n")
    evjax.predict(model_file, tmp_path / "spans.csv", out=tmp_path / "p.csv")
    assert [(row["label"], row["start"]) for row in read_rows(tmp_path / "p.csv")] == [
        ("slide", "0.96"),
        ("rise", "0.0"),
    ]


def test_background_is_learned_and_predicted(small_config, tmp_path):
    for part, seed in (("own", 0), ("test", 50)):
        (write_set(tmp_path / part, 4, seed, ("slide", "sink")) / "sink").rename(tmp_path / part / "Background")
    model = evjax.train(tmp_path / "own", config=small_config())
    evaluation = evjax.evaluate(model, tmp_path / "test")
    assert (model.events, evaluation.classes, evaluation.accuracy) == (("slide",), ("slide", "background"), 1)


def test_an_unreadable_source_video_is_skipped_and_counted(sets, small_config, tmp_path):
    source = shutil.copytree(sets.source, tmp_path / "source")
    (source / "rise" / "broken.mp4").write_text("not a video")
    model = evjax.train(sets.target, source, config=small_config())
    assert len(model.videos) == 21
    assert [(Path(each.path).name, each.cause[:11]) for each in model.skipped] == [("broken.mp4", "not a video")]


def test_a_solver_that_stops_early_is_reported(sets, small_config, caplog):
    model = evjax.train(
        sets.target, sets.source, config=small_config(method="amkl", **{"svm.max_steps": "1", "svm.tol": "1e-7"})
    )
    assert any("did not converge" in line for line in model.warnings)
    assert "did not converge" in caplog.text


def test_evaluating_on_a_training_video_is_not_silent(model_file, sets, caplog):
    assert len(evjax.evaluate(model_file, sets.target).overlap) == 6
    assert "training set" in caplog.text


def test_memory_does_not_grow_with_a_videos_length(tmp_path, small_config):
    settings = evjax.config.to_settings(small_config().to_dict())
    peaks = []
    for frames in (700, 2100):  # Both have several runs of frames, and fill several chunks.
        path = write_scenes(tmp_path / f"{frames}.mp4", scene((2, 0), frames=frames))
        tracemalloc.start()
        extract_descriptors(identify(Clip("", path), settings, Cache(tmp_path)), settings)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_a_clip_that_another_run_finishes_meanwhile_is_still_read(small_config, tmp_path, monkeypatch):
    settings = evjax.config.to_settings(small_config().to_dict())
    video = identify(Clip("", write_scenes(tmp_path / "a.mp4", scene((2, 0)))), settings, Cache(tmp_path))
    first, header, looks = extract_descriptors(video, settings), Entry.header, itertools.count()
    monkeypatch.setattr(Entry, "header", lambda entry: header(entry) if next(looks) else None)
    assert extract_descriptors(video, settings).duration == first.duration


def test_new_lengths_and_shapes_compile_nothing(model_file, tmp_path, caplog):
    for frames in (12, 40):  # A clip, and a video of many windows.
        evjax.predict(model_file, write_scenes(tmp_path / "first.mp4", scene((2, 0), seed=77, frames=frames)))
    for frames, size in ((1, (96, 128)), (30, (128, 96)), (150, (100, 250))):
        write_scenes(tmp_path / "new" / f"{frames}.mp4", scene((2, 0), frames=frames, size=size))
    with jax.log_compiles():
        evjax.predict(model_file, tmp_path / "new")
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
    assert "Compiling" in caplog.text


@pytest.mark.parametrize("count", [3, 9])
def test_events_that_differ_only_in_direction(small_config, tmp_path, count):
    for part, seed, each in (("own", 0, count), ("test", 50, 4)):
        for number in range(each):
            for event, step in (("in", 2), ("out", -2)):
                write_scenes(
                    tmp_path / part / event / f"{number}.mp4", scene((step, 0), seed + 2 * number + (step > 0))
                )
    assert evjax.evaluate(evjax.train(tmp_path / "own", config=small_config()), tmp_path / "test").accuracy == 1
