"""Writes a copy of a set in which each clip plays in one random octant of a still video twice its size and length.

python -m experiments.datasets.displace --videos=SET --folder=DIR
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from evjax.io.sets import read_set, table_bytes
from evjax.io.video import VideoReader, write_video
from experiments.common.command_line import Parser, run

_RATE, _WIDTH, _HEIGHT = 12.5, 160, 120


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__)
    parser.add_argument("--videos", required=True, help="a labelled set of short clips")
    parser.add_argument("--folder", type=Path, required=True, help="gets the copies, and their list videos.csv")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the octants")
    args = parser.parse(words)
    folder, rng, rows = args.folder, np.random.default_rng(args.seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, clip in enumerate(read_set(args.videos).clips):
        reader = VideoReader(clip.path, clip.start, clip.end)
        action = np.array([cv2.resize(frame, (_WIDTH, _HEIGHT)) for frame in reader.frames(_RATE, _HEIGHT, color=True)])
        before = rng.integers(2, size=4) * [*action.shape[:3], 0]
        after = [*action.shape[:3], 0] - before
        held = np.pad(action, [(before[0], after[0]), (0, 0), (0, 0), (0, 0)], mode="edge")
        frames = np.pad(held, [(0, 0), *zip(before[1:], after[1:], strict=True)], constant_values=128)
        write_video(folder / f"{number}.mp4", frames, _RATE)
        rows += [[f"{number}.mp4", label, clip.group] for label in clip.labels]
    (folder / "videos.csv").write_bytes(table_bytes(["path", "label", "group"], rows))


if __name__ == "__main__":
    run(main)
