"""Sets of image blocks for testing and timing the earth mover's distance: a SIFT word histogram for each frame."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from evjax.ops import nearest_word

WORDS = 2500


def from_videos(paths: Iterable[Path], rate: float = 2.0) -> list[np.ndarray]:
    """`[frames, WORDS]` for each video, at `rate` frames a second. The words are descriptors drawn at random."""
    videos = [sift_descriptors(path, rate) for path in paths]
    frames = [frame for video in videos for frame in video]
    descriptors = np.concatenate(frames)
    words = np.asarray(nearest_word(descriptors, np.random.default_rng(0).permutation(descriptors)[:WORDS]))
    counts = np.zeros((len(frames), WORDS), np.float32)
    np.add.at(counts, (np.repeat(np.arange(len(frames)), [len(frame) for frame in frames]), words), 1)
    return np.split(counts / counts.sum(1, keepdims=True).clip(1), np.cumsum([len(video) for video in videos])[:-1])


def sift_descriptors(path: Path, rate: float) -> list[np.ndarray]:
    video, sift = cv2.VideoCapture(str(path)), cv2.SIFT.create()
    frames: list[np.ndarray] = []
    while video.grab():
        if video.get(cv2.CAP_PROP_POS_MSEC) >= 1000 * len(frames) / rate:
            found = sift.detectAndCompute(video.retrieve()[1], None)[1]
            frames.append(np.zeros((0, 128), np.float32) if found is None else found)
    return frames


def generated(sizes: Iterable[int], seed: int = 0) -> list[np.ndarray]:
    """Like `from_videos`: each video drifts between three scenes, and a frame shows a few hundred of their words."""
    rng = np.random.default_rng(seed)

    def video(frames: int) -> np.ndarray:
        mixtures = np.exp(rng.normal(0, 0.3, (frames, 3)).cumsum(0)) @ rng.dirichlet(np.full(WORDS, 0.1), 3)
        counts = rng.multinomial(rng.integers(150, 400, frames), mixtures / mixtures.sum(1, keepdims=True))
        return (counts / counts.sum(1, keepdims=True)).astype(np.float32)

    return [video(frames) for frames in sizes]


def padded(sets: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The blocks `[sets, longest, WORDS]`, and their weights `[sets, longest]`."""
    sizes = np.array([len(blocks) for blocks in sets])
    blocks = np.stack([np.pad(blocks, ((0, sizes.max() - len(blocks)), (0, 0))) for blocks in sets])
    return blocks, (np.arange(sizes.max()) < sizes[:, None]).astype(np.float32)
