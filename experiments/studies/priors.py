"""A-MKL on one event's prelearned classifiers and on all events', with the coefficients that it learns for them.

python -m experiments.studies.priors --source=SET --target=SET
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
        priors: changed(args.config, {"method": "amkl", "amkl.priors": priors})
        for priors in ("own_event", "all_events")
    }
    study, rounds = load_rounds(args, variants["own_event"])
    comparison = compare_variants(study, rounds, variants)
    events = len(study.events)
    weights = [run_round(study, each, variants["all_events"])[1].details.prior_weights for each in rounds]
    summed = np.array(weights).mean(0).reshape(events, events, -1).sum(-1)

    figure = new_figure(6.5, 5)
    axes = figure.add_subplot(xlabel="Prelearned classifiers of", ylabel="Event")
    image = axes.imshow(summed, cmap="RdBu_r", vmin=-abs(summed).max(), vmax=abs(summed).max())
    axes.set_xticks(range(events), study.events, rotation=45, ha="right")
    axes.set_yticks(range(events), study.events)
    figure.colorbar(image, label="Coefficient, summed over channels")
    rows = [
        [name, format_mean_std(ap.mean(1)), *(f"{100 * each:.1f}" for each in ap.mean(0))]
        for name, ap in zip(variants, comparison.ap, strict=True)
    ]
    publish(args.out / "priors", ["Priors", "MAP", *comparison.events], rows, figure)


if __name__ == "__main__":
    run(main)
