"""The pyramid on OTT beside the batched solvers: how far the distances differ, and the MAP of each.

python -m experiments.studies.solvers --source=SET --target=SET
"""

from collections.abc import Sequence

import numpy as np

from evjax.report.figures import new_figure
from evjax.studies import compare_variants
from experiments.common.command_line import changed, run
from experiments.common.results import format_mean_std, publish
from experiments.common.study_flags import load_rounds, study_parser


def main(words: Sequence[str]) -> None:
    args = study_parser(__doc__).parse(words)
    variants = {solver: changed(args.config, {"pyramid.solver": solver}) for solver in ("batched", "ott")}
    reference = load_rounds(args, variants["batched"])[0].distances
    figure, rows = new_figure(), []
    for name, config in variants.items():
        study, rounds = load_rounds(args, config)
        differences = abs(study.distances - reference) / np.maximum(reference, 1e-12)
        maps = compare_variants(study, rounds, {name: config}).maps
        rows.append([name, f"{100 * differences.max():.2f}%", format_mean_std(maps)])
    axes = figure.add_subplot(xlabel="Relative difference of OTT's distance, %", ylabel="Pairs", yscale="log")
    axes.hist(100 * differences.ravel(), 40)
    publish(args.out / "solvers", ["Solver", "Largest difference", "MAP"], rows, figure)


if __name__ == "__main__":
    run(main)
