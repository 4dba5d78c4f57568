"""MAP against the number of labelled target videos for each event.

python -m experiments.studies.label_count --source=SET --target=SET [--counts=1,3,5]
"""

from collections.abc import Sequence

import numpy as np

from evjax.report.figures import new_figure
from evjax.studies import compare_variants, draw_rounds
from experiments.common.command_line import list_of, method_variants, run
from experiments.common.results import format_mean_std, publish
from experiments.common.study_flags import load_rounds, study_parser


def main(words: Sequence[str]) -> None:
    parser = study_parser(__doc__)
    parser.add_argument("--counts", type=list_of(int), default="1,2,3,5", help="labelled target videos an event")
    args = parser.parse(words)
    config, counts = args.config, args.counts
    study, variants = load_rounds(args, config)[0], method_variants(config)
    splits = (draw_rounds(study, count, args.rounds, config.seed) for count in counts)
    maps = np.array([compare_variants(study, rounds, variants).maps for rounds in splits])

    figure = new_figure()
    axes = figure.add_subplot(xlabel="Labelled target videos for each event", ylabel="MAP %", xticks=counts)
    axes.plot(counts, 100 * maps.mean(-1), marker="o", label=list(variants))
    axes.legend(frameon=False)
    rows = [[count, *map(format_mean_std, row)] for count, row in zip(counts, maps, strict=True)]
    publish(args.out / "label_count", ["Labels", *variants], rows, figure)


if __name__ == "__main__":
    run(main)
