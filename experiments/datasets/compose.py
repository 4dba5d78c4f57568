"""Joins real clips into long videos in which events are rare, and writes their lists.

python -m experiments.datasets.compose --events=SET --ordinary=SET,SET --folder=DIR [--minutes=10] [--seed=0]

Two events of the first set are drawn, and its other clips are ordinary too. No group is in both a training and a test
video, and an ordinary clip is used again only when all have been. The lists are `spans.csv` (one occurrence from each
training video), `whole.csv` (the training videos, labelled as wholes), and `truth.csv` (every occurrence in the test
videos, one of which has none).
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from evjax import UserError
from evjax.io.sets import read_set
from evjax.io.video import VideoReader, write_video
from evjax.records import BACKGROUND, Clip
from experiments.common.command_line import Parser, list_of, run
from experiments.datasets.lists import events_of, write_list

_RATE, _SIZE = 12.5, (160, 120)
_EVENTS, _TRAINING_VIDEOS, _TEST_VIDEOS = 2, 3, 2  # The last two are for each event.
_EVENT_SHARE, _LONGEST = 0.04, 6.0  # Of a video's time; and the seconds that are taken from a clip.


def _frames(clip: Clip) -> list[np.ndarray]:
    pictures = VideoReader(clip.path, clip.start, clip.start + _LONGEST).frames(_RATE, _SIZE[1], color=True)
    return [cv2.resize(picture, _SIZE, interpolation=cv2.INTER_AREA) for picture in pictures]


def compose(
    path: Path, events: list[Clip], ordinary: Iterator[Clip], seconds: float, rng: np.random.Generator
) -> list[Clip]:
    """Writes one video from clips that it takes from `events` and `ordinary`, and returns the spans of its events."""
    count = max(int(_EVENT_SHARE * seconds / _LONGEST), 1) if events else 0
    due, spans = sorted(rng.uniform(0, 0.9 * seconds, count)), []

    def frames() -> Iterator[np.ndarray]:
        time = 0.0
        while time < seconds:
            is_event = bool(due and events and due[0] <= time)
            if not (clip := events.pop() if is_event else next(ordinary, None)):
                raise UserError("there are no ordinary clips; give some with --ordinary")
            pictures = _frames(clip)
            if is_event:
                due.pop(0)
                spans.append(Clip(path.name, path, clip.labels, start=time, end=time + len(pictures) / _RATE))
            time += len(pictures) / _RATE
            yield from pictures

    write_video(path, frames(), _RATE)
    return spans


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__)
    parser.add_argument("--events", required=True, help="a labelled set with groups")
    parser.add_argument("--ordinary", type=list_of(str), default=[], help="sets of other footage")
    parser.add_argument("--folder", type=Path, required=True, help="gets the videos and their lists")
    parser.add_argument("--minutes", type=float, default=10, help="of each video; default: %(default)s")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse(words)
    rng, folder, clips = np.random.default_rng(args.seed), args.folder.absolute(), list(read_set(args.events).clips)
    folder.mkdir(parents=True, exist_ok=True)
    events = rng.permutation(events_of(clips))[:_EVENTS].tolist()
    clips += [clip for each in args.ordinary for clip in read_set(each, labels=False).clips]
    clips = [clips[row] for row in rng.permutation(len(clips))]
    groups = sorted({clip.group or clip.name for clip in clips})
    is_training = dict(zip(groups, rng.permutation(len(groups)) < 0.55 * len(groups), strict=True))

    def videos(part: str, count: int, names: Sequence[str]) -> Iterator[tuple[Clip, list[Clip]]]:
        side = [clip for clip in clips if is_training[clip.group or clip.name] == (part == "train")]
        ordinary = itertools.cycle(clip for clip in side if not set(clip.labels) & set(events))
        for event in names:
            # A video's occurrences come from one or two groups, as those of one recording would.
            shown = sorted((clip for clip in side if event in clip.labels), key=lambda clip: clip.group)
            for number in range(1 if event == BACKGROUND else count):
                path, own = folder / f"{part}_{event}_{number}.mp4", shown[number * len(shown) // count :][:6]
                yield Clip(path.name, path, (event,)), compose(path, own, ordinary, 60 * args.minutes, rng)

    training = list(videos("train", _TRAINING_VIDEOS, events))
    write_list(folder / "whole.csv", [video for video, _ in training])
    write_list(folder / "spans.csv", [spans[0] for _, spans in training])
    tests = videos("test", _TEST_VIDEOS, [*events, BACKGROUND])
    write_list(folder / "truth.csv", [clip for video, spans in tests for clip in spans or [video]])


if __name__ == "__main__":
    run(main)
