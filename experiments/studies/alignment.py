"""Aligned against unaligned matching, by level and kernel: one SVM on one kernel, with gamma = 1 / mean(D^2).

python -m experiments.studies.alignment --source=SET --target=SET
"""

from collections.abc import Sequence

import numpy as np

from evjax import ops
from evjax.report.figures import grouped_bars, new_figure
from evjax.studies import Round, Study
from experiments.common.command_line import changed, run
from experiments.common.results import format_mean_std, publish
from experiments.common.study_flags import load_rounds, study_parser


def single_kernel_maps(study: Study, channel: str, split: Round, c: float) -> np.ndarray:
    """MAP for each family of kernels."""
    distances, known = study.only([channel]).distances, np.isin(np.arange(len(study.groups)), split.labelled)
    gamma = 1 / np.mean(distances[0][np.ix_(known, known)] ** 2, keepdims=True)
    scores = ops.fit_bank_svms(distances, gamma, study.labels * known, c).decision[:, :, split.test]
    shown = np.broadcast_to(study.labels[:, split.test] > 0, scores.shape)
    return np.nanmean(ops.average_precision(scores, shown), axis=1)


def main(words: Sequence[str]) -> None:
    args = study_parser(__doc__).parse(words)
    maps = {}
    for matching in ("unaligned", "aligned") if args.target else ("",):  # Archives come matched already.
        config = changed(args.config, {"pyramid.aligned": matching == "aligned"})
        study, rounds = load_rounds(args, config)
        for channel in study.channels:
            name = channel if channel.endswith("L0") else f"{channel} {matching}".strip()
            maps[name] = np.array([single_kernel_maps(study, channel, each, config.svm.c) for each in rounds]).T
    names, families = sorted(maps), [family.__name__ for family in ops.KERNEL_FAMILIES]

    figure = new_figure(9)
    grouped_bars(figure.add_subplot(ylabel="MAP %"), families, names, np.array([maps[name] for name in names]))
    rows = [[name, *map(format_mean_std, maps[name])] for name in names]
    publish(args.out / "alignment", ["Distance", *families], rows, figure)


if __name__ == "__main__":
    run(main)
