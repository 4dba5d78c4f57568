"""Runs each study on tiny generated data."""

import importlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from scipy.spatial.distance import cdist

from evjax.io.sets import read_set
from evjax.studies import Study
from experiments.datasets import archives, development
from experiments.datasets.lists import write_list
from tests.colour_network import ColourNetwork
from tests.commands import SMALL
from tests.scenes import MOVES, scene, write_scenes

CLASSES = np.arange(48) % 3


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A small zip in the layout of the authors' archive: 18 consumer videos, then 30 from the web."""
    folder, rng = tmp_path_factory.mktemp("archive") / "distance_matrix", np.random.default_rng(0)
    (folder / "TRAINING_IND").mkdir(parents=True)
    for name in ("SIFT_L0", "SIFT_L1", "STIP_L0", "STIP_L1"):
        points = 3 * np.eye(3)[CLASSES] + rng.normal(size=(48, 3))
        savemat(folder / f"dist_{name}.mat", {"distMat": cdist(points, points)})
    savemat(folder / "labels.mat", {"labels": 2 * np.eye(3)[CLASSES] - 1})
    for number, own in enumerate([np.arange(6), np.arange(12, 18)], 1):
        split = {"training_ind": np.r_[own, 18:48] + 1, "test_ind": np.setdiff1d(np.arange(18), own) + 1}
        savemat(folder / "TRAINING_IND" / f"{number}.mat", split)
    return Path(shutil.make_archive(folder, "zip", folder.parent, folder.name))


@pytest.mark.parametrize("suffix", [".zip", ""])
def test_the_authors_layout_is_read(archive, suffix):
    study, rounds = archives.duan_archive(archive.with_suffix(suffix))
    assert study.distances.shape == (4, 48, 48)
    assert study.is_target.tolist() == [True] * 18 + [False] * 30
    np.testing.assert_array_equal(study.labels.argmax(0), CLASSES)
    assert (rounds[1].labelled.tolist(), rounds[1].test.tolist()) == (list(range(12, 48)), list(range(12)))


@pytest.fixture
def printed(capsys):
    """Runs a study in this process, and returns what it printed."""

    def run(study, *words):
        importlib.import_module(f"experiments.studies.{study}").main(list(map(str, words)))
        output = capsys.readouterr().out
        assert "nan" not in output
        return output

    return run


@pytest.fixture
def published(printed, tmp_path):
    """Runs a study that writes a table and a figure, and returns the table's cells by their row's name."""

    def run(study, *words):
        output = printed(study, *words, f"--out={tmp_path / 'results'}")
        table = (tmp_path / "results" / f"{study}.md").read_text(encoding="utf-8")
        assert table in output
        assert (tmp_path / "results" / f"{study}.png").read_bytes().startswith(b"\x89PNG")
        rows = [line[2:-2].split(" | ") for line in table.splitlines()[2:]]
        return {name: cells for name, *cells in rows}

    return run


@pytest.mark.parametrize(
    ("study", "words", "rows"),
    [
        ("methods_by_feature", [], ["sift", "stip", "all"]),
        ("alignment", [], ["sift/L0", "sift/L1", "stip/L0", "stip/L1"]),
        ("priors", [], ["own_event", "all_events"]),
        ("convergence", [], ["published", "exact"]),
        ("label_count", ["--counts=1,2"], ["1", "2"]),
    ],
)
def test_the_papers_studies(study, words, rows, archive, published):
    assert list(published(study, f"--archive={archive}", "--rounds=1", *words)) == rows


def test_solvers(published, tmp_path):
    for seed, name in enumerate(("source", "target")):
        volumes = np.random.default_rng(seed).normal(size=(8, 8, 2)) + 3 * (np.arange(8) % 2)[:, None, None]
        np.savez(tmp_path / name, features_x=volumes, label=np.arange(8) % 2)
    sets = (f"--{name}={tmp_path / name}.npz" for name in ("source", "target"))
    table = published("solvers", *sets, "--rounds=1", "--shots=1", "--config.method=auto")
    assert float(table["ott"][0].strip("%")) < 2


def test_office_caltech(published, tmp_path):
    classes, rng = np.arange(12) % 3, np.random.default_rng(0)
    counts = {f"X_{domain}": rng.poisson(1 + 20 * np.eye(3)[classes]) for domain in "ab"}
    np.savez(tmp_path / "office_caltech_surf", **counts, y_a=classes, y_b=classes, classes=list("xyz"))
    splits = {"train_source": [range(12)], "train_target": [range(3)], "test_target": [range(3, 12)]}
    np.savez(tmp_path / "office_caltech_splits", **{f"a_b_{part}": rows for part, rows in splits.items()})
    (tmp_path / "office_caltech_published.csv").write_text("source,target,svm_s,svm_t,gfk,mmdt\na,b,1,2,3,4\n")
    table = published("office_caltech", f"--folder={tmp_path}", "--methods=auto")
    assert table["a to b"] == table["mean"] == ["100.0", "1.0", "2.0", "3.0", "4.0"]


def test_robust_pca(published, tmp_path):
    np.savez(tmp_path / "frames", frames=np.random.default_rng(0).integers(256, size=(60, 6, 10)))
    assert published("robust_pca", f"--frames={tmp_path / 'frames.npz'}", "--sizes=60")["60"][2] == "3 of 3"


def test_tasks(task, printed):
    output = printed("tasks", f"--tasks={task}", f"--sources=own,none,shuffled,{task / 'source.csv'}", *SMALL)
    assert output.count("±") == 4


def test_audit_and_suggest(task, sets, printed, tmp_path):
    first, *rest = read_set(sets.source).clips
    truth = write_list(tmp_path / "truth.csv", [first, *rest])
    noisy = shutil.copytree(task, tmp_path / "noisy")
    write_list(noisy / "source.csv", [replace(first, labels=rest[-1].labels), *rest])
    output = printed("audit_and_suggest", f"--task={noisy}", f"--truth={truth}", "--count=1", "--seeds=1", *SMALL)
    assert "100.0% of the first 1 are wrong" in output
    assert "of 1 seeds" in output


def test_probes(task, printed, monkeypatch):
    ColourNetwork().install(monkeypatch)
    output = printed("probes", f"--tasks={task}")
    assert "| names alone |" in output
    assert "| probe |" in output


def generated_study(target, source, config):
    """Stands in for `load_study`, since each of the six tasks would fit a vocabulary of its own."""
    targets = read_set(target).clips
    clips = [*(read_set(source).clips if source else ()), *targets]
    events, classes = np.unique([clip.labels[0] for clip in clips], return_inverse=True)
    points = 3 * np.eye(2)[classes] + np.random.default_rng(0).normal(size=(len(clips), 2))
    is_target, groups = np.arange(len(clips)) >= len(clips) - len(targets), np.arange(len(clips))
    return Study(
        cdist(points, points)[None].astype("f4"), ("x",), tuple(events), 2 * np.eye(2)[classes].T - 1, is_target, groups
    )


def test_ablation(published, tmp_path, monkeypatch):
    monkeypatch.setattr(development, "load_study", generated_study)
    for name, events in {"hockey": ("fight", "calm"), "ut1": ("kick", "hug"), "ucf10": ("squat", "lunge")}.items():
        rows = [f"{name}{number}.mp4,{events[number // 4 % 2]},g{number // 8:02}" for number in range(32)]
        for row in rows:
            (tmp_path / row.split(",")[0]).touch()
        (tmp_path / f"{name}.csv").write_text("\n".join(["path,label,group", *rows]))
    table = published("ablation", f"--videos={tmp_path}", "--rounds=1")
    assert {"auto", "without self_train", "amkl", "auto, shuffled source"} <= set(table)
    assert "without names" not in table


def test_concepts(published, tmp_path):
    routines, seconds = {"across": ("slide", "rise"), "down": ("slide", "sink")}, 13 / 12.5
    for table, annotation, numbers in (("train", "concepts", range(8)), ("test", "test_concepts", range(8, 12))):
        videos, mentions = ["path,label"], ["path,concept,start,end"]
        for number in numbers:
            event, moves = list(routines.items())[number % 2]
            write_scenes(tmp_path / f"{number}.mp4", *(scene(MOVES[move], number, frames=13) for move in moves))
            videos.append(f"{number}.mp4,{event}")
            if number % 8 < 4:
                mentions += [f"{number}.mp4,{move},{k * seconds},{(k + 1) * seconds}" for k, move in enumerate(moves)]
        (tmp_path / f"{table}.csv").write_text("\n".join(videos))
        (tmp_path / f"{annotation}.csv").write_text("\n".join(mentions))
    changes = "features=motion", "method=auto", "concepts.window=0.8", "concepts.sparsity=1", "concepts.pull=4"
    words = *SMALL, *(f"--config.{change}" for change in changes)
    table = published("concepts", f"--folders={tmp_path}", "--shares=", "--noises=0.2", *words)
    assert table["50%"][0] == "20%"
    assert len(table["50%"]) == 9
