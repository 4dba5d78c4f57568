"""Training from descriptions and unlabelled videos, with a network that sees only colour."""

import numpy as np
import pytest

import evjax
from evjax.methods.advice import pile_conclusion, quality_lines
from experiments.studies import tasks
from tests.colour_network import COLOURS, ColourNetwork, write_colours

EVENTS = dict(zip(("fire", "grass", "water"), COLOURS, strict=True))


@pytest.fixture(autouse=True)
def colour_network(monkeypatch):
    ColourNetwork().install(monkeypatch)


@pytest.fixture
def config(small_config):
    return small_config("best", features="xclip")


@pytest.fixture(scope="module")
def sorted_videos(tmp_path_factory):
    """Six clips of each event, with a glimpse of another colour. As a pile, their folders are not read."""
    folder = tmp_path_factory.mktemp("sorted")
    for event, colour in EVENTS.items():
        others = [each for each in COLOURS if each != colour]
        for number in range(6):
            scenes = (colour, 2 + number / 8), (others[number % 2], 0.25 * (number // 2))
            write_colours(folder / event / f"{number}.mp4", *scenes)
    return folder


@pytest.fixture
def words(tmp_path):
    def write(*rows):
        lines = [f"{row},something {EVENTS[row]}" if row in EVENTS else row for row in rows]
        (path := tmp_path / "words.csv").write_text("\n".join(["label,description", *lines]))
        return path

    return write


def labelled(folder, path, **counts):
    rows = [f"{folder}/{event}/{number}.mp4,{event}" for event, count in counts.items() for number in range(count)]
    path.write_text("\n".join(["path,label", *rows]))
    return path


def test_words_and_a_pile_make_an_ordinary_model(sorted_videos, words, config, tmp_path):
    evjax.train(unlabeled=sorted_videos, descriptions=words(*EVENTS), config=config, out=tmp_path / "m")
    model = evjax.load(tmp_path / "m")
    assert model.events == tuple(EVENTS) and model.videos == ()
    assert evjax.evaluate(model, sorted_videos, out=tmp_path / "report").map > 0.95
    assert len(evjax.suggest(model, sorted_videos, count=18)) == 18  # The guessed examples too.
    assert evjax.search(model, sorted_videos / "fire" / "0.mp4", sorted_videos).matches
    assert np.isnan(model.details.quality).all()
    (advice,) = quality_lines(model, has_network=True)
    assert "evjax suggest" in advice and "%" not in advice
    assert "pile=closed" in pile_conclusion(model)


def test_in_a_pile_stated_closed_every_video_gets_its_event(sorted_videos, words, config):
    config.auto.pile = "closed"
    model = evjax.train(unlabeled=sorted_videos, descriptions=words(*EVENTS), config=config)
    assert evjax.evaluate(model, sorted_videos).accuracy == 1


def test_one_described_event_is_found_in_a_long_video(words, config, tmp_path):
    video = write_colours(tmp_path / "long.mp4", ("green", 20), ("red", 4), ("blue", 20))
    model = evjax.train(unlabeled=video, descriptions=words("fire"), config=config)
    assert model.windowing.seconds == 2.5
    (timeline,) = evjax.predict(model, video, timeline=True).timelines
    (moment,) = (each for each in timeline if each.label != "background")
    assert moment.label == "fire" and 19 <= moment.start < moment.end <= 25


def test_a_described_event_joins_labelled_ones(sorted_videos, words, config, tmp_path):
    own = labelled(sorted_videos, tmp_path / "own.csv", fire=3, grass=3)
    model = evjax.train(own, None, sorted_videos, descriptions=words("fire", "water"), config=config)
    assert model.events == tuple(EVENTS) and len(model.videos) == 6
    assert (model.details.guesses > 0).tolist() == np.isnan(model.details.quality[:, 0]).tolist() == [0, 0, 1]
    assert "water  unknown, as its words" in "".join(quality_lines(model, has_network=True))
    assert evjax.evaluate(model, sorted_videos).map > 0.95


def test_a_source_needs_no_target_and_brings_its_own_events(sorted_videos, words, config, tmp_path):
    source = labelled(sorted_videos, tmp_path / "source.csv", fire=4, grass=4)
    model = evjax.train(None, source, sorted_videos, descriptions=words("fire", "water"), config=config)
    assert model.events == tuple(EVENTS) and not any(video.is_target for video in model.videos)
    assert evjax.evaluate(model, sorted_videos).map > 0.9
    assert len(evjax.audit(model)) == 8


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["fire", "water,"], r"words.csv, row 3: the description is empty"),
        (["water,?"], r"words.csv, row 2: the description has no words"),
        (["background,a lawn"], r"row 2: 'background' means none"),
        (["fier,flames"], r"row 2: .*did you mean fire\? If not, describe fire too"),
        ([], "describes no event"),
    ],
)
def test_bad_descriptions_are_refused(rows, message, sorted_videos, words, config):
    with pytest.raises(evjax.UserError, match=message):
        evjax.train(sorted_videos, None, sorted_videos, descriptions=words(*rows), config=config)


def test_what_is_missing_is_named(sorted_videos, words, config, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "a.mp4").write_text("not a video")
    given = {"unlabeled": sorted_videos, "descriptions": words("fire", "smoke,grey clouds"), "config": config}
    for change, message in [
        ({"descriptions": None}, "--target or, with no labels, --descriptions"),
        ({"unlabeled": None}, "add --unlabeled"),
        ({"unlabeled": None, "target": sorted_videos}, "row 3: 'smoke' has no labelled video; add --unlabeled"),
        ({"unlabeled": sorted_videos / "fire" / "0.mp4"}, "at least 6 readable clips or windows, not 1"),
        ({"unlabeled": tmp_path / "broken"}, "none of its videos can be read"),
        ({"config": "default"}, "--config best"),
        ({"phrases": "phrases.txt"}, "concepts need --target"),
    ]:
        with pytest.raises(evjax.UserError, match=message):
            evjax.train(**given | change)


def test_the_study_of_tasks_can_go_without_labels(sorted_videos, tmp_path, capsys):
    for name in ("target0.csv", "test0.csv"):
        rows = [f"{video},{EVENTS[video.parent.name]}" for video in sorted(sorted_videos.glob("*/*.mp4"))]
        (tmp_path / name).write_text("\n".join(["path,label", *rows]))
    tasks.main([f"--tasks={tmp_path}", "--no-labels", "--config=best", "--config.features=xclip"])
    assert "| auto | 100.0" in capsys.readouterr().out
