"""A-MKL's objective at each step of the published heuristic and of the exact solver, and the MAP that each reaches.

python -m experiments.convergence --source=SET --target=SET
"""

import numpy as np
from absl import app

from evjax.methods.rounds import compare_methods, run_round
from evjax.report.figures import new_figure
from experiments import data, options


def main(_: list[str]) -> None:
    variants = {solver: options.settings(method="amkl", amkl__solver=solver) for solver in ("published", "exact")}
    study, rounds = data.load(variants["published"])
    comparison = compare_methods(study, rounds, variants)
    figure, rows = new_figure(), []
    axes = figure.add_subplot(xlabel="Step, in the first round", ylabel="Objective G of each event", yscale="log")
    for index, (name, settings) in enumerate(variants.items()):
        objective = run_round(study, rounds[0], settings)[1].details["objective"]
        steps = (objective != objective[:, -1:]).sum(1)
        axes.plot(objective[:, : steps.max() + 2].T, color=f"C{index}", marker=".")[0].set_label(name)
        first, last = np.mean(objective[:, [0, -1]], axis=0)
        rows.append(
            [name, f"{steps.mean():.1f}", f"{first:.2e}", f"{last:.2e}", options.spread(comparison.maps[index])]
        )
    axes.legend(frameon=False)
    options.publish("convergence", ["Solver", "Steps", "First G", "Last G", "MAP"], rows, figure)


if __name__ == "__main__":
    app.run(main)
