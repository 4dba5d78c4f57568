"""How well timelines find events in long videos.

python -m experiments.studies.moments [--task=DIR] [--composed=DIR,DIR]

A task has target<k>.csv with spans, test<k>.csv with whole videos, and truth.csv. Its test videos are also cut off
before their first event, to count false alarms where there is none. `experiments.datasets.compose` writes a composed
folder. The test videos are the unlabelled ones.
"""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import evjax
from evjax.io.sets import read_set
from evjax.records import BACKGROUND, Clip, Model, MomentMetrics
from experiments.common.command_line import Parser, list_of, run
from experiments.common.results import format_mean_std
from experiments.datasets.lists import task_rounds, write_list

_MARGIN, _SHORTEST_CUT = 0.5, 1.0  # Seconds: before the event, and of a cut.


def false_alarms(model: Model, clips: Sequence[Clip], folder: Path) -> tuple[int, float]:
    """The moments that are found in clips with no event, and those clips' minutes."""
    predictions = list(evjax.predict_each(model, write_list(folder / "none.csv", clips), timeline=True))
    alarms = sum(moment.label != BACKGROUND for each in predictions for moment in each.timeline)
    return alarms, sum(each.duration for each in predictions) / 60


def row(name: str, results: Iterable[tuple[MomentMetrics | None, tuple[int, float]]]) -> str:
    metrics, alarms = zip(*results, strict=True)
    figures = (
        format_mean_std([getattr(each, kind) for each in metrics]) for kind in ("ap", "f1", "precision", "recall")
    )
    count, minutes = np.sum(alarms, 0)
    return f"| {name} | {' | '.join(figures)} | {count:.0f} in {minutes:.0f} min |"


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--task", type=Path, help="a task's folder")
    parser.add_argument("--composed", type=list_of(Path), default=[], help="folders of composed videos")
    args = parser.parse(words)
    print("| Labels | AP | F1 | Precision | Recall | False alarms with no event |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def measured(
            target: Path, spans: Sequence[Clip], empty: Sequence[Clip]
        ) -> tuple[MomentMetrics | None, tuple[int, float]]:
            whole = {clip.path: replace(clip, start=0, end=None) for clip in spans}
            model = evjax.train(target, None, write_list(folder / "pile.csv", list(whole.values())), config=args.config)
            return evjax.evaluate(model, write_list(folder / "truth.csv", spans)).moments, false_alarms(
                model, empty, folder
            )

        if args.task:
            truth, results = read_set(args.task / "truth.csv").clips, []
            for target, tests in task_rounds(args.task):
                tested = {clip.path for clip in read_set(tests).clips}
                spans = [clip for clip in truth if clip.path in tested]
                ends = {
                    clip.path: min(each.start for each in spans if each.path == clip.path) - _MARGIN for clip in spans
                }
                cuts = [
                    Clip(path.name, path, (BACKGROUND,), end=end) for path, end in ends.items() if end >= _SHORTEST_CUT
                ]
                results.append(measured(target, spans, cuts))
            print(row(f"{args.task.name}, spans", results), flush=True)
        for labels in ("spans", "whole") if args.composed else ():
            truths = [(each, read_set(each / "truth.csv").clips) for each in args.composed]
            results = [
                measured(each / f"{labels}.csv", clips, [c for c in clips if not c.is_span]) for each, clips in truths
            ]
            print(row(f"composed, {labels}", results), flush=True)


if __name__ == "__main__":
    run(main)
