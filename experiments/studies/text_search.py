"""How well a search by text finds each event of a labelled set, given only the event's name.

python -m experiments.studies.text_search --sets=DIR/jhmdb.csv,DIR/ucf10.csv

Each name is one query over the whole set. A video takes the score of its best moment.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

import evjax
from evjax.io.sets import read_set
from evjax.studies import average_precisions
from experiments.common.command_line import Parser, list_of, run

_EVERY_MOMENT = 10**9


def precision_of_each_name(videos: Path, config: ConfigDict) -> dict[str, float]:
    """The average precision of a search for each of the set's labels."""
    clips = read_set(videos).clips
    names = sorted({label for clip in clips for label in clip.labels})
    shown = np.array([[name in clip.labels for clip in clips] for name in names])
    scores = []
    for name in names:
        matches = evjax.search_text(name, videos, count=_EVERY_MOMENT, config=config).matches
        best = {match.clip.path: match.score for match in reversed(matches)}
        scores.append([best.get(clip.path, matches[-1].score - 1) for clip in clips])
    return dict(zip(names, average_precisions(np.array(scores).T, shown).tolist(), strict=True))


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "best")
    parser.add_argument("--sets", type=list_of(Path), required=True, help="labelled sets of whole videos")
    args = parser.parse(words)
    print("| Set | Mean AP % | AP % of each name |\n|---|--:|---|")
    for videos in args.sets:
        precisions = precision_of_each_name(videos, args.config)
        each = ", ".join(f"{name} {100 * precision:.0f}" for name, precision in precisions.items())
        print(f"| {videos.stem} | {100 * np.mean(list(precisions.values())):.1f} | {each} |")


if __name__ == "__main__":
    run(main)
