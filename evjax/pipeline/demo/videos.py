"""Renders stick figures doing six things, in two domains: a clean studio, and a shaky camera on a busy street."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from evjax.errors import UnreadableVideo
from evjax.io.sets.tables import table_bytes
from evjax.io.storage.atomic import replacing
from evjax.io.storage.outputs import OutputKind, Outputs, check_output, table_kind
from evjax.io.video import probe, write_video
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.stages.opening import within
from evjax.records import BACKGROUND

EVENTS = ("jumping jacks", "squats", "waving", "cheering", "marching", "kicking")
_WIDTH, _HEIGHT, _MARGIN = 160, 120, 12
_RATE, _FRAMES = 12.5, 24
_WRONG_SOURCE_LABELS = 0.1
_PARTS = {"source": 18, "target": 3, "test": 10}  # Videos of each event.
LONG_VIDEO = "videos/long.mp4"
_SCENES, _EVERY = 60, 10  # In the long video; every tenth shows an event, and in the rest the figure stands about.


class _Pose(NamedTuple):
    """Angles in radians, outwards from straight down, as (left, right)."""

    upper_arms: tuple[float, float] = (0.25, 0.25)
    forearms: tuple[float, float] = (0.1, 0.1)
    thighs: tuple[float, float] = (0.1, 0.1)
    shins: tuple[float, float] = (0.05, 0.05)


def _pose(event: str, phase: float, vigour: float) -> _Pose:
    swing, out = vigour * np.sin(phase), vigour * (1 - np.cos(phase)) / 2
    if event == BACKGROUND:
        return _Pose((0.25 + 0.05 * swing,) * 2, (0.1 + 0.1 * swing,) * 2)
    if event == "jumping jacks":
        arms, legs = (0.25 + 2.3 * out,) * 2, (0.05 + 0.4 * out,) * 2
        return _Pose(arms, arms, legs, legs)
    if event == "squats":
        return _Pose((0.25 + out,) * 2, (0.1 + out,) * 2, (0.1 + 1.1 * out,) * 2, (-0.5 * out,) * 2)
    if event == "waving":
        return _Pose((0.25, 1.9 + 0.3 * swing), (0.1, 2.8 + 0.9 * swing))
    if event == "cheering":
        return _Pose((1.9 + 0.3 * swing,) * 2, (2.8 + 0.9 * swing,) * 2)
    if event == "kicking":
        return _Pose((0.3 + 0.5 * out, 0.3), (1.5 * out, 0.1), (0.1, 0.1 + 1.2 * out), (0.05, 0.05 + 1.2 * out**2))
    left, right = max(swing, 0), max(-swing, 0)
    return _Pose(
        (0.3 + 0.5 * right, 0.3 + 0.5 * left), (1.5 * right, 1.5 * left), (0.1 + 1.3 * left, 0.1 + 1.3 * right)
    )


def _draw_figure(image: np.ndarray, pose: _Pose, feet: np.ndarray, size: float, side: int, colour: list[int]) -> None:
    def limb(root: np.ndarray, upper: float, lower: float, sign: int, length: float) -> np.ndarray:
        steps = [[0, 0], *([sign * np.sin(angle), np.cos(angle)] for angle in (upper, lower))]
        return root + length * np.cumsum(steps, axis=0)

    hip, neck, head = np.array([[0, 0], [0, -0.3], [0, -0.42]])
    lines = [np.stack([hip, neck])]
    for index, sign in enumerate((-side, side)):
        lines.append(limb(neck, pose.upper_arms[index], pose.forearms[index], sign, 0.18))
        lines.append(limb(hip, pose.thighs[index], pose.shins[index], sign, 0.24))
    ground = [0, max(line[:, 1].max() for line in lines[2::2])]
    *strokes, centre = (np.round(16 * (feet + size * (each - ground))).astype(np.int32) for each in (*lines, head))
    cv2.polylines(image, strokes, False, colour, round(size / 13), cv2.LINE_AA, shift=4)
    cv2.circle(image, centre.tolist(), round(16 * size / 12), colour, -1, cv2.LINE_AA, shift=4)


def _backdrop(rng: np.random.Generator, busy: bool) -> np.ndarray:
    shape = (_WIDTH + 2 * _MARGIN, _HEIGHT + 2 * _MARGIN)
    wash = rng.uniform(70, 140, 3) if busy else rng.uniform(190, 235, 3)
    image = cv2.resize(wash + rng.normal(0, 7, (12, 16, 1)), shape, interpolation=cv2.INTER_CUBIC)
    for _ in range(25 * busy):
        corner = rng.integers(0, shape)
        cv2.rectangle(
            image,
            corner.tolist(),
            (corner + rng.integers(5, 40, 2)).tolist(),
            (wash + rng.normal(0, 22, 3)).tolist(),
            -1,
        )
    return image.clip(0, 255).astype(np.uint8)


def _frames(event: str, rng: np.random.Generator, street: bool) -> Iterator[np.ndarray]:
    backdrop = _backdrop(rng, street)
    size = rng.uniform(36, 90)
    feet = _MARGIN + np.array([rng.uniform(45, _WIDTH - 45), rng.uniform(size + 20, _HEIGHT - 4)])
    colour = (rng.integers(150, 256, 3) if street else rng.integers(0, 120, 3)).tolist()
    phase, speed, vigour, side = rng.uniform(0, 7), rng.uniform(0.2, 0.9), rng.uniform(0.4, 1), rng.choice([-1, 1])
    car, heading = rng.uniform(0, backdrop.shape[1::-1]), rng.normal(0, [2.5, 0.3])
    shake = np.cumsum(rng.normal(0, 0.7 * street, (_FRAMES, 2)), axis=0).clip(-_MARGIN, _MARGIN)
    for frame in range(_FRAMES):
        image = backdrop.copy()
        if street:
            corner = (car + frame * heading).astype(int)
            cv2.rectangle(image, corner.tolist(), (corner + np.array([26, 12])).tolist(), (190, 60, 50), -1)
        _draw_figure(image, _pose(event, phase + speed * frame, vigour), feet, size, side, colour)
        yield cv2.getRectSubPix(image, (_WIDTH, _HEIGHT), (np.array(image.shape[1::-1]) / 2 + shake[frame]).tolist())


def _list_kind(part: str, column: str, clips: Mapping[str, str]) -> OutputKind:
    """`clips` has each video's true event. Which source labels are wrong depends on the seed."""

    def is_untouched(row: Mapping[str, str]) -> bool:
        return row["path"] in clips and row[column] in (EVENTS if part == "source" else [clips[row["path"]]])

    return table_kind("a list of the demo", f"path,{column}", is_untouched)


def write_sets(folder: Path, seed: int) -> list[Path]:
    """Writes the source, target and test videos, and returns their lists and one of concepts. Some labels are wrong."""
    plan = {
        part: {f"videos/{part}{number:03d}.mp4": event for number, event in enumerate(EVENTS * count)}
        for part, count in _PARTS.items()
    }
    kinds = {f"{part}.csv": _list_kind(part, "label", clips) for part, clips in plan.items()}
    kinds["concepts.csv"] = _list_kind("target", "concept", plan["target"])
    lists, videos = Outputs(within(folder, kinds)), [(part, *clip) for part in plan for clip in plan[part].items()]
    for _, name, _ in videos:
        check_output(folder / name, OutputKind("a video of the demo", _is_generated))
    rng = np.random.default_rng(seed)
    for part, name, event in progress(videos, len(videos), "Generating videos"):
        with replacing(folder / name, durable=False) as file:
            write_video(file.name, _frames(event, rng, street=part != "source"), _RATE)
        if part == "source" and rng.random() < _WRONG_SOURCE_LABELS:
            plan[part] = plan[part] | {name: str(rng.choice([other for other in EVENTS if other != event]))}
    # Each clip shows one action, which serves as its concept.
    tables = [table_bytes(["path", "label"], clips.items()) for clips in plan.values()]
    lists.write(*tables, table_bytes(["path", "concept"], plan["target"].items()))
    return [folder / name for name in kinds]


def write_long_video(folder: Path, seed: int) -> tuple[Path, Path]:
    """Writes a video in which each event happens once, and returns it and the list of their spans."""
    video, truth, seconds = folder / LONG_VIDEO, folder / "moments.csv", _FRAMES / _RATE
    scenes = dict(zip(range(_EVERY // 2, _SCENES, _EVERY), EVENTS, strict=True))
    rows = [[LONG_VIDEO, event, round(at * seconds, 2), round((at + 1) * seconds, 2)] for at, event in scenes.items()]
    written = [list(map(str, row)) for row in rows]
    kind = table_kind("a list of the demo", "path,label,start,end", lambda row: list(row.values()) in written)
    spans = Outputs.at(truth, kind)
    check_output(video, OutputKind("a video of the demo", _is_generated))
    rng = np.random.default_rng([seed, 1])
    frames = (frame for at in range(_SCENES) for frame in _frames(scenes.get(at, BACKGROUND), rng, street=True))
    with replacing(video, durable=False) as file:
        write_video(file.name, frames, _RATE)
    spans.write(table_bytes(["path", "label", "start", "end"], rows))
    return video, truth


def _is_generated(path: Path) -> bool:
    """No camera gives this size and these lengths."""
    with contextlib.suppress(UnreadableVideo):
        width, height, duration = probe(path)
        return (width, height) == (_WIDTH, _HEIGHT) and round(duration * _RATE, 2) in (_FRAMES, _SCENES * _FRAMES)
    return False
