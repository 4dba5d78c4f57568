"""Times `evjax label` on piles, through the requests that its page makes, and then the exports of `predict`.

python -m experiments.benchmarks.labelling --piles=SET,SET [--config=NAME] [--answers=30]

The answers are arbitrary, since only the time is measured. Each pile begins with an empty cache.
"""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.commands import time_command
from experiments.common.command_line import Arguments, Parser, list_of, run


def label_times(pile: str, args: Arguments, folder: Path) -> list[str]:
    """The moments, and the seconds to the first card, to the last, for one answer to be learned, and for the model."""
    files = "--labels", folder / "labels.csv", "--out", folder / "model", "--cache", folder / "cache"
    command = [sys.executable, "-m", "evjax", "label", pile, *map(str, files), *args.config_flags]
    began, direct = time.perf_counter(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        address = process.stdout.readline().split()[-1]

        def request(action: str, **body: object) -> dict[str, Any]:
            data = None if action == "state" else json.dumps(body).encode()
            sent = urllib.request.Request(
                address.replace("/?", f"/{action}?"), data, {"Content-Type": "application/json"}
            )
            with direct.open(sent) as response:
                return dict(json.load(response))

        def seconds_until(condition: Callable[[dict[str, Any]], object], since: float) -> float:
            while not condition(request("state")):
                time.sleep(0.05)
            return time.perf_counter() - since

        request("add_event", name="event")
        first = seconds_until(lambda state: state["questions"], began)
        last = seconds_until(lambda state: not (state["is_reading"] or state["is_learning"]), began)
        relearning = []
        for number in range(args.answers):
            card, asked = request("state")["questions"][0], time.perf_counter()
            request("answer", card=card, label="event" if number < 4 else "background")
            relearning.append(seconds_until(lambda state: not state["is_learning"], asked))
        moments, finished = request("finish")["moments"], time.perf_counter()
        process.communicate()
    return [
        f"{moments:,}",
        *(f"{each:.1f}" for each in (first, last, np.median(relearning), time.perf_counter() - finished)),
    ]


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--piles", type=list_of(str), required=True, help="sets of videos")
    parser.add_argument("--answers", type=int, default=30, help="default: %(default)s")
    args = parser.parse(words)
    print("| Moments | First card | All read | One answer | Model | Exports | Clips |\n|--:|--:|--:|--:|--:|--:|--:|")
    for pile in args.piles:
        with tempfile.TemporaryDirectory() as name:
            cells = label_times(pile, args, folder := Path(name))
            exports = (
                word for kind in ("clips", "subtitles", "sort", "cache") for word in (f"--{kind}", folder / kind)
            )
            took = time_command("predict", folder / "model", pile, *exports)
            print(f"| {' | '.join(cells)} | {took.seconds:.1f} | {len(list(folder.glob('clips/*/*')))} |", flush=True)


if __name__ == "__main__":
    run(main)
