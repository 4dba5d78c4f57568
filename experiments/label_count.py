"""MAP against the number of labelled target videos for each event.

python -m experiments.label_count --source=SET --target=SET [--counts=1,3,5]
"""

import numpy as np
from absl import app, flags

from evjax.methods.rounds import compare_methods
from evjax.pipeline.jobs.compare import method_variants, study_rounds
from evjax.report.figures import new_figure
from experiments import data, options

COUNTS = flags.DEFINE_list("counts", "1,2,3,5", "Labelled target videos for each event.")


def main(_: list[str]) -> None:
    settings, counts = options.settings(), list(map(int, COUNTS.value))
    study, variants = data.load(settings)[0], method_variants(settings)
    splits = (study_rounds(study, count, data.ROUNDS.value, settings.seed) for count in counts)
    maps = np.array([compare_methods(study, rounds, variants).maps for rounds in splits])

    figure = new_figure()
    axes = figure.add_subplot(xlabel="Labelled target videos for each event", ylabel="MAP %", xticks=counts)
    axes.plot(counts, 100 * maps.mean(-1), marker="o", label=list(variants))
    axes.legend(frameon=False)
    rows = [[count, *map(options.spread, row)] for count, row in zip(counts, maps, strict=True)]
    options.publish("label_count", ["Labels", *variants], rows, figure)


if __name__ == "__main__":
    app.run(main)
