"""A real Dask scheduler and two workers, on loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import evjax
from evjax.pipeline import cluster as clusters
from tests.commands import finish, run, start, wait_until

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def dask(*words):
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True))

    try:
        dask("scheduler", "--port", "0")
        for _ in range(2):
            dask("worker", "--nthreads", "1")
        wait_until(lambda: (folder / "scheduler.json").exists() and (folder / "scheduler.json").stat().st_size)
        address = json.loads((folder / "scheduler.json").read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(address=address, client=client, workers=processes[1:])
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_predictions_equal_the_local_ones_though_a_worker_is_killed(cluster, model_file, sets, tmp_path):
    (tmp_path / "broken.mp4").write_text("not a video")
    predict = "predict", model_file, sets.source, tmp_path / "broken.mp4", sets.test

    def outputs(name):
        return "--out", tmp_path / f"{name}.csv", "--timeline", tmp_path / f"{name}-timeline.csv"

    local = run(*predict, *outputs("local"))
    process = start(*predict, *outputs("remote"), "--cluster", cluster.address, "--cache", tmp_path / "cache")
    wait_until(lambda: len(list(tmp_path.glob("cache/descriptors/*/*.zip"))) >= 5)
    assert all(cluster.client.processing().values())
    os.killpg(cluster.workers[0].pid, signal.SIGKILL)
    remote = finish(process)

    assert (local.returncode, remote.returncode) == (1, 1), remote.stderr
    assert "broken.mp4: not a video" in remote.stderr
    assert len(cluster.client.nthreads()) == 1
    for name in ("{}.csv", "{}-timeline.csv"):
        assert (tmp_path / name.format("remote")).read_text() == (tmp_path / name.format("local")).read_text()


def test_training_leaves_all_decoding_to_the_cluster(cluster, sets, small_config, tmp_path, monkeypatch):
    expected = evjax.train(sets.target, config=small_config())
    monkeypatch.setattr("evjax.pipeline.reading.describe", None)
    model = evjax.train(sets.target, config=small_config(), cache=tmp_path, cluster=cluster.address)
    np.testing.assert_array_equal(model.scorer.classifier.coef, expected.scorer.classifier.coef)


def test_a_worker_that_lacks_the_cache_says_so(cluster, sets, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "write_files", lambda _: shutil.rmtree(tmp_path))
    with pytest.raises(evjax.UserError, match="shared storage"):
        evjax.extract(sets.target, cache=tmp_path, cluster=cluster.address)


def test_an_address_where_nothing_listens(sets, monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECT_SECONDS", 1)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(evjax.UserError, match="no Dask scheduler answers"):
            evjax.extract(sets.target, cluster=f"127.0.0.1:{held.getsockname()[1]}")
