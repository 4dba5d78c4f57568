"""Writes a copy of a task whose target and test clips are dimmed, given sensor noise and encoded again.

python -m experiments.darken --task=DIR --folder=DIR
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from absl import app, flags

from evjax.io.sets import read_set
from evjax.io.video import VideoReader, probe, write_video
from evjax.records import Clip
from experiments import lists

TASK = flags.DEFINE_string("task", None, "A folder of lists, as for experiments.tasks.", required=True)
FOLDER = flags.DEFINE_string("folder", None, "Gets the copies and their lists.", required=True)
BRIGHTNESS = flags.DEFINE_float("brightness", 0.1, "The share of the light that is left.")
NOISE = flags.DEFINE_float("noise", 2.0, "The noise's standard deviation, in levels of 255, for each colour.")
_RATE = 25


def main(_: list[str]) -> None:
    folder, rng = Path(FOLDER.value).absolute(), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    copies: dict[Path, Path] = {}

    def darkened(clip: Clip) -> Clip:
        if clip.path not in copies:
            copies[clip.path] = folder / f"{len(copies)}.mp4"
            frames = VideoReader(clip.path).frames(_RATE, min(probe(clip.path)[:2]), color=True)
            dim = (
                np.float32(BRIGHTNESS.value) * frame + NOISE.value * rng.standard_normal(frame.shape, np.float32)
                for frame in frames
            )
            write_video(copies[clip.path], (frame.round().clip(0, 255).astype(np.uint8) for frame in dim), _RATE)
        return replace(clip, path=copies[clip.path])

    for table in sorted(Path(TASK.value).glob("*.csv")):
        clips = [clip if table.stem == "source" else darkened(clip) for clip in read_set(table).clips]
        lists.write(folder / table.name, clips)


if __name__ == "__main__":
    app.run(main)
