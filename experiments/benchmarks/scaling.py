"""How time and memory grow at ten times the videos, the events and the seconds of each video.

python -m experiments.benchmarks.scaling --set=FILE [--config=NAME]

The set needs 1,000 short clips, or nearly. Labels are dealt out in turn, since only the time is measured.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import av

from evjax.io.sets import read_set
from evjax.records import Clip
from experiments.benchmarks.commands import time_command
from experiments.common.command_line import Parser, run
from experiments.datasets.lists import write_list

_EVENTS = 3


def looped(clip: Clip, path: Path, times: int) -> Clip:
    """Writes a clip that plays several times over, by copying its packets."""
    with av.open(str(path), "w") as out:
        for turn in range(times):
            with av.open(str(clip.path)) as source:
                video = source.streams.video[0]
                stream = out.streams.video[0] if turn else out.add_stream_from_template(video)
                for packet in source.demux(video):
                    if packet.pts is not None and packet.dts is not None:
                        shift = turn * (video.duration or 0)
                        packet.stream, packet.pts, packet.dts = stream, packet.pts + shift, packet.dts + shift
                        out.mux(packet)
    return replace(clip, path=path)


def print_row(name: str, clips: Sequence[Clip], events: int, folder: Path, config: Sequence[str]) -> None:
    """Times the three commands and prints their row. The cache begins empty, so compilation is included."""
    clips = [replace(clip, labels=(str(number % events),), group="") for number, clip in enumerate(clips)]
    source, target = write_list(folder / "s.csv", clips[events:]), write_list(folder / "t.csv", clips[:events])
    cache, model = ("--cache", folder / name), folder / "model.evjax"
    extract = time_command("extract", source, target, *config, *cache)
    train = time_command("train", "--source", source, "--target", target, "--out", model, *config, *cache)
    predict = time_command("predict", model, source, target, "--out", folder / "predictions.csv", *cache)
    cells = [f"{took.seconds:.1f} s, {took.gigabytes:.2f} GB" for took in (extract, train, predict)]
    print(f"| {name} | {' | '.join(cells)} | {train.stages['distances']:.2f} s |", flush=True)


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--set", required=True, help="a folder or list of clips")
    parser.add_argument("--factor", type=int, default=10, help="how many times larger each size becomes")
    args = parser.parse(words)
    clips = read_set(args.set).clips
    usual = clips[: len(clips) // args.factor]
    print("| Size | `extract` | `train` | `predict` | Distances in `train` |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_row(f"{len(usual)} videos of {_EVENTS} events", usual, _EVENTS, folder, args.config_flags)
        print_row(
            f"{args.factor} times the videos", clips[: args.factor * len(usual)], _EVENTS, folder, args.config_flags
        )
        print_row(f"{args.factor} times the events", usual, args.factor * _EVENTS, folder, args.config_flags)
        longer = [looped(clip, folder / f"{number}.mp4", args.factor) for number, clip in enumerate(usual)]
        print_row(f"{args.factor} times the seconds", longer, _EVENTS, folder, args.config_flags)


if __name__ == "__main__":
    run(main)
