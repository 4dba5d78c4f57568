"""Writes a copy of a task whose target and test clips are dimmed, given sensor noise and encoded again.

python -m experiments.datasets.darken --task=DIR --folder=DIR
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evjax.io.sets import read_set
from evjax.io.video import VideoReader, probe, write_video
from evjax.records import Clip
from experiments.common.command_line import Parser, run
from experiments.datasets.lists import write_list

_RATE = 25


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__)
    parser.add_argument("--task", type=Path, required=True, help="a folder of lists, as for experiments.studies.tasks")
    parser.add_argument("--folder", type=Path, required=True, help="gets the copies and their lists")
    parser.add_argument("--brightness", type=float, default=0.1, help="the share of the light that is left")
    parser.add_argument("--noise", type=float, default=2.0, help="the noise's standard deviation, in levels of 255")
    args = parser.parse(words)
    folder, rng = args.folder.absolute(), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    copies: dict[Path, Path] = {}

    def darkened(clip: Clip) -> Clip:
        if clip.path not in copies:
            copies[clip.path] = folder / f"{len(copies)}.mp4"
            frames = VideoReader(clip.path).frames(_RATE, min(probe(clip.path)[:2]), color=True)
            dim = (
                np.float32(args.brightness) * frame + args.noise * rng.standard_normal(frame.shape, np.float32)
                for frame in frames
            )
            write_video(copies[clip.path], (frame.round().clip(0, 255).astype(np.uint8) for frame in dim), _RATE)
        return replace(clip, path=copies[clip.path])

    for table in sorted(args.task.glob("*.csv")):
        clips = [clip if table.stem == "source" else darkened(clip) for clip in read_set(table).clips]
        write_list(folder / table.name, clips)


if __name__ == "__main__":
    run(main)
