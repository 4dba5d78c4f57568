"""What a user would try instead: logistic regression on X-CLIP's embedding, and X-CLIP from names alone.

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


def embed(videos: Path, config: ConfigDict) -> tuple[np.ndarray, np.ndarray]:
    """The embeddings [videos, d], and each video's label."""
    embeddings = np.vstack(evjax.encode(videos, config=config)["xclip.video/L0"])
    return embeddings, np.array([clip.labels[0] for clip in read_set(videos).clips])


def round_maps(source: Path | None, target: Path, test: Path, config: ConfigDict) -> dict[str, list[float]]:
    """For each peer, the MAP of each way to train it."""
    study = load_study(test, source, config=config)
    assert study.name_scores is not None
    shown, names = study.labels[:, study.is_target] > 0, softmax(study.name_scores[study.is_target], axis=1)
    maps = {"names alone": [average_precisions(names, shown).mean()]}
    (tested, _), *labelled = (embed(videos, config) for videos in (test, target, source) if videos)
    for sets, c in itertools.product((labelled[:1], labelled), (1, 100)):
        probe = LogisticRegression(C=c, max_iter=500).fit(*map(np.concatenate, zip(*sets, strict=True)))
        scores = probe.predict_proba(tested)[:, [probe.classes_.tolist().index(event) for event in study.events]]
        maps.setdefault("probe", []).append(average_precisions(scores, shown).mean())
    return maps


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "best")
    parser.add_argument("--tasks", type=list_of(Path), required=True, help="folders, as for experiments.studies.tasks")
    args = parser.parse(words)
    config = changed(args.config, {"features": ("xclip",), "auto.names": True, "auto.window": 60.0})
    print("| Task | Peer | MAP % |\n|---|---|--:|")
    for task in args.tasks:
        source = task / "source.csv" if (task / "source.csv").exists() else None
        rounds = [round_maps(source, target, test, config) for target, test in task_rounds(task)]
        for peer in rounds[0]:
            ways = np.array([each[peer] for each in rounds]).T
            print(f"| {task.name} | {peer} | {format_mean_std(ways[ways.mean(1).argmax()])} |")


if __name__ == "__main__":
    run(main)
