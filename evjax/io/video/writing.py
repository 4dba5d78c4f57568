"""Writes videos that any player opens: H.264 and AAC in an MP4."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from evjax.io.video.playback import open_source
from evjax.io.video.reader import VideoReader, blamed_on_video, probe
from evjax.io.video.sound import SAMPLE_RATE, read_sound

_BT601 = (
    6  # H.273's code for the matrix that FFmpeg converts RGB with. Players assume another of large, untagged video.
)
_HIGHEST_SIDE, _RATES = 1080, (5.0, 60.0)  # Of an excerpt: pixels on its shorter side, and frames a second.


def write_video(path: str | Path, frames: Iterable[np.ndarray], rate: float, sound: np.ndarray | None = None) -> None:
    """Writes uint8 [H, W, 3] RGB frames, and any int16 [samples, 2] sound. The same input gives the same bytes."""
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise ValueError("a video needs at least one frame")
    height, width = first.shape[:2]
    with av.open(str(Path(path).absolute()), "w", format="mp4") as container:
        # Without `cpu-independent`, x264's output varies from run to run on a processor with AVX-512.
        options = {"preset": "veryfast", "crf": "20", "x264-params": "cpu-independent=1"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.colorspace = width, height, _BT601
        codec.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"  # Halved chroma needs even sides.
        codec.thread_count = 1  # x264's output depends on its number of threads.
        audio = None if sound is None else container.add_stream("aac", SAMPLE_RATE, layout="stereo")
        for number, picture in enumerate(itertools.chain([first], frames)):
            if picture.shape != (height, width, 3):
                raise ValueError(f"expected frames of shape {(height, width, 3)}, got {picture.shape}")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
            begin, stop = (round(each * SAMPLE_RATE / rate) for each in (number, number + 1))
            if audio and sound is not None and begin < len(sound):
                heard = av.AudioFrame.from_ndarray(sound[begin:stop].reshape(1, -1), format="s16", layout="stereo")
                heard.sample_rate, heard.pts = SAMPLE_RATE, begin
                container.mux(audio.encode(heard))
        container.mux([*stream.encode(None), *(audio.encode(None) if audio else ())])


def write_excerpt(video: Path, start: float, end: float, fps: float | None, path: Path) -> None:
    """Writes a span as a player shows it, with its sound. It is encoded anew, so it starts on the very frame."""
    with blamed_on_video(video):
        with open_source(video, fps) as source:
            rate = float(np.clip(1 / source.usual_length, *_RATES))
        pictures = VideoReader(video, start, end, fps=fps).frames(
            rate, min(*probe(video, fps)[:2], _HIGHEST_SIDE), True
        )
        sound = None if video.is_dir() else read_sound(video, start, end)
    # Few players take the chroma format that odd sides need.
    even = (np.ascontiguousarray(each[: len(each) // 2 * 2, : each.shape[1] // 2 * 2]) for each in pictures)
    write_video(path, even, rate, sound)
