"""Writes a copy of a set in which each clip plays in one random octant of a still video twice its size and length.

python -m experiments.displace --videos=SET --folder=DIR
"""

from pathlib import Path

import cv2
import numpy as np
from absl import app, flags

from evjax.io.sets import read_set
from evjax.io.sets.tables import table_bytes
from evjax.io.video import VideoReader, write_video

VIDEOS = flags.DEFINE_string("videos", None, "A labelled set of short clips.", required=True)
FOLDER = flags.DEFINE_string("folder", None, "Gets the copies, and their list videos.csv.", required=True)
SEED = flags.DEFINE_integer("seed", 0, "Of the octants.")
_RATE, _WIDTH, _HEIGHT = 12.5, 160, 120


def main(_: list[str]) -> None:
    folder, rng, rows = Path(FOLDER.value), np.random.default_rng(SEED.value), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, clip in enumerate(read_set(VIDEOS.value).clips):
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
    app.run(main)
