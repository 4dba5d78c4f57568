"""What a user would try instead: logistic regression on a network's mean frame embedding, and SigLIP from names alone.

python -m experiments.probes --tasks=DIR/fights,DIR/workouts

A probe gets the best of four ways to train it, picked with hindsight: on the target or on both domains, C = 1 or 100.
"""

import itertools
from pathlib import Path

import numpy as np
from absl import app, flags
from sklearn.linear_model import LogisticRegression

from evjax.features.networks.embedding import text_weights
from evjax.io.sets import read_set
from evjax.methods.scoring import average_precisions, softmax
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.corpus import Encoded, encode_corpus
from evjax.pipeline.stages.opening import events_of
from evjax.pipeline.stages.scoring import linear_outputs
from experiments import options

TASKS = flags.DEFINE_list("tasks", None, "Folders as for experiments.tasks.", required=True)


def labels_of(videos: Encoded) -> np.ndarray:
    return np.array([video.clip.labels[0] for video in videos.videos])


def round_maps(target: Path) -> dict[str, list[float]]:
    """For each peer, the MAP of each way to train it."""
    settings, runtime = options.settings("best", features="dinov2,siglip"), Runtime.of()
    sets = [
        read_set(target.with_name(name)) for name in ("source.csv", target.name, target.name.replace("target", "test"))
    ]
    corpus, events = encode_corpus(sets[0], sets[1], sets[2], settings, runtime), events_of(sets[0].clips)
    assert corpus.unlabeled
    tests, shown = corpus.unlabeled.channels, np.array(events)[:, None] == labels_of(corpus.unlabeled)
    names = softmax(linear_outputs(tests, text_weights(events, 0, settings, runtime.cache)))
    maps = {"siglip, from names alone": [average_precisions(names, shown).mean()]}
    for channel, parts, c in itertools.product(tests, ([corpus.target], corpus.labelled), (1, 100)):
        x, y = np.vstack([np.vstack(each.channels[channel]) for each in parts]), np.hstack(list(map(labels_of, parts)))
        scores = LogisticRegression(C=c, max_iter=500).fit(x, y).predict_proba(np.vstack(tests[channel]))
        maps.setdefault(f"{channel.partition('.')[0]} probe", []).append(average_precisions(scores, shown).mean())
    return maps


def main(_: list[str]) -> None:
    print("| Task | Peer | MAP % |\n|---|---|--:|")
    for task in map(Path, TASKS.value):
        rounds = list(map(round_maps, sorted(task.glob("target*.csv"))))
        for peer in rounds[0]:
            ways = np.array([each[peer] for each in rounds]).T
            print(f"| {task.name} | {peer} | {options.spread(ways[ways.mean(1).argmax()])} |")


if __name__ == "__main__":
    app.run(main)
