"""Runs the `evjax` command, and writes the seconds that its main thread spent in each stage to a JSON file.

python -m experiments.benchmarks.stage_timer FILE COMMAND...

Workers decode while the main thread encodes, so `extracting` is only the time that it waited for them. `compiling` is
the time in which any thread traces, lowers or compiles, whatever the others are doing.
"""

import atexit
import json
import re
import runpy
import sys
import threading
import time
from pathlib import Path
from types import FrameType

# Patterns for the lines `file:function` of a stack. The first that matches any line names the stage.
STAGES = {
    "importing": r"importlib\._bootstrap",
    "compiling": r"jax/_src/(compiler|interpreters/mlir|interpreters/partial_eval)\.py",
    "extracting": r"evjax/pipeline/execution/workers\.py",
    "networks": r"evjax/features/networks/network\.py",
    "vocabularies": r"evjax/features/\w+\.py:fit\n",
    "encoding": r"evjax/pipeline/stages/encodings\.py",
    "distances": r"evjax/pipeline/stages/distances\.py",
    "classifying": r"evjax/methods/",
    "reporting": r"evjax/(report/|pipeline/outputs/previews\.py)",
    "other": r"",
}


def stage_of(frame: FrameType | None) -> str:
    """The stage that a thread is in, from its innermost frame."""
    stack = ""
    while frame:
        stack += f"{frame.f_code.co_filename}:{frame.f_code.co_name}\n"
        frame = frame.f_back
    return next(stage for stage, pattern in STAGES.items() if re.search(pattern, stack))


def sample_stages(thread: int, seconds: dict[str, float]) -> None:
    """Samples a thread fifty times a second for ever, and adds the time to its stage."""
    last = time.perf_counter()
    while True:
        time.sleep(0.02)
        now = time.perf_counter()
        stages = {each: stage_of(frame) for each, frame in sys._current_frames().items()}
        seconds["compiling" if "compiling" in stages.values() else stages.get(thread, "other")] += now - last
        last = now


if __name__ == "__main__":
    out, seconds = Path(sys.argv.pop(1)), dict.fromkeys(STAGES, 0.0)
    threading.Thread(target=sample_stages, args=(threading.get_ident(), seconds), daemon=True).start()
    atexit.register(lambda: out.write_text(json.dumps(seconds)))
    runpy.run_module("evjax", run_name="__main__")  # The same start and exit as the command has.
