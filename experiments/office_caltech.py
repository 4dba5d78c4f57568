"""Every method's accuracy on the twelve pairs of Office-Caltech, beside Table 2 of Hoffman et al. 2014.

python -m experiments.office_caltech --folder=DIR

The folder has office_caltech_surf.npz, office_caltech_splits.npz and office_caltech_published.csv.
"""

import csv
from pathlib import Path

import numpy as np
from absl import app, flags

from evjax.methods.rounds import compare_methods
from evjax.pipeline.jobs.compare import method_variants
from evjax.report.figures import grouped_bars, new_figure
from experiments import archives, options

FOLDER = flags.DEFINE_string("folder", None, "The features, splits and published table.", required=True)
METHODS = flags.DEFINE_list("methods", None, "The methods to run; by default all.")
_PUBLISHED = ("svm_s", "svm_t", "gfk", "mmdt")


def main(_: list[str]) -> None:
    folder, variants = Path(FOLDER.value), method_variants(options.settings(), METHODS.value)
    table = csv.DictReader((folder / "office_caltech_published.csv").read_text().splitlines())
    accuracies = {}
    for row in (row for row in table if row["source"] != "mean"):
        comparison = compare_methods(*archives.office_caltech(folder, row["source"], row["target"]), variants)
        published = (float(row[name]) for name in _PUBLISHED)
        accuracies[f"{row['source']} to {row['target']}"] = np.array([*100 * comparison.accuracy.mean(1), *published])
    accuracies["mean"] = np.mean(list(accuracies.values()), axis=0)

    names, figure = [*variants, *(f"published {name}" for name in _PUBLISHED)], new_figure(10)
    axes = figure.add_subplot(ylabel="Mean accuracy %")
    grouped_bars(axes, [name.replace(" ", "\n") for name in names], [""], accuracies["mean"][None, :, None] / 100)
    rows = [[pair, *(f"{each:.1f}" for each in row)] for pair, row in accuracies.items()]
    options.publish("office_caltech", ["Pair", *names], rows, figure)


if __name__ == "__main__":
    app.run(main)
