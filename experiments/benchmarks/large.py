"""Training and predicting on many generated ready features.

python -m experiments.benchmarks.large [--videos=20000] [--shards=7000,2000] [--config.method=amkl]

An event is a mixture of ten clusters, which overlap those of other events. The target is shifted from the source, and
has three labelled videos an event.
"""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from experiments.benchmarks.commands import time_command
from experiments.common.command_line import Parser, list_of, run

_EVENTS, _CLUSTERS, _DIM = 20, 10, 256


def write_features(path: Path, count: int, shift: float, seed: int) -> Path:
    """Writes `count` labelled ready features, moved by `shift` from the source's clusters."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, offset = 0.3 * world.normal(size=(_EVENTS, _CLUSTERS, _DIM)), shift * world.normal(size=_DIM)
    labels = np.arange(count) % _EVENTS
    features = centres[labels, rng.integers(_CLUSTERS, size=count)] + offset + rng.normal(size=(count, _DIM))
    np.savez(path, features_x=features.astype(np.float32), label=labels)
    return path


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--videos", type=int, default=20_000, help="labelled videos")
    parser.add_argument("--shards", type=list_of(int), help="values of the setting `shard`; by default the config's")
    parser.add_argument("--piles", type=list_of(int), default="10000,100000", help="numbers of videos to predict")
    parser.add_argument("--tests", type=int, default=2000, help="videos on which MAP is measured")
    args = parser.parse(words)
    print("| Job | Seconds | GB | MAP |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, cache = folder / "model.evjax", ("--cache", folder / "cache")
        source = write_features(folder / "source.npz", args.videos - 3 * _EVENTS, 0, seed=1)
        target, tests = (
            write_features(folder / f"{count}.npz", count, 0.3, seed=count) for count in (3 * _EVENTS, args.tests)
        )
        for shard in args.shards or [args.config.shard]:
            config = *args.config_flags, f"--config.shard={shard}"
            took = time_command("train", "--source", source, "--target", target, "--out", model, *config, *cache)
            time_command("evaluate", model, tests, "--out", folder, *cache)
            score = 100 * json.loads((folder / "metrics.json").read_text())["map"]
            job = f"`train`, {args.config.method}, {args.videos:,} videos, shard={shard}"
            print(f"| {job} | {took.seconds:.0f} | {took.gigabytes:.2f} | {score:.1f} |", flush=True)
        for count in args.piles:
            took = time_command(
                "predict", model, write_features(folder / "pile.npz", count, 0.3, 2), "--out", folder / "p.csv", *cache
            )
            print(f"| `predict`, {count:,} videos | {took.seconds:.0f} | {took.gigabytes:.2f} | |", flush=True)


if __name__ == "__main__":
    run(main)
