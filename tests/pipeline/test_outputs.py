"""Nothing of the user's is destroyed or exposed."""

import csv
import io
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import evjax
from evjax.pipeline.demo import videos as demo_videos


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    """A model, its labelled set and a pile, all of ready features. Some ids have accents, and some leading zeros."""
    folder, rng = tmp_path_factory.mktemp("ready"), np.random.default_rng(0)
    for name, count in (("own", 9), ("web", 12), ("pile", 30)):
        labels, ids = np.arange(count) % 3, [f"{'0é'[row % 2]}{row}" for row in range(count)]
        np.savez(folder / name, features_x=3 * np.eye(3)[labels] + rng.normal(size=(count, 3)), label=labels, id=ids)
    return evjax.train(folder / "own.npz", folder / "web.npz"), folder / "own.npz", folder / "pile.npz"


JOBS = {
    "train": lambda model, own, pile, out: evjax.train(own, out=out),
    "save": lambda model, own, pile, out: evjax.save(model, out),
    "predict": lambda model, own, pile, out: evjax.predict(model, pile, out=out),
    "report": lambda model, own, pile, out: evjax.predict(model, pile, report=out),
    "audit": lambda model, own, pile, out: evjax.audit(model, out=out),
    "suggest": lambda model, own, pile, out: evjax.suggest(model, pile, out=out),
}


@pytest.mark.parametrize("job", JOBS)
def test_an_output_replaces_its_own_kind_and_nothing_else(ready, sets, job):
    out = Path("out")
    out.touch(0o640)
    for _ in range(2):
        JOBS[job](*ready, out)
    assert stat.S_IMODE(out.stat().st_mode) == 0o640
    JOBS["audit" if job != "audit" else "predict"](*ready, "other")
    video = next(sets.test.glob("*/*")).read_bytes()
    for content in (video, b"def get_config(): ...", b"path,label\na.mp4,hug\n", Path("other").read_bytes()):
        out.write_bytes(content)
        for spelling in (out, Path("missing/../out")):
            with pytest.raises(evjax.UserError, match="out: it exists, and is not"):
                JOBS[job](*ready, spelling)
        assert out.read_bytes() == content


def test_folders_of_outputs_can_be_written_again(ready):
    model, own, pile = ready
    np.savez("query", features_x=np.ones((1, 3)))
    for _ in range(2):
        evjax.evaluate(model, pile, out="evaluated")
        evjax.search(model, "query.npz", pile, out="found")
        evjax.compare(pile, own, methods=["auto"], rounds=1, out="compared")
    with pytest.raises(evjax.UserError, match="is not the metrics of an evaluation"):
        evjax.evaluate(model, pile, out="compared")


def rewrite(path, edit, **dialect):
    """Saves under a new name and renames, as editors do."""
    rows = list(csv.reader(io.StringIO(Path(path).read_text("utf-8-sig"))))
    edit(rows)
    with Path("draft").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    Path("draft").replace(path)
    return Path(path).read_bytes()


def relabel(rows):
    rows[1][1] = "1" if rows[1][1] == "0" else "0"


@pytest.mark.parametrize("job", ["predict", "suggest"])
@pytest.mark.parametrize("edit", [relabel, lambda rows: rows[0].append("notes"), lambda rows: rows.append(["a.mp4"])])
def test_an_edited_table_is_kept(ready, job, edit):
    JOBS[job](*ready, "out.csv")
    edited = rewrite("out.csv", edit)
    with pytest.raises(evjax.UserError, match="has been edited"):
        JOBS[job](*ready, "out.csv")
    assert Path("out.csv").read_bytes() == edited


def test_an_input_is_kept_however_it_is_spelt(model_file, sets):
    evjax.predict(model_file, sets.test, out="list.csv")
    with pytest.raises(evjax.UserError, match="is an input"):
        evjax.predict(model_file, "missing/../list.csv", out="list.csv")


def test_the_demo_keeps_the_users_files(sets, monkeypatch):
    monkeypatch.setattr(demo_videos, "_PARTS", dict.fromkeys(("source", "target", "test"), 1))
    for seed in range(2):
        demo_videos.write_sets(Path(), seed)
    shutil.copy(next(sets.test.glob("*/*")), "videos/test000.mp4")
    with pytest.raises(evjax.UserError, match=r"test000\.mp4: it exists"):
        demo_videos.write_sets(Path(), 0)
    Path("target.csv").write_text("path,label\nmine.mp4,hug\n")
    with pytest.raises(evjax.UserError, match=r"target\.csv"):
        demo_videos.write_sets(Path(), 0)


def test_a_partly_filled_list_of_suggestions_trains_after_a_spreadsheet_has_saved_it(ready):
    model, own, pile = ready
    suggestions = evjax.suggest(model, pile, count=12, out="next.csv")
    assert Path("next.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with pytest.raises(evjax.UserError, match="still empty"):
        evjax.train([own, "next.csv"])

    def fill_in(rows):
        for row in rows[1:9]:
            row[:2] = row[0].lstrip("0") or "0", row[5]

    rewrite("next.csv", fill_in, delimiter=";", lineterminator="\r\n")
    learned = evjax.train([own, "next.csv"]).videos[9:]
    assert [(each.name, each.labels) for each in learned] == [(s.clip.name, (s.predicted,)) for s in suggestions[:8]]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_cache_is_private(sets):
    Path("existing").mkdir(0o755)
    for cache in ("new", "existing"):
        evjax.extract(next(sets.test.glob("*/*")), cache=cache)
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("new", "existing/descriptors")} == {0o700}
