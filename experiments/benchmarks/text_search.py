"""Times searches by text: the first over a pile, which embeds it, and later ones from the command and from Python.

python -m experiments.benchmarks.text_search --piles=SET,SET

The piles share one cache, which begins empty.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import evjax
from experiments.benchmarks.commands import time_command
from experiments.common.command_line import Parser, list_of, run


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "best")
    parser.add_argument("--piles", type=list_of(str), required=True, help="sets of videos")
    args = parser.parse(words)
    print("| Pile | First query | Second query | From Python |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name, "cache")
        for number, pile in enumerate(args.piles):
            options = pile, "--out", Path(name, "results"), "--cache", cache, *args.config_flags
            # No two texts are the same, since the cache would know a repeated one.
            first, second, warm_up, timed = (f"{action} {number}" for action in ("jump", "swim", "walk", "climb"))
            seconds = [time_command("search", "--text", text, *options).seconds for text in (first, second)]
            evjax.search_text(warm_up, pile, config=args.config, cache=cache)
            began = time.perf_counter()
            evjax.search_text(timed, pile, config=args.config, cache=cache)
            print(f"| {pile} | {seconds[0]:.1f} | {seconds[1]:.1f} | {time.perf_counter() - began:.2f} |", flush=True)


if __name__ == "__main__":
    run(main)
