"""Accuracy and honesty over fixed rounds. A task is a folder with target<k>.csv, test<k>.csv and perhaps source.csv.

python -m experiments.studies.tasks --tasks=DIR/fights,DIR/workouts [--methods=amkl,svm_t] [--config.svm.c=10]
"""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import evjax
from evjax.io.sets import read_set, table_bytes
from evjax.records import Model
from experiments.common.command_line import Parser, list_of, run
from experiments.common.results import format_mean_std
from experiments.datasets.lists import events_of, task_rounds, with_event_names, with_shuffled_labels, write_list

_SURE, _ROUNDING = 0.9, 0.005
_COLUMNS = "MAP | F1 | Calibration error | At 0.9 | Right among those | Other kinds at 0.9 | Expected MAP | In range"


def source_list(task: Path, kind: str, folder: Path) -> Path | None:
    """The source set of this kind, written to `folder` if it is not the task's own."""
    if kind in ("own", "none"):
        return task / "source.csv" if kind == "own" and (task / "source.csv").exists() else None
    source = read_set(task / "source.csv").clips
    clips = (
        with_shuffled_labels(source)
        if kind == "shuffled"
        else with_event_names(read_set(kind).clips, events_of(source))
    )
    return write_list(folder / "source.csv", clips)


def names_list(target: Path, folder: Path, shift: int = 0) -> Path:
    """Descriptions that only repeat the names of a round's events. With a `shift`, each event gets another's name."""
    events = events_of(read_set(target).clips)
    rows = list(zip(events, np.roll(events, shift).tolist(), strict=True))
    (path := folder / "words.csv").write_bytes(table_bytes(["label", "description"], rows))
    return path


def measures(model: Model, tests: Path) -> dict[str, float]:
    """One round's figures, as shares. F1 is of the `label` column, and calibration of the top event's score."""
    evaluation = evjax.evaluate(model, tests)
    predictions = evaluation.predictions
    shown = np.array([[event in clip.labels for event in model.events] for clip in predictions.clips])
    named = np.array(predictions.labels)[:, None] == np.array(model.events)
    top, is_right = predictions.scores.max(1), shown[np.arange(len(shown)), predictions.scores.argmax(1)]
    quality = np.full((len(model.events), 3), np.nan) if model.details.quality is None else model.details.quality
    ap = np.array([evaluation.ap.get(event, np.nan) for event in model.events])
    return {
        "clips": len(top),
        "map": evaluation.map,
        "f1": np.mean(2 * (shown & named).sum(0) / (shown.sum(0) + named.sum(0)).clip(1)),
        "calibration": abs(np.bincount((10 * top).clip(0, 9).astype(int), top - is_right)).sum() / len(top),
        "sure": np.mean(top >= _SURE),
        "sure and right": np.mean((top >= _SURE) & is_right),
        "sure of no event": np.sum((top >= _SURE) & ~shown.any(1)) / max(np.sum(~shown.any(1)), 1),
        "expected": quality[:, 0].mean(),
        "in range": np.mean((quality[:, 1] - _ROUNDING <= ap) & (ap <= quality[:, 2] + _ROUNDING)),
    }


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--tasks", type=list_of(Path), required=True, help="the tasks' folders")
    parser.add_argument("--methods", type=list_of(str), help="the methods to run; by default the config's")
    parser.add_argument(
        "--sources",
        type=list_of(str),
        default="own",
        help="each is own, none, shuffled, or a set of unrelated footage that gets the task's event names",
    )
    without = parser.add_mutually_exclusive_group()
    without.add_argument("--no-pile", action="store_true", help="train without the test clips as unlabelled ones")
    without.add_argument("--no-labels", action="store_true", help="train on the events' names in place of the target")
    parser.add_argument("--wrong-names", action="store_true", help="describe each event with the name of another")
    args = parser.parse(words)
    config = args.config
    print(f"| Task | Source | Method | {_COLUMNS} | Pile |\n|---|---|---|{'--:|' * 8}---|")
    for task, kind, method in itertools.product(args.tasks, args.sources, args.methods or [config.method]):
        config.method, rounds, piles = method, [], []
        with tempfile.TemporaryDirectory() as folder:
            source = source_list(task, kind, Path(folder))
            for target, tests in task_rounds(task):
                words_file = names_list(target, Path(folder), args.wrong_names)
                model = evjax.train(
                    None if args.no_labels else target,
                    source,
                    None if args.no_pile else tests,
                    descriptions=words_file if args.no_labels or args.wrong_names else None,
                    config=config,
                )
                rounds.append(measures(model, tests))
                piles.append(
                    "" if model.details.pile is None else ("open", "?", "closed")[int(model.details.pile.state) + 1]
                )
        clips = [each.pop("clips") for each in rounds]
        means = {  # The shares at 0.9 are pooled over the rounds.
            name: 100 * np.average([each[name] for each in rounds], weights=clips if "sure" in name else None)
            for name in rounds[0]
        }
        means["sure and right"] *= 100 / (means["sure"] or np.nan)
        undefined = ["sure and right"] * (not means["sure"]) + ["expected", "in range"] * args.no_labels
        cells = [
            format_mean_std([each["map"] for each in rounds]),
            *("-" if name in undefined else f"{means[name]:.1f}" for name in list(means)[1:]),
        ]
        print(f"| {task.name} | {Path(kind).stem} | {method} | {' | '.join(cells)} | {' '.join(piles)} |", flush=True)


if __name__ == "__main__":
    run(main)
