"""The pyramid on OTT beside the batched solvers: how far the distances differ, and the MAP of each.

python -m experiments.solvers --source=SET --target=SET
"""

import numpy as np
from absl import app

from evjax.methods.rounds import compare_methods
from evjax.report.figures import new_figure
from experiments import data, options


def main(_: list[str]) -> None:
    variants = {solver: options.settings(pyramid__solver=solver) for solver in ("batched", "ott")}
    reference = data.load(variants["batched"])[0].distances
    figure, rows = new_figure(), []
    for name, settings in variants.items():
        study, rounds = data.load(settings)
        differences = abs(study.distances - reference) / np.maximum(reference, 1e-12)
        maps = compare_methods(study, rounds, {name: settings}).maps
        rows.append([name, f"{100 * differences.max():.2f}%", options.spread(maps)])
    axes = figure.add_subplot(xlabel="Relative difference of OTT's distance, %", ylabel="Pairs", yscale="log")
    axes.hist(100 * differences.ravel(), 40)
    options.publish("solvers", ["Solver", "Largest difference", "MAP"], rows, figure)


if __name__ == "__main__":
    app.run(main)
