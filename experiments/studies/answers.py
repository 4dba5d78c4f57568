"""How far answers to `suggest` improve the ranking of a pile, beside as many random ones.

python -m experiments.studies.answers --task=DIR [--config=best] [--steps=5] [--count=6]

The figure is the MAP of the whole pile, with the answered clips counted right. The answers are the task's labels.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

import evjax
from evjax.io.sets import read_set
from evjax.records import Clip, Model
from experiments.common.command_line import Arguments, Parser, run
from experiments.common.results import format_mean_std
from experiments.datasets.lists import task_rounds, write_list


def pile_map(model: Model, pile: Path, answered: Sequence[Clip]) -> float:
    clips, scores = read_set(pile).clips, evjax.predict(model, pile).scores
    shown = np.array([[event in clip.labels for event in model.events] for clip in clips])
    is_answered = np.array([clip in answered for clip in clips])
    return float(average_precision_score(shown, np.where(is_answered[:, None], 3 * shown - 1, scores)))


def maps_of_round(target: Path, pile: Path, seed: int, args: Arguments, folder: Path) -> list[float]:
    """The MAP with no answer, with random ones, and with suggested ones."""
    labelled, clips = read_set(target).clips, read_set(pile).clips

    def trained(answered: Sequence[Clip]) -> Model:
        return evjax.train(write_list(folder / "target.csv", [*labelled, *answered]), None, pile, config=args.config)

    drawn = [clips[row] for row in np.random.default_rng(seed).permutation(len(clips))[: args.steps * args.count]]
    first = model = trained([])
    asked: list[Clip] = []
    for _ in range(args.steps):
        chosen = {each.clip.path for each in evjax.suggest(model, pile, count=args.count)}
        asked += [clip for clip in clips if clip.path in chosen]
        model = trained(asked)
    return [pile_map(first, pile, []), pile_map(trained(drawn), pile, drawn), pile_map(model, pile, asked)]


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "best")
    parser.add_argument("--task", type=Path, required=True, help="a folder of lists of short clips")
    parser.add_argument("--steps", type=int, default=5, help="of asking and training again; default: %(default)s")
    parser.add_argument("--count", type=int, default=6, help="answers in each step; default: %(default)s")
    args = parser.parse(words)
    with tempfile.TemporaryDirectory() as folder:
        rounds = enumerate(task_rounds(args.task))
        maps = [maps_of_round(target, pile, seed, args, Path(folder)) for seed, (target, pile) in rounds]
    print("| No answers | Random | Suggested |\n|--:|--:|--:|")
    print(f"| {' | '.join(map(format_mean_std, np.transpose(maps)))} |")


if __name__ == "__main__":
    run(main)
