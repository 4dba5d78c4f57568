"""MAP over fixed rounds, through the public API. A task is a folder with source.csv, target<k>.csv and test<k>.csv.

python -m experiments.tasks --tasks=DIR/fights,DIR/workouts [--methods=amkl,svm_t] [--config=NAME] [--set=svm.c=10]
"""

from pathlib import Path

import numpy as np
from absl import app, flags

import evjax
from experiments import options

TASKS = flags.DEFINE_list("tasks", None, "The tasks' folders.", required=True)
METHODS = flags.DEFINE_list("methods", None, "The methods to run; by default the config's.")


def main(_: list[str]) -> None:
    config = options.config()
    print("| Task | Method | MAP % | Each round |\n|---|---|--:|---|")
    for task in map(Path, TASKS.value):
        for method in METHODS.value or [config.method]:
            config.method, maps = method, []
            for target in sorted(task.glob("target*.csv")):
                tests = target.with_name(target.name.replace("target", "test"))
                model = evjax.train(target, task / "source.csv", tests, config=config)
                maps.append(100 * evjax.evaluate(model, tests).map)
            rounds = ", ".join(f"{each:.1f}" for each in maps)
            print(f"| {task.name} | {method} | {np.mean(maps):.1f} ± {np.std(maps):.1f} | {rounds} |")


if __name__ == "__main__":
    app.run(main)
