"""Small generated videos of a textured patch moving over a textured ground."""

import cv2
import numpy as np

from evjax.io.video import write_video

MOVES = {"slide": (2, 0), "rise": (0, -2), "rest": (0, 0), "sink": (0, 2)}


def texture(rng, height, width):
    coarse = rng.uniform(30, 225, (height // 4, width // 4)).astype("f4")
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)


def scene(move, seed=0, frames=12, pan=0, size=(96, 128)):
    """Grey frames. The patch moves by `move` = (x, y) pixels a frame, and the camera by `pan`."""
    rng = np.random.default_rng(seed)
    ground, patch = texture(rng, *size), texture(rng, 28, 28)
    corner = np.array(size[::-1]) // 2 - 14 - 6 * np.array(move) + rng.integers(-6, 7, 2)
    for frame in range(frames):
        image = ground.copy()
        x, y = corner + frame % 13 * np.array(move)
        image[y : y + 28, x : x + 28] = patch
        yield np.roll(image, pan * frame, axis=1)


def write_scenes(path, *scenes):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, (np.dstack([frame] * 3) for frames in scenes for frame in frames), 12.5)
    return path


def write_set(folder, count, seed, events=("slide", "rise", "sink"), **options):
    for number, event in enumerate(events * count):
        write_scenes(folder / event / f"{number}.mp4", scene(MOVES[event], seed + number, **options))
    return folder
