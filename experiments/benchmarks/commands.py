"""Times the `evjax` command from process start. Linux only."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import loky


class Run(NamedTuple):
    """What one command took."""

    seconds: float
    gigabytes: float  # The peak, sampled ten times a second, of the command and its workers together.
    stages: dict[str, float]  # The seconds of the main thread in each.


def resident_bytes(process: int) -> int:
    """The memory of a process and its descendants."""
    with contextlib.suppress(OSError, IndexError):  # It may end at any moment.
        own = 1024 * int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0])
        children = " ".join(path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children"))
        return own + sum(resident_bytes(int(child)) for child in children.split())
    return 0


def time_command(*words: object) -> Run:
    """Runs `evjax` with these arguments in a new process, and exits if it fails."""
    with tempfile.NamedTemporaryFile() as stages:
        start, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "experiments.benchmarks.stage_timer", stages.name, *map(str, words)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, resident_bytes(process.pid))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
        if process.returncode:
            sys.exit(f"evjax {words[0]} failed")
        return Run(time.perf_counter() - start, peak / 1e9, json.load(stages))


def _decode(path: Path, threads: int) -> int:
    with av.open(str(path)) as video:
        codec = video.streams.video[0].codec_context
        codec.thread_count, codec.thread_type = threads, "AUTO"
        return sum(1 for _ in video.decode(video=0))


def decoding_floor(paths: Sequence[Path]) -> float:
    """The seconds to decode every frame and do nothing with it, on all cores."""
    cores = loky.cpu_count()
    workers = min(cores, len(paths))
    start = time.perf_counter()
    with loky.ProcessPoolExecutor(workers) as executor:
        list(executor.map(partial(_decode, threads=cores // workers), paths))
        return time.perf_counter() - start
