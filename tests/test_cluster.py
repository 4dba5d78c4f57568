"""Real Dask clusters on loopback: a plain one with two workers, and the one that the SLURM recipe starts."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import evjax
from evjax.pipeline.execution import cluster as clusters
from tests.commands import finish, refusal, run, start, wait_until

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
    expected = evjax.train(sets.target, config=small_config(), cache=tmp_path / "local")
    monkeypatch.setattr("evjax.pipeline.stages.reading.extract_descriptors", None)
    model = evjax.train(sets.target, config=small_config(), cache=tmp_path / "shared", cluster=cluster.address)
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


@pytest.mark.parametrize(
    ("content", "message"), [(None, "cannot be read"), ("[]", "not a file written by"), ("", "not a file written by")]
)
def test_a_bad_scheduler_file(sets, tmp_path, content, message):
    if content is not None:
        (tmp_path / "scheduler.json").write_text(content)
    with pytest.raises(evjax.UserError, match=message):
        evjax.extract(sets.target, cluster=str(tmp_path / "scheduler.json"))


@pytest.fixture(scope="module")
def recipe(tmp_path_factory, model_file, sets):
    """Runs the SLURM script of the docs, and holds it after its last line while the tests look at its cluster."""
    if not shutil.which("openssl"):
        pytest.skip("the recipe needs openssl")
    folder = tmp_path_factory.mktemp("recipe")
    (script,) = re.findall(r"#!/bin/bash.*?(?=```)", (Path(__file__).parents[1] / "docs/scaling.md").read_text(), re.S)
    stand_ins = 'hostname() { echo 127.0.0.1; }\nsrun() { shift; exec "$@" --host 127.0.0.1; }\n'
    script = stand_ins + script.replace("/shared", str(folder)) + "touch finished\nread -r\n"
    (folder / "pile").symlink_to(sets.test)
    shutil.copy(model_file, folder / "model.evjax")
    (folder / "select.py").write_text("open('select.ran', 'w')")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SLURM_CPUS_PER_TASK": "1"}
    with (folder / "log").open("w") as log:
        options = {"stdin": subprocess.PIPE, "stderr": log, "start_new_session": True}
        process = subprocess.Popen(["bash", "-c", script], cwd=folder, env=environment, **options)
    try:
        wait_until(lambda: (folder / "finished").exists() or process.poll() is not None)
        assert process.poll() is None, (folder / "log").read_text()
        (private,) = folder.glob("dask.*")
        address = json.loads((private / "scheduler.json").read_text())["address"]
        yield SimpleNamespace(folder=folder, private=private, address=address, process=process)
        process.communicate(b"\n", timeout=60)
        assert (process.returncode, private.exists()) == (0, False)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_the_recipe_predicts_over_tls(recipe, model_file, tmp_path):
    evjax.predict(model_file, recipe.folder / "pile", out=tmp_path / "p.csv")
    assert (recipe.folder / "p.csv").read_text() == (tmp_path / "p.csv").read_text()
    assert recipe.address.startswith("tls://")
    assert recipe.private.stat().st_mode & 0o077 == 0
    assert not (recipe.folder / "select.ran").exists()


def test_each_port_of_the_recipe_demands_tls_or_serves_no_page(recipe):
    sockets = [each for child in psutil.Process(recipe.process.pid).children(True) for each in child.net_connections()]
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert {each.ip for each in listening} == {"127.0.0.1"}
    answers = []
    for address in listening:
        with socket.create_connection(address, timeout=60) as connection, contextlib.suppress(ConnectionResetError):
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            answers.append(connection.recv(12))
    assert set(answers) - {b""} == {b"HTTP/1.1 404"}


@pytest.mark.parametrize(
    ("authority", "own", "message"),
    [
        (None, None, "needs a TLS certificate"),
        ("right", "missing", "cannot be loaded"),
        ("right", "wrong", "do not accept each other's TLS certificate"),
        ("wrong", "wrong", "do not accept each other's TLS certificate"),
    ],
)
def test_a_missing_or_wrong_certificate_gets_one_line(recipe, sets, tmp_path, authority, own, message):
    openssl = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=evjax -keyout key.pem -out cert.pem"
    subprocess.run(openssl.split(), cwd=tmp_path, check=True, capture_output=True)
    folders = {"right": recipe.private, "wrong": tmp_path, "missing": tmp_path / "missing"}
    environment = dict(os.environ)
    if own:
        environment["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = str(folders[authority] / "cert.pem")
        environment["DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT"] = str(folders[own] / "cert.pem")
        environment["DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY"] = str(folders[own] / "key.pem")
    assert message in refusal("extract", sets.target, "--cluster", recipe.private / "scheduler.json", env=environment)


def test_a_plain_address_for_a_cluster_that_uses_tls(recipe, sets):
    with pytest.raises(evjax.UserError, match="tls:// address"):
        evjax.extract(sets.target, cluster=recipe.address.removeprefix("tls://"))
