import csv
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import evjax
from evjax.methods.concepts import timelines as timeline
from evjax.records import Segment
from tests.scenes import MOVES, scene, write_scenes

ROUTINES = {"across": ("slide", "rise"), "down": ("slide", "sink"), "lift": ("rise", "sink")}
PART = 26 / 12.5  # Seconds of each concept.
SMALL = {"concepts.window": "1", "stip.encoding.gaussians": "4", "trajectories.encoding.gaussians": "4"}


def write_list(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.fixture(scope="module")
def routines(tmp_path_factory):
    """15 training videos and 6 test videos. Four are annotated, and none of them shows `lift`."""
    folder, videos, mentions = tmp_path_factory.mktemp("routines"), [], []
    for number, event in zip(range(21), itertools.cycle(ROUTINES)):
        moves = ROUTINES[event][:: 1 if number % 2 else -1]
        write_scenes(folder / f"{number}.mp4", *(scene(MOVES[move], number, frames=26) for move in moves))
        videos.append((f"{number}.mp4", event))
        if number in (0, 1, 3, 4):
            mentions += [(f"{number}.mp4", move, part * PART, (part + 1) * PART) for part, move in enumerate(moves)]
    return SimpleNamespace(
        folder=folder,
        train=write_list(folder / "train.csv", "path,label", videos[:15]),
        test=write_list(folder / "test.csv", "path,label", videos[15:]),
        tests=videos[15:],
        mentions=mentions,
        concepts=write_list(folder / "concepts.csv", "path,concept,start,end", mentions),
    )


@pytest.fixture(scope="module")
def config(small_config):
    return small_config("lowrank", **SMALL)


@pytest.fixture(scope="module")
def model(routines, config):
    evjax.train(routines.train, concepts=routines.concepts, config=config, out=routines.folder / "m")
    return evjax.load(routines.folder / "m")


def test_events_are_told_by_their_concepts_even_without_annotation(model, routines):
    assert list(model.scorer.metrics) == ["concepts"]
    assert evjax.evaluate(model, routines.test).ap == dict.fromkeys(ROUTINES, 1)
    assert not model.warnings


def test_the_timeline_and_the_evidence_say_what_happens_when(model, routines, tmp_path):
    video = routines.folder / "15.mp4"
    evjax.predict(model, video, timeline=tmp_path / "t.csv")
    header, first, second = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert (header, first[3], second[3]) == (["path", "start", "end", "label", "score", "rank"], "slide", "rise")
    assert list(map(float, first[1:3] + second[1:3])) == pytest.approx([0, PART, PART, 2 * PART], abs=0.5)
    # Every annotated video slides, so that concept scores high everywhere. Both of `lift`'s concepts tell events apart.
    evjax.predict(model, routines.folder / "17.mp4", out=tmp_path / "p.csv")
    (row,) = csv.DictReader((tmp_path / "p.csv").read_text().splitlines())
    assert sorted(part.split()[0] for part in row["evidence"].split("; ")) == ["rise", "sink"]


def test_the_report_shows_timelines_and_the_recovery(model, routines, tmp_path):
    evjax.evaluate(model, routines.test, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert 'title="slide, 0:00 to 0:02' in page
    assert all(f'alt="Scores {when} recovery"' in page for when in ("before", "after"))


def test_a_test_videos_label_never_reaches_its_scores(model, routines, config):
    wrong = write_list(routines.folder / "wrong.csv", "path,label", [(path, "down") for path, _ in routines.tests])
    expected = evjax.predict(model, *(routines.folder / path for path, _ in routines.tests)).scores
    for labelled in (routines.test, wrong):
        np.testing.assert_array_equal(evjax.evaluate(model, labelled).predictions.scores, expected)
    first, second = (
        evjax.train(routines.train, unlabeled=pile, concepts=routines.concepts, config=config)
        for pile in (routines.test, wrong)
    )
    np.testing.assert_array_equal(evjax.predict(first, wrong).scores, evjax.predict(second, wrong).scores)


def test_annotated_videos_are_scored_out_of_sample(routines, config):
    lone = write_list(
        routines.folder / "lone.csv", "path,concept,start,end", [*routines.mentions, ("0.mp4", "unique", "", "")]
    )
    model = evjax.train(routines.train, concepts=lone, config=config)
    # Only video 0 has this concept, so the detector that scores it has never seen one.
    assert model.concepts.training_scores[0, model.concepts.names.index("unique")] < 0.3


def test_annotation_without_times(routines, config):
    rows = [
        (f"{number}.mp4", move)
        for number, event in zip(range(9), itertools.cycle(ROUTINES))
        for move in ROUTINES[event]
    ]
    model = evjax.train(
        routines.train, concepts=write_list(routines.folder / "whole.csv", "path,concept", rows), config=config
    )
    assert evjax.evaluate(model, routines.test).map > 0.9


def test_with_a_source_concepts_are_one_more_feature(routines, config):
    model = evjax.train(routines.test, routines.train, concepts=routines.concepts, config=config)
    assert list(model.scorer.metrics) == ["stip.hoghof/L0", "trajectories.hog/L0", "trajectories.mbh/L0", "concepts"]
    assert evjax.evaluate(model, routines.train).map > 0.9


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("99.mp4", "rise", 0, 1), "row 10: 99.mp4 is not one of"),
        (("0.mp4", "rise", 5, 6), "row 10.*outside"),
        (("0.mp4", "rise", 1, 9), "row 10.*outside"),
    ],
)
def test_bad_annotation_names_its_row(routines, config, row, message, tmp_path):
    bad = write_list(routines.folder / "bad.csv", "path,concept,start,end", [*routines.mentions, row])
    with pytest.raises(evjax.UserError, match=message):
        evjax.train(routines.train, concepts=bad, config=config, cache=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_span_just_past_the_end_is_clamped(model, routines, config):
    rows = [
        (path, concept.upper() if path == "4.mp4" else concept, start, end + 0.4 * (start > 0))
        for path, concept, start, end in routines.mentions
    ]
    again = evjax.train(
        routines.train, concepts=write_list(routines.folder / "late.csv", "path,concept,start,end", rows), config=config
    )
    np.testing.assert_array_equal(again.concepts.training_scores, model.concepts.training_scores)


def test_the_preset_asks_for_concepts(routines):
    with pytest.raises(evjax.UserError, match="--concepts"):
        evjax.train(routines.train, config="lowrank")


@pytest.mark.parametrize("denoise", ["constrained", "rpca", "none"])
def test_concept_scores_that_the_user_brings(tmp_path, small_config, denoise):
    rng, events = np.random.default_rng(0), np.arange(45) % 3
    truth = np.eye(6)[events] + np.eye(6)[events + 3]
    scores = np.where(rng.random(truth.shape) < 0.1, rng.random(truth.shape), truth)
    np.savez(tmp_path / "s.npz", features_concepts=scores, label=events, concepts=list("uvwxyz"))
    rows = [(video, "uvwxyz"[concept]) for video, concept in np.argwhere(truth[:6])]
    config = small_config("lowrank", **{"concepts.denoise": denoise})
    model = evjax.train(
        tmp_path / "s.npz", concepts=write_list(tmp_path / "c.csv", "path,concept", rows), config=config
    )
    before, after = (
        np.linalg.norm(each - truth) for each in (model.concepts.training_scores, model.concepts.recovered_scores)
    )
    assert (after < 0.95 * before) == (denoise != "none")
    assert evjax.evaluate(model, tmp_path / "s.npz").map > 0.9


def test_a_model_without_concepts_has_a_timeline_of_events(model_file, tmp_path):
    parts = (scene(MOVES[move], frames=52) for move in ("sink", "rest", "slide"))
    (segments,) = evjax.predict(model_file, write_scenes(tmp_path / "long.mp4", *parts), timeline=True).timelines
    for moment, label in ((2, "sink"), (6.2, "background"), (10.5, "slide")):
        assert [each.label for each in segments if each.start <= moment < each.end] == [label]


def test_runs_of_windows_merge():
    spans, scores = np.array([[0, 2], [1, 3], [2, 4], [3, 5.0]]), np.array([[1], [0.5], [0], [1]])
    assert timeline.segments(spans, scores, scores > 0, ["a"]) == [
        Segment(0, 2.5, "a", 0.75),
        Segment(2.5, 3.5, "background", 1),
        Segment(3.5, 5, "a", 1),
    ]
