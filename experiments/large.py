"""Training and predicting on many generated ready features, and what learning in shards costs in accuracy.

python -m experiments.large [--videos=20000] [--shards=7000,2000] [--method=auto] [--piles=10000,100000]

An event is a mixture of ten clusters, which overlap those of other events. The target is shifted from the source, and
has three labelled videos an event.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from experiments.commands import timed

VIDEOS = flags.DEFINE_integer("videos", 20_000, "Labelled videos.")
SHARDS = flags.DEFINE_list("shards", "7000", "Values of the setting `shard`.")
METHOD = flags.DEFINE_string("method", "auto", "The setting `method`.")
PILES = flags.DEFINE_list("piles", "10000,100000", "Numbers of videos to predict.")
_EVENTS, _CLUSTERS, _DIM = 20, 10, 256


def write(path: Path, count: int, shift: float, seed: int) -> Path:
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, offset = 0.3 * world.normal(size=(_EVENTS, _CLUSTERS, _DIM)), shift * world.normal(size=_DIM)
    labels = np.arange(count) % _EVENTS
    features = centres[labels, rng.integers(_CLUSTERS, size=count)] + offset + rng.normal(size=(count, _DIM))
    np.savez(path, features_x=features.astype(np.float32), label=labels)
    return path


def main(_: list[str]) -> None:
    print("| Job | Seconds | GB | MAP |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, cache = folder / "model.evjax", ("--cache", folder / "cache")
        source = write(folder / "source.npz", VIDEOS.value - 3 * _EVENTS, 0, seed=1)
        target, tests = (write(folder / f"{count}.npz", count, 0.3, seed=count) for count in (3 * _EVENTS, 2000))
        for shard in map(int, SHARDS.value):
            config = f"--config.method={METHOD.value}", f"--config.shard={shard}"
            run = timed("train", "--source", source, "--target", target, "--out", model, *config, *cache)
            timed("evaluate", model, tests, "--out", folder, *cache)
            score = 100 * json.loads((folder / "metrics.json").read_text())["map"]
            job = f"`train`, {METHOD.value}, {VIDEOS.value:,} videos, shards of {shard:,}"
            print(f"| {job} | {run.seconds:.0f} | {run.gigabytes:.2f} | {score:.1f} |", flush=True)
        for count in map(int, PILES.value):
            run = timed("predict", model, write(folder / "pile.npz", count, 0.3, 2), "--out", folder / "p.csv", *cache)
            print(f"| `predict`, {count:,} videos | {run.seconds:.0f} | {run.gigabytes:.2f} | |", flush=True)


if __name__ == "__main__":
    app.run(main)
