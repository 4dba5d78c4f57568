"""Downloads from a stand-in for the hub, on a loopback port."""

import errno
import logging
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub as hub
import pytest
from huggingface_hub import constants

from evjax.errors import UserError
from evjax.io.storage import downloads
from evjax.io.storage.downloads import HubUnreachable, fetch
from tests.commands import refusal

CONTENT = bytes(12_000_000)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.status)
        for header in {"X-Repo-Commit": "a" * 40, "ETag": "b" * 64, "Content-Length": len(CONTENT)}.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT[: self.server.sent])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.sent = 200, len(CONTENT)
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(time, "sleep", lambda _: None)  # Between the client's retries.
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_download_reports_its_progress_and_happens_once(server, caplog, monkeypatch):
    monkeypatch.setattr(downloads, "_SECONDS_BETWEEN_LINES", 0)
    with caplog.at_level(logging.INFO, "evjax"):
        assert fetch("someone/model", "weights", None).read_bytes() == CONTENT
    assert caplog.messages[0] == "Downloading someone/model (12 MB), which is needed only once"
    assert caplog.messages[-1] == "Downloading someone/model: 12 of 12 MB"
    server.status = 500
    assert fetch("someone/model", "weights", None).is_file()


def test_a_download_that_is_cut_short_is_one_line_and_is_not_kept(server, caplog):
    server.sent = 1000
    with pytest.raises(UserError, match="the download of weights was cut short"):
        fetch("someone/model", "weights", None)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    server.sent = len(CONTENT)
    assert fetch("someone/model", "weights", None).read_bytes() == CONTENT


@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_refusal_gives_its_status_and_is_not_taken_for_being_offline(server, status):
    server.status = status
    with pytest.raises(
        UserError, match=rf"could not download weights \(the hub answered with status {status}"
    ) as found:
        fetch("someone/model", "weights", None)
    assert not isinstance(found.value, HubUnreachable)


def test_a_full_disk_names_the_folder(server, monkeypatch, tmp_path):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(hub, "hf_hub_download", full)
    with pytest.raises(UserError, match=rf"into {tmp_path} \(No space left on device\); set HF_HOME"):
        fetch("someone/model", "weights", None)


@pytest.mark.parametrize(("offline", "cause"), [("0", "cannot be reached"), ("1", "HF_HUB_OFFLINE is set")])
def test_an_offline_machine_gets_one_line(offline, cause, sets, tmp_path, monkeypatch):
    with socket.socket() as closed:  # Bound but not listening, so that it refuses connections.
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", offline)
        line = refusal("train", "--config", "best", "--target", sets.target, "--out", tmp_path / "model")
    assert "xclip-base-patch32: it is not downloaded yet" in line and cause in line
