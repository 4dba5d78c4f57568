"""MAP over fixed rounds, through the public API. A task is a folder with source.csv, target<k>.csv and test<k>.csv.

python -m experiments.studies.tasks --tasks=DIR/fights,DIR/workouts [--methods=amkl,svm_t] [--config.svm.c=10]
"""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import evjax
from evjax.io.sets import read_set
from experiments.common.command_line import Parser, list_of, run
from experiments.common.results import format_mean_std
from experiments.datasets.lists import events_of, task_rounds, with_event_names, with_shuffled_labels, write_list


def source_list(task: Path, kind: str, folder: Path) -> Path | None:
    """The source set of this kind, written to `folder` if it is not the task's own."""
    if kind in ("own", "none"):
        return task / "source.csv" if kind == "own" else None
    source = read_set(task / "source.csv").clips
    clips = (
        with_shuffled_labels(source)
        if kind == "shuffled"
        else with_event_names(read_set(kind).clips, events_of(source))
    )
    return write_list(folder / "source.csv", clips)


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
    args = parser.parse(words)
    config = args.config
    print("| Task | Source | Method | MAP % | Each round |\n|---|---|---|--:|---|")
    for task, kind, method in itertools.product(args.tasks, args.sources, args.methods or [config.method]):
        config.method, maps = method, []
        with tempfile.TemporaryDirectory() as folder:
            source = source_list(task, kind, Path(folder))
            for target, tests in task_rounds(task):
                maps.append(evjax.evaluate(evjax.train(target, source, tests, config=config), tests).map)
        rounds = ", ".join(f"{100 * each:.1f}" for each in maps)
        print(f"| {task.name} | {Path(kind).stem} | {method} | {format_mean_std(maps)} | {rounds} |")


if __name__ == "__main__":
    run(main)
