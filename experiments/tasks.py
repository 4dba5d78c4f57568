"""MAP over fixed rounds, through the public API. A task is a folder with source.csv, target<k>.csv and test<k>.csv.

python -m experiments.tasks --tasks=DIR/fights,DIR/workouts [--methods=amkl,svm_t] [--config=NAME] [--set=svm.c=10]
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

import evjax
from evjax.io.sets import read_set
from evjax.pipeline.stages.opening import events_of
from experiments import lists, options

TASKS = flags.DEFINE_list("tasks", None, "The tasks' folders.", required=True)
METHODS = flags.DEFINE_list("methods", None, "The methods to run; by default the config's.")
SOURCES = flags.DEFINE_list(
    "sources", "own", "Each is own, none, shuffled, or a set of unrelated footage that gets the task's event names."
)


def source_list(task: Path, kind: str, folder: Path) -> Path | None:
    if kind in ("own", "none"):
        return task / "source.csv" if kind == "own" else None
    own = read_set(task / "source.csv").clips
    clips = lists.shuffled(own) if kind == "shuffled" else lists.renamed(read_set(kind).clips, events_of(own))
    return lists.write(folder / "source.csv", clips)


def main(_: list[str]) -> None:
    config = options.config()
    print("| Task | Source | Method | MAP % | Each round |\n|---|---|---|--:|---|")
    for task, kind, method in itertools.product(
        map(Path, TASKS.value), SOURCES.value, METHODS.value or [config.method]
    ):
        config.method, maps = method, []
        with tempfile.TemporaryDirectory() as folder:
            source = source_list(task, kind, Path(folder))
            for target in sorted(task.glob("target*.csv")):
                tests = target.with_name(target.name.replace("target", "test"))
                maps.append(evjax.evaluate(evjax.train(target, source, tests, config=config), tests).map)
        rounds = ", ".join(f"{100 * each:.1f}" for each in maps)
        print(f"| {task.name} | {Path(kind).stem} | {method} | {options.spread(np.array(maps))} | {rounds} |")


if __name__ == "__main__":
    app.run(main)
