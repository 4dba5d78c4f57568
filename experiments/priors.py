"""A-MKL on one event's prelearned classifiers and on all events', with the coefficients that it learns for them.

python -m experiments.priors --source=SET --target=SET
"""

import numpy as np
from absl import app

from evjax.methods.rounds import compare_methods, run_round
from evjax.report.figures import new_figure
from experiments import data, options


def main(_: list[str]) -> None:
    variants = {priors: options.settings(method="amkl", amkl__priors=priors) for priors in ("own_event", "all_events")}
    study, rounds = data.load(variants["own_event"])
    comparison = compare_methods(study, rounds, variants)
    events = len(study.events)
    weights = [run_round(study, each, variants["all_events"])[1].details["prior_weights"] for each in rounds]
    summed = np.mean(weights, axis=0).reshape(events, events, -1).sum(-1)

    figure = new_figure(6.5, 5)
    axes = figure.add_subplot(xlabel="Prelearned classifiers of", ylabel="Event")
    image = axes.imshow(summed, cmap="RdBu_r", vmin=-abs(summed).max(), vmax=abs(summed).max())
    axes.set_xticks(range(events), study.events, rotation=45, ha="right")
    axes.set_yticks(range(events), study.events)
    figure.colorbar(image, label="Coefficient, summed over channels")
    rows = [
        [name, options.spread(ap.mean(1)), *(f"{100 * each:.1f}" for each in ap.mean(0))]
        for name, ap in zip(variants, comparison.ap, strict=True)
    ]
    options.publish("priors", ["Priors", "MAP", *comparison.events], rows, figure)


if __name__ == "__main__":
    app.run(main)
