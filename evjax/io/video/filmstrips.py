"""Small JPEG pictures of videos, for reports."""

import imageio.v3 as iio
import numpy as np

from evjax.io.video.reader import VideoReader
from evjax.records import Filmstrip


def filmstrip(reader: VideoReader, seconds: float, frames: int, side: int) -> Filmstrip:
    """Splits a reader's span of so many seconds into equal parts, and lays the middle frames of those side by side.

    Each frame has `side` pixels on its shorter side.
    """
    pictures = list(reader.frames(2 * frames / seconds, side, color=True))
    chosen = [pictures[min(2 * part + 1, len(pictures) - 1)] for part in range(frames)]
    jpeg = iio.imwrite("<bytes>", np.hstack(chosen), plugin="pillow", extension=".jpg", quality=65)
    return Filmstrip(jpeg, frames, chosen[0].shape[1] / chosen[0].shape[0], seconds)
