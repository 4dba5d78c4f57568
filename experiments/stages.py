"""Runs the `evjax` command, and writes the seconds that its main thread spent in each stage to a JSON file.

python -m experiments.stages FILE COMMAND...

Workers decode while the main thread encodes, so `extracting` is only the time that it waited for them.
"""

import atexit
import json
import sys
import threading
import time
from pathlib import Path
from types import FrameType

from evjax import cli

# The first that is anywhere in the stack names the stage.
STAGES = {
    "importing": ("importlib._bootstrap",),
    "compiling": ("jax/_src/compiler.py", "jax/_src/interpreters/mlir.py", "jax/_src/interpreters/partial_eval.py"),
    "extracting": ("pipeline/workers.py",),
    "networks": ("features/pretrained.py",),
    "vocabularies": ("fit_vocabularies",),
    "encoding": ("pipeline/encoding.py",),
    "distances": ("pipeline/distances.py",),
    "classifying": ("evjax/methods/",),
    "reporting": ("evjax/report/", "pipeline/previews.py"),
    "other": ("",),
}


def stage_of(frame: FrameType | None) -> str:
    stack = ""
    while frame:
        stack += f"{frame.f_code.co_filename} {frame.f_code.co_name} "
        frame = frame.f_back
    return next(stage for stage, marks in STAGES.items() if any(mark in stack for mark in marks))


def watch(thread: int, seconds: dict[str, float]) -> None:
    last = time.perf_counter()
    while True:
        time.sleep(0.02)
        now = time.perf_counter()
        seconds[stage_of(sys._current_frames().get(thread))] += now - last
        last = now


if __name__ == "__main__":
    out, seconds = Path(sys.argv.pop(1)), dict.fromkeys(STAGES, 0.0)
    threading.Thread(target=watch, args=(threading.get_ident(), seconds), daemon=True).start()
    atexit.register(lambda: out.write_text(json.dumps(seconds)))
    cli.run()
