"""How well `audit` finds wrong labels, and how labels chosen by `suggest` compare with random ones.

python -m experiments.studies.audit_and_suggest --task=DIR --truth=CSV

For each seed, half of the test groups are a pile to label from, and the other half is the test.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

import evjax
from evjax.io.sets import read_set
from evjax.records import Clip, Model
from experiments.common.command_line import Parser, run
from experiments.common.results import format_mean_std
from experiments.datasets.lists import task_rounds, write_list


def print_audit(task: Path, truth: Path, config: ConfigDict) -> None:
    """Prints how many of the labels that `audit` lists first are wrong, and how many of those it mends."""
    true_labels = {clip.path: clip.labels for clip in read_set(truth).clips}
    wrong = {
        clip.name: true_labels[clip.path]
        for clip in read_set(task / "source.csv").clips
        if clip.labels != true_labels[clip.path]
    }
    first = evjax.audit(evjax.train(task / "target0.csv", task / "source.csv", config=config))[: len(wrong)]
    found = [each.likely_label in wrong[each.path] for each in first if each.path in wrong]
    print(f"audit: {len(found) / len(wrong):.1%} of the first {len(wrong)} are wrong")
    print(f"It names the true label of {np.mean(found):.1%} of those.")


def maps_with_more_labels(task: Path, config: ConfigDict, count: int, seed: int, folder: Path) -> list[float]:
    """The MAP with no more labels, with random ones, and with suggested ones."""
    rng, rounds = np.random.default_rng(seed), task_rounds(task)
    target, rest = (read_set(table).clips for table in rounds[seed % len(rounds)])
    groups = rng.permutation(sorted({clip.group or clip.name for clip in rest}))[::2]
    pile, tests = ([clip for clip in rest if ((clip.group or clip.name) in groups) == side] for side in (True, False))

    def listed(name: str, clips: Sequence[Clip]) -> Path:
        return write_list(folder / f"{name}.csv", clips)

    def trained(added: Sequence[Clip]) -> Model:
        return evjax.train(
            listed("target", [*target, *added]), task / "source.csv", listed("pile", pile), config=config
        )

    first = trained([])
    chosen = {each.clip.path for each in evjax.suggest(first, folder / "pile.csv", count=count)}
    choices = (
        [pile[row] for row in rng.permutation(len(pile))[:count]],
        [clip for clip in pile if clip.path in chosen],
    )
    return [evjax.evaluate(model, listed("tests", tests)).map for model in (first, *map(trained, choices))]


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--task", type=Path, required=True, help="a folder of lists, as for experiments.studies.tasks")
    parser.add_argument("--truth", type=Path, help="a list with the source's true labels")
    parser.add_argument("--count", type=int, default=10, help="labels to add")
    parser.add_argument("--seeds", type=int, default=10, help="splits of the test videos")
    args = parser.parse(words)
    if args.truth:
        print_audit(args.task, args.truth, args.config)
    with tempfile.TemporaryDirectory() as folder:
        maps = [
            maps_with_more_labels(args.task, args.config, args.count, seed, Path(folder)) for seed in range(args.seeds)
        ]
    before, random, suggested = np.transpose(maps)
    print(
        f"MAP {format_mean_std(before)}; with {args.count} random labels {format_mean_std(random)}; "
        f"suggested {format_mean_std(suggested)}"
    )
    print(
        f"suggested less random: {format_mean_std(suggested - random)}, "
        f"ahead for {np.sum(suggested > random)} of {args.seeds} seeds"
    )


if __name__ == "__main__":
    run(main)
