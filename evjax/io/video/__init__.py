"""Videos, read as a player shows them."""

from evjax.io.video.reader import VideoInfo, VideoReader, View, blamed_on_video, probe, seekable_duration
from evjax.io.video.writing import write_excerpt, write_video

__all__ = [
    "VideoInfo",
    "VideoReader",
    "View",
    "blamed_on_video",
    "probe",
    "seekable_duration",
    "write_excerpt",
    "write_video",
]
