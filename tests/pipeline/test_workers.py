import importlib
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from evjax.errors import UnreadableVideo
from evjax.pipeline.execution import workers
from tests.faults import crash, die_once, hang, plod


def run(*works):
    tasks = [workers.Task(Path(str(number)), work) for number, work in enumerate(works)]
    return [str(each) if isinstance(each, UnreadableVideo) else each for each in workers.run_tasks(tasks, 2)]


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 1.5)


@pytest.mark.parametrize("fault", [crash, hang])
def test_a_faulty_decoder_costs_its_own_file_only(fault, capfd):
    works = [partial(abs, -number) for number in range(12)]
    works[3] = works[9] = fault
    blame = "{}: the decoder crashed on it, or hung for 1.5 s".format
    assert run(*works) == [0, 1, 2, blame(3), 4, 5, 6, 7, 8, blame(9), 10, 11]
    assert not capfd.readouterr().err


def test_slow_work_beside_a_crash_is_not_blamed():
    assert run(plod, crash)[0] == "done"


def test_a_worker_that_is_killed_by_chance_costs_nothing(tmp_path):
    assert run(partial(die_once, tmp_path / "mark"), int) == ["done", 0]


def test_workers_import_from_named_folders_and_the_caller_is_left_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "own_features.py").write_text("def describe(): return 'mine'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend("")
    before = dict(os.environ), list(sys.path)
    assert run(importlib.import_module("own_features").describe) == ["mine"]
    assert (dict(os.environ), sys.path) == before


CALLER = """
import functools, importlib.util, os, pathlib, sys
from evjax.pipeline.execution.workers import Task, run_tasks
sys.path.append(".")
os.chdir(sys.argv[1])
print(*run_tasks([Task(pathlib.Path(), functools.partial(importlib.util.find_spec, "stray"))], 1))
"""


def test_workers_and_trackers_import_nothing_from_the_current_folder(tmp_path):
    for name in ("select", "signal", "loky", "stray"):
        (tmp_path / f"{name}.py").write_text(f"open('{name}.ran', 'w')")
    command, environment = [sys.executable, "-c", CALLER, tmp_path], os.environ | {"PYTHONPATH": "."}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert not list(tmp_path.glob("*.ran"))
    assert (result.stdout, result.stderr) == ("None\n", "")
