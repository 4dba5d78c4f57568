"""Small JPEG pictures of videos, for reports."""

from pathlib import Path

import cv2
import numpy as np

from evjax.io.video import VideoReader
from evjax.records import Filmstrip


def filmstrip(path: Path, start: float, seconds: float, frames: int, side: int, crop_bars: bool) -> Filmstrip:
    """The middle frame of each of so many equal parts of a span, with `side` pixels on its shorter side."""
    reader = VideoReader(path, start, start + seconds, crop_bars=crop_bars)
    pictures = list(reader.frames(2 * frames / seconds, side, color=True))
    chosen = [pictures[min(2 * part + 1, len(pictures) - 1)] for part in range(frames)]
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(np.hstack(chosen), cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 65])
    return Filmstrip(jpeg.tobytes(), frames, chosen[0].shape[1] / chosen[0].shape[0], seconds)
