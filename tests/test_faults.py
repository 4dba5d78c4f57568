"""Whatever happens to a run, an earlier output survives, and the next run gives the same model."""

import os
import resource
import signal
from pathlib import Path

import pytest

from tests.commands import SMALL, finish, run, start, start_interruptible, wait_until

EARLIER = (Path(__file__).parent / "released" / "format1.evjax").read_bytes()


@pytest.fixture
def train(sets, tmp_path):
    (out := tmp_path / "out" / "model").parent.mkdir()
    out.write_bytes(EARLIER)
    sets = "--target", sets.target, "--source", sets.source, "--unlabeled", sets.test
    return "train", *sets, *SMALL, "--cache", tmp_path / "cache", "--out", out


def outputs(folder):
    return {path.name: path.read_bytes() for path in (folder / "out").iterdir()}


def entries(folder, kind="*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(f"cache/{kind}/*/*.zip")}


@pytest.mark.parametrize(
    ("send", "sent", "stage"),
    [
        (os.kill, signal.SIGKILL, "descriptors"),
        (os.killpg, signal.SIGKILL, "encodings"),
        (os.killpg, signal.SIGINT, "descriptors"),
    ],
    ids=["the command is killed", "all are killed", "ctrl-c"],
)
def test_a_stopped_run_resumes(train, model_file, tmp_path, send, sent, stage):
    process = start_interruptible(*train, start_new_session=True)
    wait_until(lambda: entries(tmp_path, stage))
    send(process.pid, sent)
    stopped, done = finish(process), entries(tmp_path)
    assert "Warning" not in stopped.stderr
    if sent == signal.SIGINT:
        assert (stopped.returncode, stopped.stderr.count("\n")) == (130, 1), stopped.stderr
    assert outputs(tmp_path) == {"model": EARLIER}

    assert run(*train).returncode == 0
    assert outputs(tmp_path) == {"model": model_file.read_bytes()}
    assert done.items() <= entries(tmp_path).items()
    assert not list(tmp_path.rglob("*.partial"))


def test_a_full_disk_loses_nothing(train, model_file, sets, tmp_path):
    def with_room(size, *words):
        process = start(*words)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))
        result = finish(process)
        assert result.returncode == 2, result.stderr
        return result.stderr

    full_cache, full_output = with_room(20_000, *train).splitlines()
    assert "held in memory" in full_cache
    assert "model: cannot be written" in full_output
    assert run(*train[:-1], tmp_path / "other").returncode == 0
    predict = "predict", model_file, sets.test, *train[-4:-1], tmp_path / "out" / "p.csv"
    assert "p.csv: cannot be written" in with_room(200, *predict)
    assert outputs(tmp_path) == {"model": EARLIER}
    assert (tmp_path / "other").read_bytes() == model_file.read_bytes()
    assert not list(tmp_path.rglob("*.partial"))


def test_two_runs_share_a_cache_and_a_third_mends_it(train, model_file, tmp_path):
    own_code = {"env": os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache" / "compiled")}}
    for process in [start(*train, **own_code) for _ in range(2)]:
        assert finish(process).returncode == 0
    assert outputs(tmp_path) == {"model": model_file.read_bytes()}

    for number, path in enumerate(entries(tmp_path)):
        data = bytearray(path.read_bytes())
        data[len(data) // 3] ^= 255
        path.write_bytes(data if number % 2 else data[: len(data) // 2])
    code = next(tmp_path.glob("cache/compiled/jit_fit_ridge-*"))
    code.write_bytes(b"half")
    mended = run(*train, **own_code)
    assert mended.returncode == 0
    assert all(line.endswith(" left") for line in mended.stderr.splitlines())
    assert outputs(tmp_path) == {"model": model_file.read_bytes()}
    assert not code.exists() or code.read_bytes() != b"half"
