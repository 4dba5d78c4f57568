"""How well `audit` finds wrong labels, and how labels chosen by `suggest` compare with random ones.

python -m experiments.acting --task=DIR --truth=CSV

For each seed, half of the test groups are a pile to label from, and the other half is the test.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import app, flags

import evjax
from evjax.io.sets import read_set
from evjax.records import Clip, Model
from experiments import lists, options

TASK = flags.DEFINE_string("task", None, "A folder of lists, as for experiments.tasks.", required=True)
TRUTH = flags.DEFINE_string("truth", None, "A list with the source's true labels.")
COUNT = flags.DEFINE_integer("count", 10, "Labels to add.")
SEEDS = flags.DEFINE_integer("seeds", 10, "Splits of the test videos.")


def audit(task: Path, truth: Path) -> None:
    true_labels = {clip.path: clip.labels for clip in read_set(truth).clips}
    wrong = {
        clip.name: true_labels[clip.path]
        for clip in read_set(task / "source.csv").clips
        if clip.labels != true_labels[clip.path]
    }
    first = evjax.audit(evjax.train(task / "target0.csv", task / "source.csv", config=options.config()))[: len(wrong)]
    found = [each.likely_label in wrong[each.path] for each in first if each.path in wrong]
    print(f"audit: {len(found) / len(wrong):.1%} of the first {len(wrong)} are wrong")
    print(f"It names the true label of {np.mean(found):.1%} of those.")


def added_labels(task: Path, seed: int, folder: Path) -> list[float]:
    """The MAP with no more labels, with random ones, and with suggested ones."""
    rng, rounds, config = np.random.default_rng(seed), sorted(task.glob("target*.csv")), options.config()
    target = rounds[seed % len(rounds)]
    own, rest = read_set(target).clips, read_set(target.with_name(target.name.replace("target", "test"))).clips
    groups = rng.permutation(sorted({clip.group or clip.name for clip in rest}))[::2]
    pile, tests = ([clip for clip in rest if ((clip.group or clip.name) in groups) == side] for side in (True, False))

    def listed(name: str, clips: Sequence[Clip]) -> Path:
        return lists.write(folder / f"{name}.csv", clips)

    def trained(added: Sequence[Clip]) -> Model:
        return evjax.train(listed("own", [*own, *added]), task / "source.csv", listed("pile", pile), config=config)

    first = trained([])
    chosen = {each.clip.path for each in evjax.suggest(first, folder / "pile.csv", count=COUNT.value)}
    choices = (
        [pile[row] for row in rng.permutation(len(pile))[: COUNT.value]],
        [clip for clip in pile if clip.path in chosen],
    )
    return [evjax.evaluate(model, listed("tests", tests)).map for model in (first, *map(trained, choices))]


def main(_: list[str]) -> None:
    task = Path(TASK.value)
    if TRUTH.value:
        audit(task, Path(TRUTH.value))
    with tempfile.TemporaryDirectory() as folder:
        before, random, suggested = np.array([added_labels(task, seed, Path(folder)) for seed in range(SEEDS.value)]).T
    print(
        f"MAP {options.spread(before)}; with {COUNT.value} random labels {options.spread(random)}; "
        f"suggested {options.spread(suggested)}"
    )
    print(
        f"suggested less random: {options.spread(suggested - random)}, "
        f"ahead for {np.sum(suggested > random)} of {SEEDS.value} seeds"
    )


if __name__ == "__main__":
    app.run(main)
