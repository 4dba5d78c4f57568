"""Every method on each feature alone, and on all of them.

python -m experiments.studies.methods_by_feature --source=SET --target=SET
"""

from collections.abc import Sequence

import numpy as np

from evjax.report.figures import grouped_bars, new_figure
from evjax.studies import compare_variants
from experiments.common.command_line import method_variants, run
from experiments.common.results import format_mean_std, publish
from experiments.common.study_flags import load_rounds, study_parser


def main(words: Sequence[str]) -> None:
    args = study_parser(__doc__).parse(words)
    study, rounds = load_rounds(args, args.config)
    choices: dict[str, list[str]] = {}
    for channel in study.channels:
        choices.setdefault(channel.partition("/")[0], []).append(channel)
    if len(choices) > 1:
        choices["all"] = list(study.channels)
    variants = method_variants(args.config)
    maps = np.array([compare_variants(study.only(channels), rounds, variants).maps for channels in choices.values()])

    figure = new_figure()
    grouped_bars(figure.add_subplot(ylabel="MAP %"), list(choices), list(variants), maps.swapaxes(0, 1))
    rows = [[name, *map(format_mean_std, row)] for name, row in zip(choices, maps, strict=True)]
    publish(args.out / "methods_by_feature", ["Feature", *variants], rows, figure)


if __name__ == "__main__":
    run(main)
