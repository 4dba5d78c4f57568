"""Runs each benchmark on tiny generated data."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import evjax
from evjax import cli
from evjax.pipeline.execution import process
from experiments.benchmarks import commands, jobs, labelling, large, ops, scaling, stage_timer, text_search
from experiments.benchmarks.workloads import amkl, assignment, chi2, codebook, embeddings, emd, robust_pca, svm
from tests.colour_network import ColourNetwork, write_colours
from tests.commands import SMALL

ROOT = Path(__file__).parents[2]


@pytest.fixture
def in_process(monkeypatch):
    """Runs a benchmark's commands here and on the tests' cache, which saves starting and compiling for each."""

    def time_command(*words):
        if words != ("--help",):
            args = cli._parse(["evjax", *map(str, words)])
            args.cache = None
            args.workers = 1
            assert args.job(args) == 0
        return commands.Run(1.0, 0.5, defaultdict(float, importing=1.0))

    monkeypatch.setattr(process, "configure_process", lambda _: None)
    for benchmark in (jobs, large, scaling):
        monkeypatch.setattr(benchmark, "time_command", time_command)


def rows(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")][1:]


def test_jobs(task, sets, in_process, capsys):
    jobs.main([f"--task={task}", f"--videos={next(sets.test.glob('*/*'))}", *SMALL])
    assert len(rows(capsys)) == 9


def test_large(in_process, capsys):
    large.main(["--videos=100", "--shards=200", "--piles=10", "--tests=40"])
    assert len(rows(capsys)) == 2


def test_scaling(sets, in_process, capsys, monkeypatch):
    monkeypatch.setattr(scaling, "_EVENTS", 2)
    scaling.main([f"--set={sets.source}", "--factor=2", *SMALL])
    assert len(rows(capsys)) == 4


def test_a_command_is_timed_in_its_own_process(monkeypatch):
    monkeypatch.chdir(ROOT)
    took = commands.time_command("configs")
    assert 0 < took.stages["importing"] < took.seconds
    assert took.gigabytes > 0
    with pytest.raises(SystemExit, match="failed"):
        commands.time_command("configs", "no such preset")


def test_the_stages_patterns_match_the_package():
    places = "".join(
        f"{file.as_posix()}:{name}\n"
        for file in Path(evjax.__file__).parent.rglob("*.py")
        for name in re.findall(r"def (\w+)", file.read_text(encoding="utf-8"))
    )
    assert all(re.search(pattern, places) for pattern in stage_timer.STAGES.values() if "evjax" in pattern)


def test_ops(monkeypatch, capsys):
    rng = np.random.default_rng(0)
    tiny = {
        amkl: [amkl._generated(source=12, unlabelled=3, events=3, channels=1)],
        assignment: [assignment._case(3, 3)],
        chi2: [chi2._generated(5, 4, bins=8, filled=1.0)],
        codebook: codebook._cases(codebook._clustered(100, 4), 3),
        embeddings: [],
        emd: [emd._case("4 points", emd._between(list(rng.normal(size=(3, 4, 2)))))],
        robust_pca: [robust_pca._case(150, 61, 3)],
        svm: [svm._generated(1, 2, 20, 1.0)],
    }
    assert {workload.__name__.rpartition(".")[2] for workload in tiny} == set(ops.NAMES)
    for workload, cases in tiny.items():
        monkeypatch.setattr(workload, "cases", lambda cases=cases: cases)
    monkeypatch.setattr(ops.timing, "_best", ops.timing._clock)
    assert ops.main([]) == 0
    assert len(rows(capsys)) == 8


def test_the_labelling_benchmark(sets, in_process, monkeypatch, capsys):
    monkeypatch.setattr(labelling, "time_command", jobs.time_command)
    labelling.main([f"--piles={sets.source}", "--answers=5", *SMALL])
    (row,) = rows(capsys)
    assert row.startswith("| 15 | ")


def test_the_benchmark_of_searching_by_text(in_process, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("EVJAX_CACHE", str(tmp_path / "cache"))
    network = ColourNetwork().install(monkeypatch)
    monkeypatch.setattr(text_search, "time_command", jobs.time_command)
    text_search.main([f"--piles={write_colours(tmp_path / 'red.mp4', ('red', 2))}"])
    assert len(rows(capsys)) == 1 and network.snippets
