"""The command starts safely and ends cleanly: on Ctrl-C, with its output closed, and in a bare environment."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.commands import SMALL, run

INTERRUPTED = (130, "evjax: interrupted; the same command resumes from the cache\n")

# Runs the real entry point, after some code that arranges for Ctrl-C at one exact moment.
PROGRAM = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
def ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)
{}
from evjax.__main__ import main
main()
"""


def run_after(code, *words):
    command = [sys.executable, "-c", PROGRAM.format(code), *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("module", ["absl", "numpy", "jaxlib._jax", "jax._src.core"])
def test_ctrl_c_while_a_library_loads(module, sets, tmp_path):
    hook = f"sys.addaudithook(lambda event, args: event == 'import' and args[0] == {module!r} and ctrl_c())"
    result = run_after(hook, "train", "--target", sets.target, "--out", tmp_path / "model")
    assert (result.returncode, result.stderr) == INTERRUPTED


JOBS = {
    "cleans up": "try: ctrl_c()\n    finally: ctrl_c(); print('cleaned')",
    "raises another error": "try: ctrl_c()\n    except KeyboardInterrupt: print('cleaned'); raise TypeError",
    "is in a finaliser": "print('cleaned'); type('Doomed', (), {'__del__': ctrl_c})()",
    "swallows it": "try: ctrl_c()\n    except KeyboardInterrupt: print('cleaned'); time.sleep(600)",
}


@pytest.mark.parametrize("job", JOBS)
def test_ctrl_c_in_a_job_that(job):
    result = run_after(f"from evjax import cli\ndef job():\n    {JOBS[job]}\ncli.run = job")
    assert (result.returncode, result.stderr, result.stdout) == (*INTERRUPTED, "cleaned\n")


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("words", [["configs", "default"], ["--help"]])
def test_a_closed_pipe_ends_in_silence(words, closed_pipe):
    result = run(*words, stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_gets_one_line():
    with Path("/dev/full").open("w") as full:
        result = run("configs", stdout=full)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize("how", ["no reader", "no descriptor"])
def test_a_closed_stderr_costs_only_the_messages(how, closed_pipe, sets, tmp_path):
    (tmp_path / "broken.mp4").write_text("not a video")
    words = "extract", tmp_path / "broken.mp4", sets.target / "rise" / "1.mp4", *SMALL, "--cache", tmp_path / "cache"
    redirect = ["sh", "-c", 'exec "$@" <&- 2>&-', "sh"] if how == "no descriptor" else []
    command = [*redirect, sys.executable, "-m", "evjax", *words]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=closed_pipe, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (1, "The cache has the features of 1 videos.\n")


def test_a_run_needs_no_pgrep_and_imports_nothing_from_the_current_folder(sets, tmp_path):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert any(name.startswith("psutil") for name in project["dependencies"])
    for name in ("select", "av", "cv2"):
        (tmp_path / f"{name}.py").write_text(f"open('{name}.ran', 'w')")
    words = "extract", sets.target / "rise" / "1.mp4", *SMALL, "--cache", "cache"
    result = run(*words, cwd=tmp_path, env=os.environ | {"PATH": str(tmp_path)})
    assert (result.returncode, result.stderr) == (0, "")
    assert not list(tmp_path.glob("*.ran"))


def test_a_new_cache_is_private_even_if_jax_writes_to_it_first(tmp_path):
    code = (
        "from evjax.pipeline.execution.process import configure_process; configure_process('new'); "
        "import jax; jax.jit(abs)(1)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True, umask=0o022)
    assert list(tmp_path.glob("new/compiled/*"))
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700
