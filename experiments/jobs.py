"""Times whole commands from process start, on round 0 of a task, beginning with an empty cache. Linux only.

python -m experiments.jobs --task=DIR [--config=NAME]
python -m experiments.jobs --model=FILE --video=FILE

Memory is the peak, sampled ten times a second, of the command and its workers together.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

from evjax.io.sets import read_set
from experiments import lists

TASK = flags.DEFINE_string("task", None, "A folder of lists, as for experiments.tasks.")
CONFIG = flags.DEFINE_string("config", "default", "A preset or a config file.")
MODEL = flags.DEFINE_string("model", None, "Instead: a model with which to make the timeline of --video.")
VIDEO = flags.DEFINE_string("video", None, "A long video.")


def resident_bytes(process: int) -> int:
    """Of a process and its descendants."""
    with contextlib.suppress(OSError, IndexError):  # It may end at any moment.
        own = 1024 * int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0])
        children = " ".join(path.read_text() for path in Path(f"/proc/{process}/task").glob("*/children"))
        return own + sum(resident_bytes(int(child)) for child in children.split())
    return 0


def timed(name: str, *words: object) -> None:
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "evjax.cli", *map(str, words)], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            peak = max(peak, resident_bytes(command.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                command.wait(0.1)
    if command.returncode:
        sys.exit(f"{name} failed")
    print(f"| {name} | {time.perf_counter() - start:.2f} | {peak / 1e9:.2f} |")


def time_task(task: Path, folder: Path) -> None:
    cache, model, tests = ("--cache", folder / "cache"), folder / "model.evjax", task / "test0.csv"
    train = "train", "--config", CONFIG.value, "--source", task / "source.csv", "--out", model, *cache, "--target"
    out = "--out", folder / "predictions.csv", *cache
    first, second, *_ = read_set(tests).clips
    timed("`train`, empty cache", *train, task / "target0.csv")
    timed("`predict` on the test videos, none cached", "predict", model, tests, *out)
    timed("`evaluate`, all cached", "evaluate", model, tests, "--out", folder, *cache)
    one_more = lists.write(folder / "more.csv", [*read_set(task / "target0.csv").clips, first])
    timed("`train` with one more label", *train, one_more)
    # One more byte makes it a video that the cache has not seen.
    (unseen := folder / second.path.name).write_bytes(second.path.read_bytes() + b"\0")
    timed("`predict` on one new clip", "predict", model, unseen, *out)


def main(_: list[str]) -> None:
    print("| Job | Seconds | GB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        if TASK.value:
            time_task(Path(TASK.value), Path(name))
            timed("`--help`", "--help")
        if MODEL.value:
            outputs = "--out", f"{name}/predictions.csv", "--timeline", f"{name}/timeline.csv", "--cache", name
            timed("`predict --timeline`, empty cache", "predict", MODEL.value, VIDEO.value, *outputs)


if __name__ == "__main__":
    app.run(main)
