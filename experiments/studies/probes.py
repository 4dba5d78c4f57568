"""What a user would try instead: logistic regression on a network's mean frame embedding, and SigLIP from names alone.

python -m experiments.studies.probes --tasks=DIR/fights,DIR/workouts

A probe gets the best of four ways to train it, picked with hindsight: on the target or on both domains, C = 1 or 100.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import evjax
from evjax.io.sets import read_set
from evjax.studies import average_precisions, load_study
from experiments.common.command_line import Parser, changed, list_of, run
from experiments.common.results import format_mean_std
from experiments.datasets.lists import task_rounds


def embed(videos: Path, config: ConfigDict) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each channel's embeddings [videos, d], and each video's label."""
    channels = {name: np.vstack(each) for name, each in evjax.encode(videos, config=config).items()}
    return channels, np.array([clip.labels[0] for clip in read_set(videos).clips])


def round_maps(source: Path, target: Path, test: Path, config: ConfigDict) -> dict[str, list[float]]:
    """For each peer, the MAP of each way to train it."""
    study = load_study(test, source, config=config)
    assert study.name_scores is not None
    shown, names = study.labels[:, study.is_target] > 0, softmax(study.name_scores[study.is_target], axis=1)
    maps = {"siglip, from names alone": [average_precisions(names, shown).mean()]}
    source_set, target_set, (tested, _) = (embed(videos, config) for videos in (source, target, test))
    for channel, sets, c in itertools.product(tested, ([target_set], [source_set, target_set]), (1, 100)):
        x, y = np.vstack([channels[channel] for channels, _ in sets]), np.hstack([labels for _, labels in sets])
        scores = LogisticRegression(C=c, max_iter=500).fit(x, y).predict_proba(tested[channel])
        maps.setdefault(f"{channel.partition('.')[0]} probe", []).append(average_precisions(scores, shown).mean())
    return maps


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "best")
    parser.add_argument("--tasks", type=list_of(Path), required=True, help="folders, as for experiments.studies.tasks")
    args = parser.parse(words)
    config = changed(args.config, {"features": ("dinov2", "siglip"), "auto.names": True})
    print("| Task | Peer | MAP % |\n|---|---|--:|")
    for task in args.tasks:
        rounds = [round_maps(task / "source.csv", target, test, config) for target, test in task_rounds(task)]
        for peer in rounds[0]:
            ways = np.array([each[peer] for each in rounds]).T
            print(f"| {task.name} | {peer} | {format_mean_std(ways[ways.mean(1).argmax()])} |")


if __name__ == "__main__":
    run(main)
