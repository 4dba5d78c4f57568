"""What each part of `auto` is worth, on the tasks of `experiments.development`.

python -m experiments.ablation --videos=DIR [--config=best]
"""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from absl import app, flags

from evjax.config.settings import Settings
from evjax.methods.rounds import Round, Study, run_round
from evjax.methods.scoring import average_precisions
from evjax.report.figures import grouped_bars, new_figure
from experiments import development, options

VIDEOS = flags.DEFINE_string("videos", None, "The folder of hockey.csv, ut1.csv and ucf10.csv.", required=True)
ROUNDS = flags.DEFINE_integer("rounds", 12, "Random splits of each task.")


def round_map(study: Study, split: Round, settings: Settings) -> float:
    scores, _ = run_round(study, split, settings)
    return float(np.nanmean(average_precisions(scores, study.labels[:, split.test] > 0)))


def target_alone(study: Study, split: Round) -> tuple[Study, Round]:
    return study, split._replace(labelled=split.labelled[study.is_target[split.labelled]])


def shuffled_source(study: Study, split: Round) -> tuple[Study, Round]:
    labels, source = study.labels.copy(), ~study.is_target
    labels[:, source] = np.random.default_rng(split.labelled[-1]).permutation(labels[:, source], axis=1)
    return replace(study, labels=labels), split


def main(_: list[str]) -> None:
    settings = options.settings("default", method="auto")
    tasks = development.tasks(Path(VIDEOS.value), settings, ROUNDS.value)
    variants = {"auto": settings}
    for switch in (field.name for field in fields(settings.auto)):
        if switch != "names" or "siglip" in settings.features:
            variants[f"without {switch}"] = replace(settings, auto=replace(settings.auto, **{switch: False}))
    variants |= {method: replace(settings, method=method) for method in ("amkl", "svm_t")}
    maps = {
        name: [[round_map(*each, variant) for each in task] for task in tasks.values()]
        for name, variant in variants.items()
    }
    for change in (target_alone, shuffled_source):
        name = f"auto, {change.__name__.replace('_', ' ')}"
        maps[name] = [[round_map(*change(*each), settings) for each in task] for task in tasks.values()]

    figure = new_figure(12)
    grouped_bars(figure.add_subplot(ylabel="MAP %"), list(tasks), list(maps), np.array(list(maps.values())))
    rows = [
        [name, *(f"{100 * each:.1f}" for each in (*np.mean(values, 1), np.mean(values)))]
        for name, values in maps.items()
    ]
    options.publish("ablation", ["", *tasks, "Mean"], rows, figure)


if __name__ == "__main__":
    app.run(main)
