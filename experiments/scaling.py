"""How time and memory grow at ten times the videos, the events and the seconds of each video.

python -m experiments.scaling --set=FILE [--config=NAME]

The set needs 1,000 short clips, or nearly. Labels are dealt out in turn, since only the time is measured.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import av
from absl import app, flags

from evjax.io.sets import read_set
from evjax.records import Clip
from experiments import lists
from experiments.commands import timed

SET = flags.DEFINE_string("set", None, "A folder or list of clips.", required=True)
CONFIG = flags.DEFINE_string("config", "default", "A preset or a config file.")
_EVENTS = 3


def looped(clip: Clip, path: Path, times: int) -> Clip:
    """Copies the packets, with no new encoding."""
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


def row(name: str, clips: Sequence[Clip], events: int, folder: Path) -> None:
    """Begins with an empty cache, so compilation is included."""
    clips = [replace(clip, labels=(str(number % events),), group="") for number, clip in enumerate(clips)]
    source, target = lists.write(folder / "s.csv", clips[events:]), lists.write(folder / "t.csv", clips[:events])
    cache, config, model = ("--cache", folder / name), ("--config", CONFIG.value), folder / "model.evjax"
    extract = timed("extract", source, target, *config, *cache)
    train = timed("train", "--source", source, "--target", target, "--out", model, *config, *cache)
    predict = timed("predict", model, source, target, "--out", folder / "predictions.csv", *cache)
    cells = [f"{run.seconds:.1f} s, {run.gigabytes:.2f} GB" for run in (extract, train, predict)]
    print(f"| {name} | {' | '.join(cells)} | {train.stages['distances']:.2f} s |", flush=True)


def main(_: list[str]) -> None:
    clips = read_set(SET.value).clips
    usual = clips[: len(clips) // 10]
    print("| Size | `extract` | `train` | `predict` | Distances in `train` |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        row(f"{len(usual)} videos of {_EVENTS} events", usual, _EVENTS, folder)
        row("Ten times the videos", clips[: 10 * len(usual)], _EVENTS, folder)
        row("Ten times the events", usual, 10 * _EVENTS, folder)
        longer = [looped(clip, folder / f"{number}.mp4", 10) for number, clip in enumerate(usual)]
        row("Ten times the seconds", longer, _EVENTS, folder)


if __name__ == "__main__":
    app.run(main)
