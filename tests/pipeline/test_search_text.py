import csv

import numpy as np
import pytest

import evjax
from evjax.methods.text_ranking import Windows, rank_by_text
from evjax.pipeline.stages import identity
from experiments.studies import text_search
from tests.colour_network import ColourNetwork, write_colours
from tests.commands import refusal


@pytest.fixture(autouse=True)
def network(monkeypatch):
    return ColourNetwork().install(monkeypatch)


@pytest.fixture
def pile(tmp_path):
    write_colours(tmp_path / "pile/long.mp4", ("green", 8), ("red", 8), ("black", 4), ("green", 9))
    write_colours(tmp_path / "pile/short.mp4", ("blue", 2))
    write_colours(tmp_path / "pile/black.mp4", ("black", 2))
    return tmp_path / "pile"


def places(found):
    return [(clip.path.name, clip.start, clip.end) for clip, _ in found.matches]


def test_moments_are_ranked_and_neither_overlap_nor_are_blank(pile, tmp_path):
    for _ in range(2):  # The second replaces the first one's files.
        found = evjax.search_text("red <b>", pile, count=50, out=tmp_path / "out", workers=1)
    assert places(found)[0] == ("long.mp4", 8, 16) and found.searched == 3
    spans = sorted(place[1:] for place in places(found) if place[0] == "long.mp4")
    assert (np.diff(np.ravel(spans)) >= 0).all() and np.diff(spans).sum() == 25
    assert "black.mp4" not in str(places(found))
    header, *rows = csv.reader((tmp_path / "out/results.csv").read_text().splitlines())
    scores = [float(row[3]) for row in rows]
    assert header == ["path", "start", "end", "score"] and scores == sorted(scores, reverse=True)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<img") == len(rows) and "red &lt;b&gt;" in page


def test_a_later_search_reads_only_what_has_changed(pile, monkeypatch):
    evjax.search_text("red", pile, workers=1)
    hashed, file_digest = [], identity.file_digest
    monkeypatch.setattr(identity, "file_digest", lambda path: hashed.append(path.name) or file_digest(path))
    assert places(evjax.search_text("blue", pile, count=1)) == [("short.mp4", 0, 2)] and not hashed
    write_colours(pile / "black.mp4", ("blue", 3))
    (pile / "short.mp4").unlink()
    assert places(evjax.search_text("blue", pile, count=1)) == [("black.mp4", 0, 3)] and hashed == ["black.mp4"]


def test_spans_of_one_file_keep_its_clock_and_unreadable_videos_are_named(pile):
    (pile / "bad.mp4").write_text("not a video")
    (pile / "list.csv").write_text("path,start,end\nlong.mp4,9,14\nlong.mp4,12,18\nlong.mp4,0,4\nbad.mp4,,\n")
    found = evjax.search_text("red", pile / "list.csv", workers=1)
    assert len(found.matches) == 2 and places(found)[0][1] in (9, 12) and "bad.mp4" in found.unreadable[0]


def test_searches_that_cannot_work_are_refused(pile, tmp_path):
    with pytest.raises(evjax.UserError, match="all blank"):
        evjax.search_text("red", pile / "black.mp4")
    with pytest.raises(evjax.UserError, match="--config best"):
        evjax.search_text("red", pile, config="default")
    assert "no words in it" in refusal("search", "--text", " ", pile, "--out", tmp_path / "out")
    assert "either --text" in refusal("search", pile, "--out", tmp_path / "out")


def test_feedback_finds_what_the_text_barely_sees():
    rng, is_shown = np.random.default_rng(0), np.arange(300) < 30
    embeddings = rng.normal(size=(300, 20)) + is_shown[:, None] * np.append(2, np.ones(19))
    windows = Windows(np.arange(300), np.arange(300), np.tile([0.0, 1], (300, 1)), embeddings)
    found = [moment.peak for moment in rank_by_text(windows, np.eye(20)[0], 30)]
    assert is_shown[found].sum() >= is_shown[np.argsort(-embeddings[:, 0])[:30]].sum() + 5


def test_the_study_measures_each_name(tmp_path, capsys):
    for colour in ("red", "blue"):
        write_colours(tmp_path / "set" / colour / "v.mp4", (colour, 1))
    text_search.main([f"--sets={tmp_path / 'set'}"])
    assert "| set | 100.0 | blue 100, red 100 |" in capsys.readouterr().out
