"""Reads a span of a video's sound, on the same clock as its picture."""

import contextlib
from pathlib import Path

import av
import numpy as np

from evjax.io.video import containers
from evjax.io.video.decoding import Decoder

SAMPLE_RATE = 48_000
_RUN_UP = 1.0  # Seconds decoded before the span, as a codec's first frames depend on earlier ones.
_JITTER = 0.05  # Seconds by which a timestamp may be off, and its sound still follow on from the last.
_INDEXED = ("mov", "matroska")  # Formats in which seeking never lands late.


def read_sound(path: Path, start: float, end: float) -> np.ndarray | None:
    """Stereo int16 [samples, 2], silent where the sound is missing or damaged. None if the video has no sound."""
    with Decoder(path) as clock, containers.open_video(path) as (container, _):
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
            return None
        if containers.format_name(container) in _INDEXED and start > 2 * _RUN_UP:
            with contextlib.suppress(av.FFmpegError):
                container.seek(int((start - 2 * _RUN_UP - clock.player_time(0.0)) * av.time_base))
        sound = np.zeros((round((end - start) * SAMPLE_RATE), 2), np.int16)
        resamplers: dict[object, av.AudioResampler] = {}  # A broadcast can change its layout midway.
        place = None
        for packet in containers.packets(container, [stream]):
            if packet.pts is not None:
                time = clock.player_time(float(packet.pts * packet.time_base), packet.pos)
                if time > end + _RUN_UP:
                    break
                if place is None or abs(place / SAMPLE_RATE - (time - start)) > _JITTER:
                    place = round((time - start) * SAMPLE_RATE)
            if place is None or place < -_RUN_UP * SAMPLE_RATE:
                place = None
                continue
            with contextlib.suppress(av.FFmpegError):
                for frame in stream.codec_context.decode(packet):
                    kind = frame.format.name, frame.layout.name, frame.sample_rate
                    resampler = resamplers.setdefault(kind, av.AudioResampler("s16", "stereo", SAMPLE_RATE))
                    frame.pts = None
                    for samples in (each.to_ndarray().reshape(-1, 2) for each in resampler.resample(frame)):
                        first, last = np.clip([place, place + len(samples)], 0, len(sound))
                        sound[first:last] = samples[first - place :][: last - first]
                        place += len(samples)
    return sound
