"""Runs the `evjax` command, as a user does."""

import signal
import subprocess
import sys
import time

from evjax.pipeline.stages.identity import identify_each

SMALL = ["--config.motion.height=96", "--config.motion.encoding.gaussians", "4"]


def start(*words, python=(), **options):
    command = [sys.executable, *python, "-m", "evjax", *map(str, words)]
    return subprocess.Popen(command, text=True, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})


def start_interruptible(*words, **options):
    """If the tests are a background job, they ignore Ctrl-C, and a command would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return start(*words, **options)
    finally:
        signal.signal(signal.SIGINT, before)


def finish(process):
    """Returns only once every process that holds the command's output has ended."""
    output = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def run(*words, **options):
    return finish(start(*words, **options))


def refusal(*words, **options):
    result = run(*words, **options)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def identify(clip, settings, cache):
    (found,) = identify_each([clip], settings, cache)
    if isinstance(found, Exception):
        raise found
    return found
