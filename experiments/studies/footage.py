"""Accuracy on altered copies of the test clips, as a share of that on the clips as they are.

python -m experiments.studies.footage --train=SET --test=SET [--alterations=five_fps,night]

The model sees only clean clips. A clip counts as right if its highest-scoring event is its label.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import evjax
from evjax.io.sets import read_set
from evjax.io.video import VideoReader, probe, write_video
from evjax.records import Clip
from experiments.common.command_line import Parser, list_of, run
from experiments.datasets.alterations import ALTERATIONS, RATE
from experiments.datasets.lists import write_list


def write_altered(clips: Sequence[Clip], names: Sequence[str], folder: Path, height: int) -> dict[str, Path]:
    """Writes a copy of each clip for each alteration, at most `height` pixels high, and returns each one's list."""
    copies: dict[str, list[Clip]] = {name: [] for name in names}
    for number, clip in enumerate(clips):
        shape = probe(clip.path)
        side = round(min(shape.width, shape.height) * min(height / shape.height, 1))
        frames = np.array(list(VideoReader(clip.path, clip.start, clip.end).frames(RATE, side)))
        for name in names:
            path, alteration = folder / f"{name}_{number}.mp4", ALTERATIONS[name]
            altered = alteration.apply(frames, np.random.default_rng(number))
            even = altered[:, : altered.shape[1] // 2 * 2, : altered.shape[2] // 2 * 2]  # As cameras write them.
            write_video(path, (cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) for frame in even), alteration.rate)
            copies[name].append(replace(clip, path=path, start=0.0, end=None))
    return {name: write_list(folder / f"{name}.csv", each) for name, each in copies.items()}


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--train", required=True, help="a labelled set")
    parser.add_argument("--test", required=True, help="another, with one event in each clip")
    parser.add_argument("--alterations", type=list_of(str), default=list(ALTERATIONS), help=", ".join(ALTERATIONS))
    parser.add_argument("--height", type=int, default=240, help="the most rows of a clip before it is altered")
    parser.add_argument("--workers", type=int, help="the processes that read videos; default: one for each core")
    args = parser.parse(words)
    if unknown := sorted(set(args.alterations) - set(ALTERATIONS)):
        raise evjax.UserError(f"no alteration is named {unknown[0]}; choose from {', '.join(ALTERATIONS)}")
    clips = read_set(args.test).clips
    model = evjax.train(args.train, config=args.config, workers=args.workers)

    def accuracy(videos: str | Path) -> float:
        found = evjax.predict(model, videos, workers=args.workers)
        best = found.scores.argmax(1)
        return float(np.mean([found.events[event] in clip.labels for event, clip in zip(best, clips, strict=True)]))

    clean = accuracy(args.test)
    print(f"| Footage | Accuracy % | Share of clean % |\n|---|--:|--:|\n| clean | {100 * clean:.1f} | 100 |")
    with tempfile.TemporaryDirectory() as folder:
        for name, videos in write_altered(clips, args.alterations, Path(folder), args.height).items():
            altered = accuracy(videos)
            print(f"| {name} | {100 * altered:.1f} | {100 * altered / max(clean, 1e-9):.0f} |", flush=True)


if __name__ == "__main__":
    run(main)
