"""Every method on each feature alone, and on all of them.

python -m experiments.methods_by_feature --source=SET --target=SET
"""

import numpy as np
from absl import app

from evjax.methods.rounds import compare_methods
from evjax.pipeline.jobs.compare import method_variants
from evjax.report.figures import grouped_bars, new_figure
from experiments import data, options


def main(_: list[str]) -> None:
    settings = options.settings()
    study, rounds = data.load(settings)
    choices: dict[str, list[str]] = {}
    for channel in study.channels:
        choices.setdefault(channel.partition("/")[0], []).append(channel)
    if len(choices) > 1:
        choices["all"] = list(study.channels)
    variants = method_variants(settings)
    maps = np.array([compare_methods(study.only(channels), rounds, variants).maps for channels in choices.values()])

    figure = new_figure()
    grouped_bars(figure.add_subplot(ylabel="MAP %"), list(choices), list(variants), maps.swapaxes(0, 1))
    rows = [[name, *map(options.spread, row)] for name, row in zip(choices, maps, strict=True)]
    options.publish("methods_by_feature", ["Feature", *variants], rows, figure)


if __name__ == "__main__":
    app.run(main)
