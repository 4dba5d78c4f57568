"""What each part of `auto` is worth, on the tasks of `experiments.datasets.development`.

python -m experiments.studies.ablation --videos=DIR [--config=best]
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

import evjax
from evjax.report.figures import grouped_bars, new_figure
from evjax.studies import Round, Study, average_precisions, run_round
from experiments.common.command_line import Parser, changed, method_variants, run
from experiments.common.results import publish
from experiments.datasets import development


def round_map(study: Study, split: Round, config: ConfigDict) -> float:
    """The MAP of one round, over the events that its test videos show."""
    scores, _ = run_round(study, split, config)
    return float(np.nanmean(average_precisions(scores, study.labels[:, split.test] > 0)))


def target_alone(study: Study, split: Round) -> tuple[Study, Round]:
    """The round without its source videos."""
    return study, split._replace(labelled=split.labelled[study.is_target[split.labelled]])


def shuffled_source(study: Study, split: Round) -> tuple[Study, Round]:
    """The round with the source's labels dealt out at random."""
    labels, source = study.labels.copy(), ~study.is_target
    labels[:, source] = np.random.default_rng(split.labelled[-1]).permutation(labels[:, source], axis=1)
    return replace(study, labels=labels), split


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default", publishes=True)
    parser.add_argument("--videos", type=Path, required=True, help="the folder of hockey.csv, ut1.csv and ucf10.csv")
    parser.add_argument("--rounds", type=int, default=12, help="random splits of each task")
    args = parser.parse(words)
    config = changed(args.config, {"method": "auto"})
    tasks = development.tasks(args.videos, config, args.rounds)
    has_names = any(study.name_scores is not None for task in tasks.values() for study, _ in task)
    variants = {"auto": config}
    for switch in (field.name for field in fields(evjax.config.Settings.auto)):
        if config.auto[switch] is True and (switch != "names" or has_names):
            variants[f"without {switch}"] = changed(config, {f"auto.{switch}": False})
    variants |= method_variants(config, ("amkl", "svm_t"))
    maps = {
        name: [[round_map(*each, variant) for each in task] for task in tasks.values()]
        for name, variant in variants.items()
    }
    for change in (target_alone, shuffled_source):
        name = f"auto, {change.__name__.replace('_', ' ')}"
        maps[name] = [[round_map(*change(*each), config) for each in task] for task in tasks.values()]

    figure = new_figure(12)
    grouped_bars(figure.add_subplot(ylabel="MAP %"), list(tasks), list(maps), np.array(list(maps.values())))
    rows = [
        [name, *(f"{100 * each:.1f}" for each in (*np.mean(values, 1), np.mean(values)))]
        for name, values in maps.items()
    ]
    publish(args.out / "ablation", ["", *tasks, "Mean"], rows, figure)


if __name__ == "__main__":
    run(main)
