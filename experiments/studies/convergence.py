"""A-MKL's objective at each step of the published heuristic and of the exact solver, and the MAP that each reaches.

python -m experiments.studies.convergence --source=SET --target=SET
"""

from collections.abc import Sequence

import numpy as np

from evjax.report.figures import new_figure
from evjax.studies import compare_variants, run_round
from experiments.common.command_line import changed, run
from experiments.common.results import format_mean_std, publish
from experiments.common.study_flags import load_rounds, study_parser


def main(words: Sequence[str]) -> None:
    args = study_parser(__doc__).parse(words)
    variants = {
        solver: changed(args.config, {"method": "amkl", "amkl.solver": solver}) for solver in ("published", "exact")
    }
    study, rounds = load_rounds(args, variants["published"])
    comparison = compare_variants(study, rounds, variants)
    figure, rows = new_figure(), []
    axes = figure.add_subplot(xlabel="Step, in the first round", ylabel="Objective G of each event", yscale="log")
    for index, (name, config) in enumerate(variants.items()):
        objective = run_round(study, rounds[0], config)[1].details.objective
        assert objective is not None
        steps = (objective != objective[:, -1:]).sum(1)
        axes.plot(objective[:, : steps.max() + 2].T, color=f"C{index}", marker=".")[0].set_label(name)
        first, last = np.mean(objective[:, [0, -1]], axis=0)
        rows.append(
            [name, f"{steps.mean():.1f}", f"{first:.2e}", f"{last:.2e}", format_mean_std(comparison.maps[index])]
        )
    axes.legend(frameon=False)
    publish(args.out / "convergence", ["Solver", "Steps", "First G", "Last G", "MAP"], rows, figure)


if __name__ == "__main__":
    run(main)
