"""Every method's accuracy on the twelve pairs of Office-Caltech, beside Table 2 of Hoffman et al. 2014.

python -m experiments.studies.office_caltech --folder=DIR

The folder has office_caltech_surf.npz, office_caltech_splits.npz and office_caltech_published.csv.
"""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evjax.report.figures import grouped_bars, new_figure
from evjax.studies import compare_variants
from experiments.common.command_line import Parser, list_of, method_variants, run
from experiments.common.results import publish
from experiments.datasets import archives

_PUBLISHED = ("svm_s", "svm_t", "gfk", "mmdt")


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "amkl", publishes=True)
    parser.add_argument("--folder", type=Path, required=True, help="the features, splits and published table")
    parser.add_argument("--methods", type=list_of(str), help="the methods to run; by default all")
    args = parser.parse(words)
    folder, variants = args.folder, method_variants(args.config, args.methods)
    table = csv.DictReader((folder / "office_caltech_published.csv").read_text().splitlines())
    accuracies = {}
    for row in (row for row in table if row["source"] != "mean"):
        comparison = compare_variants(*archives.office_caltech(folder, row["source"], row["target"]), variants)
        published = (float(row[name]) for name in _PUBLISHED)
        accuracies[f"{row['source']} to {row['target']}"] = np.array([*100 * comparison.accuracy.mean(1), *published])
    accuracies["mean"] = np.mean(list(accuracies.values()), axis=0)

    names, figure = [*variants, *(f"published {name}" for name in _PUBLISHED)], new_figure(10)
    axes = figure.add_subplot(ylabel="Mean accuracy %")
    grouped_bars(axes, [name.replace(" ", "\n") for name in names], [""], accuracies["mean"][None, :, None] / 100)
    rows = [[pair, *(f"{each:.1f}" for each in row)] for pair, row in accuracies.items()]
    publish(args.out / "office_caltech", ["Pair", *names], rows, figure)


if __name__ == "__main__":
    run(main)
