"""Opens a local video file, or says in plain words why it cannot be opened."""

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.stream import VideoStream

from evjax.errors import UnreadableVideo

MAX_PIXELS = 8192 * 8192  # Twice an 8K frame.
MAX_HOURS = 48

# Formats that hold their own pictures. Playlists and image patterns, which open other files, are left out.
_FORMATS = (
    "apng,asf,av1,avi,dhav,dv,flv,gif,h263,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,nut,obu,ogg,"
    "rm,swf,vc1,wtv,yuv4mpegpipe"
)
_OPEN_OPTIONS: dict[str, Any] = {"container_options": {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}}
if int(av.__version__.split(".")[0]) < 19:
    _OPEN_OPTIONS["metadata_errors"] = "ignore"  # Old AVI files carry tags that are not UTF-8.

NO_INDEX = "its index is missing or damaged, as when a recording or download is cut short"


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Opens a file at its main video stream, which is never the cover art."""
    is_mp4 = _first_bytes(path)[4:8] == b"ftyp"
    try:
        # Absolute, since FFmpeg reads a name such as 12:30:05.mp4 as a protocol.
        container = av.open(str(path.absolute()), "r", **_OPEN_OPTIONS)
    except av.FFmpegError as error:
        raise UnreadableVideo(path, NO_INDEX if is_mp4 else "not a video, or in an unknown format") from error
    with container:
        stream = _main_stream(path, container, is_mp4)
        if (pixels := _pixels(stream)) > MAX_PIXELS:
            cause = f"its frames have {pixels / 1e6:.0f} megapixels, past the limit of {MAX_PIXELS / 1e6:.0f}"
            raise UnreadableVideo(path, cause)
        check_duration(path, stated_duration(container, stream) or 0.0)
        yield container, stream


def check_duration(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnreadableVideo(path, f"it lasts {seconds / 3600:.1f} hours, past the limit of {MAX_HOURS}; split it")


def format_name(container: InputContainer) -> str:
    """FFmpeg's first name for the format: `mov` covers MP4, and `matroska` covers WebM."""
    return container.format.name.split(",")[0]


def stated_duration(container: InputContainer, stream: VideoStream) -> float | None:
    """The seconds of video that the headers promise. The file's own duration may be that of a longer sound track."""
    if Flags.no_timestamps in Flags(container.format.flags) or not stream.time_base:
        return None  # FFmpeg only guesses, from the bit rate.
    tick = float(stream.time_base)
    start = (stream.start_time or 0) * tick
    if format_name(container) == "avi" and stream.frames:
        return stream.frames * tick  # `stream.duration` shrinks with a file that is cut.
    is_alone = len(container.streams) == 1
    if stream.duration and (is_alone or format_name(container) != "asf"):  # ASF gives every stream the file's.
        return stream.duration * tick
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        hours, minutes, seconds = map(float, tag.groups())
        return 3600 * hours + 60 * minutes + seconds - start
    if container.duration and is_alone:
        return container.duration / av.time_base - start
    return None


def _first_bytes(path: Path) -> bytes:
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
            raise UnreadableVideo(path, f"{'a folder' if stat.S_ISDIR(mode) else 'a device or pipe'}, not a video file")
        with path.open("rb") as file:
            head = file.read(8)
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise UnreadableVideo(path, "no such file") from error
    except OSError as error:
        raise UnreadableVideo(path, f"cannot be read ({error.strerror})") from error
    if not head:
        raise UnreadableVideo(path, "the file is empty")
    return head


def _main_stream(path: Path, container: InputContainer, is_mp4: bool) -> VideoStream:
    videos = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not videos and container.streams.audio:
        raise UnreadableVideo(path, "it has sound but no video")
    if not videos:
        raise UnreadableVideo(path, NO_INDEX if is_mp4 else "it holds no video")
    decodable = [stream for stream in videos if stream.codec_context is not None]
    if not decodable:
        raise UnreadableVideo(path, "its codec is unknown, or its headers are damaged")
    return max(decodable, key=lambda stream: (bool(stream.disposition & Disposition.default), _pixels(stream)))


def _pixels(stream: VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height
