"""Long videos in which events are rare, from training to the outputs. Ready features stand in for most videos."""

import csv
import itertools
import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import evjax
from evjax import cli
from evjax.config.settings import Settings
from evjax.io.sets import read_set
from evjax.methods import auto
from evjax.methods.advice import quality_lines
from evjax.methods.auto.localizing import locate_events
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages import windows
from evjax.pipeline.stages.reading import ReadProblems, identify_set
from evjax.records import BACKGROUND, Clip
from tests.scenes import MOVES, scene, write_scenes

RATE, SECONDS, LASTS = 4, 40, 2  # Steps a second, and the seconds of a video and of an event.
EVENTS = ("fall", "wave")
COLUMNS = ["path", "features", "label", "start", "end"]


def write_videos(path, seed, plans):
    """Each video drifts among ordinary activities, but for the events that its plan gives by their starts.

    Returns a list's row for the span of each event.
    """
    rng, names = np.random.default_rng(seed), [f"{path.stem}{number}" for number in range(len(plans))]
    kinds, spans = rng.integers(2, 8, (len(plans), SECONDS // LASTS)).repeat(LASTS * RATE, 1), []
    for name, steps, plan in zip(names, kinds, plans, strict=True):
        for start, event in plan.items():
            steps[start * RATE : (start + LASTS) * RATE] = EVENTS.index(event)
            spans.append((name, path, event, start, start + LASTS))
    np.savez(path, features_x=3 * np.eye(12)[kinds] + rng.normal(size=(*kinds.shape, 12)), id=names, rate=RATE)
    return spans


def write_list(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    return path


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def whole(spans):
    return [(*row[:3], "", "") for row in spans]


def moments_of(timeline):
    return [each for each in timeline if each.label != BACKGROUND]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moments")
    own, web = (
        write_videos(folder / f"{name}.npz", seed, [{5 + 5 * number: EVENTS[number % 2]} for number in range(6)])
        for seed, name in enumerate(["own", "web"])
    )
    pile = folder / "pile.npz"
    truth = write_videos(pile, 2, [{7: "fall", 30: "wave"}, {21: "wave"}, {13: "fall"}, {}])
    tests = write_list(folder / "tests.csv", [*truth, ("pile3", pile, BACKGROUND, "", "")])
    model = evjax.train(write_list(folder / "own.csv", own), unlabeled=pile)
    return SimpleNamespace(folder=folder, own=own, web=web, pile=pile, truth=truth, tests=tests, model=model)


def assert_finds_the_moments(model, data):
    assert evjax.evaluate(model, data.tests).moments[:3] == (4, 4, 0)


def test_evaluate_measures_the_moments_of_a_list_with_spans(data, tmp_path):
    assert data.model.windowing.seconds == LASTS
    assert evjax.evaluate(data.model, data.tests, out=tmp_path).moments == (4, 4, 0, 1)
    assert json.loads((tmp_path / "metrics.json").read_text())["moments"]["f1"] == 1

    misplaced = write_list(tmp_path / "misplaced.csv", [*data.truth[:3], (*data.truth[3][:3], 30, 32)])
    assert evjax.evaluate(data.model, misplaced).moments[:3] == (4, 3, 1)
    assert evjax.evaluate(data.model, write_list(tmp_path / "whole.csv", whole(data.truth))).moments is None


def test_a_long_videos_row_agrees_with_its_timeline(data, tmp_path):
    found = evjax.predict(data.model, data.pile, out=tmp_path / "rows.csv", timeline=tmp_path / "timeline.csv")
    assert found.labels[1:] == ("wave", "fall", BACKGROUND)
    np.testing.assert_array_equal(evjax.predict(data.model, data.pile).scores, found.scores)
    for label, scores, timeline in zip(found.labels, found.scores, found.timelines, strict=True):
        best = {each.label: each.score for each in sorted(moments_of(timeline), key=lambda each: each.score)}
        assert label == max(best, key=best.get, default=BACKGROUND)
        for event, score in zip(EVENTS, scores, strict=True):
            assert score == best[event] if event in best else score < 0.5
        assert [0, *(each.end for each in timeline)] == pytest.approx([*(each.start for each in timeline), SECONDS])
    assert [float(row["score_background"]) > 0.5 for row in read_rows(tmp_path / "rows.csv")] == [0, 0, 0, 1]

    segments = [row for row in read_rows(tmp_path / "timeline.csv") if row["label"] != BACKGROUND]
    edges = [(float(row["start"]), float(row["end"])) for row in segments]
    np.testing.assert_allclose(edges, [row[3:] for row in data.truth], atol=0.7)
    for event in EVENTS:
        ranked = sorted((row for row in segments if row["label"] == event), key=lambda row: -float(row["score"]))
        assert [row["rank"] for row in ranked] == ["1", "2"]


def test_one_event_needs_no_background_if_there_is_a_pile(data, tmp_path):
    falls = write_list(tmp_path / "falls.csv", data.own[::2])
    with pytest.raises(evjax.UserError, match=r"single event 'fall'.*--unlabeled"):
        evjax.train(falls)
    closed = evjax.config.load("default")
    closed.auto.pile = "closed"
    with pytest.raises(evjax.UserError, match="every video would be 'fall', the only event"):
        evjax.train(falls, unlabeled=data.pile, config=closed)
    found = evjax.predict(evjax.train(falls, unlabeled=data.pile), data.pile)
    assert found.labels == ("fall", BACKGROUND, "fall", BACKGROUND)


@pytest.mark.parametrize(("others", "is_long"), [([3, 4, 5, 14], False), ([3, 4, 5], True), ([14, 60, 90], True)])
def test_a_longer_clip_stays_whole_only_among_trimmed_ones(others, is_long):
    def videos(lengths):
        return [SimpleNamespace(clip=Clip("a", Path("a"), ("fall",)), duration=each) for each in lengths]

    assert windows.choose_windowing(videos([3, 4, 4]), [], videos(others), Settings()).is_long(15) == is_long


def test_a_closed_model_labels_no_row_background(data, tmp_path):
    config = evjax.config.load("default")
    config.auto.pile = "closed"
    model = evjax.train(data.folder / "own.csv", unlabeled=data.pile, config=config)
    ordinary = write_list(tmp_path / "ordinary.csv", [("pile3", data.pile, "", at, at + 2) for at in range(0, 20, 2)])
    assert set(evjax.predict(data.model, data.pile, ordinary).labels[3:]) == {BACKGROUND}
    assert BACKGROUND not in evjax.predict(model, data.pile, ordinary).labels


@pytest.mark.parametrize("has_pile", [False, True])
def test_a_long_stretch_of_background_does_not_lose_the_events(data, tmp_path, has_pile):
    stretches = [(name, path, BACKGROUND, end + 1, SECONDS) for name, path, _, _, end in data.own[:2]]
    labelled = write_list(tmp_path / "own.csv", data.own + stretches)
    assert_finds_the_moments(evjax.train(labelled, unlabeled=data.pile if has_pile else None), data)


def test_events_are_located_in_videos_that_are_labelled_whole(data, tmp_path):
    assert_finds_the_moments(evjax.train(write_list(tmp_path / "own.csv", whole(data.own))), data)


def test_they_are_located_in_the_source_too(data, tmp_path, monkeypatch):
    """Only the source has `wave`, and does not say when."""
    located = []
    monkeypatch.setattr(auto, "locate_events", lambda *given: located.append(locate_events(*given)) or located[-1])
    own, web = write_list(tmp_path / "own.csv", data.own[::2]), write_list(tmp_path / "web.csv", whole(data.web))
    model = evjax.train(own, web, data.pile)
    centres = model.windowing.spans(SECONDS).mean(1)
    by_video = located[0][:, : len(data.web) * len(centres)].reshape(len(EVENTS), len(data.web), -1).swapaxes(0, 1)
    for shown, (_, _, event, start, end) in zip(by_video, data.web, strict=True):
        chosen = centres[shown[EVENTS.index(event)]]
        assert start <= chosen.min() <= chosen.max() <= end
    assert_finds_the_moments(model, data)


def test_suggest_offers_moments_that_are_new_and_apart(data, tmp_path):
    for videos, known in ((data.pile, []), (data.folder / "own.npz", data.own)):
        clips = [each.clip for each in evjax.suggest(data.model, videos, count=30, out=tmp_path / "next.csv")]
        assert [clip.end - clip.start for clip in clips] == pytest.approx([LASTS] * 30, abs=0.02)
        spans = sorted([(clip.name, clip.start, clip.end) for clip in clips] + [(row[0], *row[3:]) for row in known])
        assert all(a[0] != b[0] or a[2] <= b[1] + 0.02 for a, b in itertools.pairwise(spans))
        assert [float(row["end"]) for row in read_rows(tmp_path / "next.csv")] == [clip.end for clip in clips]


def test_search_offers_the_moments_that_are_like_the_query(data, tmp_path):
    found = evjax.search(data.model, write_list(tmp_path / "query.csv", data.own[:1]), data.pile, count=2, out=tmp_path)
    names, starts = zip(*sorted((match.clip.name, match.clip.start) for match in found.matches), strict=True)
    assert (names, starts) == (("pile0", "pile2"), pytest.approx((7, 13), abs=0.7))
    assert list(read_rows(tmp_path / "results.csv")[0])[-2:] == ["start", "end"]


def test_a_black_video_is_background_and_never_a_match(model_file, sets, small_config, tmp_path):
    for name, frames in (("short", 12), ("long", 60)):
        write_scenes(tmp_path / f"{name}.mp4", np.zeros((frames, 96, 128), np.uint8))
    found = evjax.predict(model_file, tmp_path)
    assert found.labels == (BACKGROUND, BACKGROUND)
    assert found.scores.max() < 0.1 < 0.9 < found.background.min()

    closed = evjax.train(sets.target, sets.source, sets.test, config=small_config(**{"auto.pile": "closed"}))
    assert BACKGROUND not in evjax.predict(closed, tmp_path).labels

    write_scenes(tmp_path / "other.mp4", scene(MOVES["sink"]))
    matches = evjax.search(model_file, sets.test / "rise" / "1.mp4", tmp_path).matches
    assert [match.clip.path.stem for match in matches] == ["other"]


def test_a_large_pile_is_read_in_excerpts_from_all_through_it(sets, small_config, tmp_path, monkeypatch):
    for name, frames in (("long", 500), ("short", 12)):
        write_scenes(tmp_path / "pile" / f"{name}.mp4", scene(MOVES["rise"], frames=frames))
    config, runtime = small_config(), Runtime.of(cache=tmp_path / "cache")
    settings = evjax.config.to_settings(config)
    videos = identify_set(read_set(tmp_path / "pile", labels=False), settings, runtime, ReadProblems())
    assert windows.excerpts(videos, settings, runtime) == list(videos)

    for name, limit in {"_SURELY_SHORT": 0, "_MOST_READ": 8.0, "_EXCERPT": 2.0}.items():
        monkeypatch.setattr(windows, name, limit)
    *excerpts, short = (video.clip for video in windows.excerpts(videos, settings, runtime))
    assert (short.path.stem, short.is_span) == ("short", False)
    assert [clip.end - clip.start for clip in excerpts] == pytest.approx([2] * 4)
    assert [clip.start // 9.5 for clip in excerpts] == [0, 1, 2, 3]

    # Training decodes those and no more.
    evjax.train(sets.target, unlabeled=tmp_path / "pile", config=config, cache=tmp_path / "cache")
    assert not videos[0].entries["motion"].header()
    assert all(video.entries["motion"].header() for video in windows.excerpts(videos, settings, runtime))


def test_train_says_what_it_concluded_and_how_good_it_expects_to_be(data, tmp_path, capsys):
    def printed(*words):
        arguments = ["evjax", "train", "--target", data.folder / "own.csv", "--out", tmp_path / "model", *words]
        assert cli.main(cli._parse(list(map(str, arguments)))) == 0
        return capsys.readouterr().out

    text = printed("--unlabeled", data.pile)
    assert "look open" in text and "Expected average precision" in text
    figures = re.findall(r"^  (\w+) +(\d+)%  \((\d+)% to (\d+)%\)$", text, re.MULTILINE)
    assert sorted(event for event, *_ in figures) == list(EVENTS)
    assert all(int(low) <= int(middle) <= int(high) for _, middle, low, high in figures)

    assert "closed, as stated, though the labels" in printed("--unlabeled", data.pile, "--config.auto.pile=closed")
    text = printed("--unlabeled", write_list(tmp_path / "few.csv", data.truth))
    assert "Cannot tell" in text and "--config.auto.pile=open" in text
    assert "unlabelled" not in printed()


def test_the_advice_names_the_weakest_events(data):
    quality = np.array([[0.95, 0.9, 1], [0.5, 0.3, 0.7]])
    model = replace(data.model, details=replace(data.model.details, quality=quality))
    _, weakest, _, advice = quality_lines(model, has_network=False)
    assert weakest.split() == ["wave", "50%", "(30%", "to", "70%)"]
    assert advice.startswith("More labels of wave would") and "--config best" in advice
    assert "--config best" not in quality_lines(model, has_network=True)[-1]
