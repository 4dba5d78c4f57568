"""Opens a local video file and reads its headers, or says in plain words why it cannot be opened."""

import itertools
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from evjax.errors import UnreadableVideo
from evjax.io.video import watchdog

MAX_PIXELS = 8192 * 8192  # Twice an 8K frame.
MAX_HOURS = 48

# Formats that hold their own moving pictures. Left out are those that open other files (playlists, image patterns,
# Magic Lantern's split recordings), and those that would show any text file as a video.
_FORMATS = """
    4xm anm apng apv argo_brp asf av1 avi avs avs2 avs3 bethsoftvid bfi bink bmv c93 cavsvideo cdxl cine dfa dhav
    dirac dnxhd dsicin dv dxa ea evc film_cpk flic flv gdv gif gxf h261 h263 h264 hevc hnm hxvs idcin ifv ingenient
    ipmovie ipu iv8 ivf ivr jpegxl_anim jv kux live_flv lmlm4 luodat lvf lxf m4v matroska mgsts mjpeg mjpeg_2000 mm
    mods moflex mov mpeg mpegts mpegvideo mpjpeg msnwctcp mtv mv mxf mxg nc nsv nut nuv obu ogg paf pdv pmp psxstr
    pva r3d rl2 rm roq rpl sdr2 ser siff smjpeg smk smush swf thp tmv ty usm vc1 vc1test vividas vivo vmd wc3movie
    wsvqa wtv xmv yop yuv4mpegpipe
    bmp_pipe j2k_pipe jpeg_pipe jpegls_pipe pam_pipe pgm_pipe png_pipe ppm_pipe
""".split()  # noqa: SIM905
_OPTIONS = {"format_whitelist": ",".join(_FORMATS), "protocol_whitelist": "file"}
_LONG_SEARCH = {"analyzeduration": str(600 * av.time_base), "probesize": str(64 << 20)}
_HEADERLESS = ("flv", "live_flv", "mpeg", "mpegts")  # Their streams are only found as their packets turn up.
_OPEN_ARGUMENTS: dict[str, Any] = {}
if int(av.__version__.split(".")[0]) < 19:
    _OPEN_ARGUMENTS["metadata_errors"] = "ignore"  # Old AVI files carry tags that are not UTF-8.

_GUESS_DISPLAY_TIMES = 1  # FFmpeg's AVFMT_FLAG_GENPTS, which PyAV sets.
_USUAL_RATE = 25  # What players assume of a stream that states none.

NO_INDEX = "its index is missing or damaged, as when a recording or download is cut short"


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Opens a file at its main video stream, which is never the cover art."""
    is_mp4 = _first_bytes(path)[4:8] == b"ftyp"
    try:
        container = _open(path)
    except av.FFmpegError as error:
        raise UnreadableVideo(path, NO_INDEX if is_mp4 else "not a video, or in an unknown format") from error
    with container:
        stream = _main_stream(path, container, is_mp4)
        check_size(path, _pixels(stream))
        check_duration(path, _stated_duration(container, stream) or 0.0)
        if has_splices(container):
            # FFmpeg would make up a missing display time from later packets, which may be another recording's.
            container.flags &= ~_GUESS_DISPLAY_TIMES
        yield container, stream


def _open(path: Path) -> InputContainer:
    def opened(options: dict[str, str]) -> InputContainer:
        # Absolute, since FFmpeg reads a name such as 12:30:05.mp4 as a protocol.
        return av.open(str(path.absolute()), "r", container_options=options, **_OPEN_ARGUMENTS)

    container = opened(_OPTIONS)
    if format_name(container).endswith("_pipe"):  # Pictures laid end to end, as in Motion JPEG.
        with container:
            if len(list(itertools.islice(packets(container, container.streams.video), 2))) < 2:
                raise UnreadableVideo(path, "a still picture, not a video")
        return opened(_OPTIONS)
    videos = container.streams.video
    if format_name(container) in _HEADERLESS and not any(each.codec_context and _pixels(each) for each in videos):
        container.close()
        return opened(_OPTIONS | _LONG_SEARCH)  # The picture may start later than FFmpeg looks by default.
    return container


def packets(
    container: InputContainer, streams: Sequence[Stream], on_error: Callable[[], None] = lambda: None
) -> Iterator[av.Packet]:
    """The packets of some streams. If the rest of the file cannot be read, they end with a call to `on_error`."""
    name = format_name(container)
    try:
        for packet in container.demux(*streams):
            watchdog.beat()
            if name == "dirac":  # FFmpeg stamps these with picture numbers, which are not times.
                packet.pts = packet.dts = None
            if packet.size:  # An empty packet would tell the decoder that the stream has ended.
                yield packet
    except av.FFmpegError:
        if name not in ("mpjpeg", "smjpeg"):  # Their demuxers fail at the mark that ends a healthy file.
            on_error()
    except IndexError:  # PyAV's, at the very end of a file in which a new stream turned up midway.
        pass


def check_size(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        cause = f"its frames have {pixels / 1e6:.0f} megapixels, past the limit of {MAX_PIXELS / 1e6:.0f}"
        raise UnreadableVideo(path, cause)


def check_duration(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnreadableVideo(path, f"it lasts {seconds / 3600:.1f} hours, past the limit of {MAX_HOURS}; split it")


def format_name(container: InputContainer) -> str:
    """FFmpeg's first name for the format: `mov` covers MP4, and `matroska` covers WebM."""
    return container.format.name.split(",")[0]


def has_splices(container: InputContainer) -> bool:
    """Whether the format lets its timestamps restart or jump, as they do where recordings are joined."""
    return Flags.ts_discont in Flags(container.format.flags)


def usual_frame_length(stream: VideoStream) -> float:
    """Seconds between frames, at the stream's nominal rate."""
    return 1 / float(stream.guessed_rate or _USUAL_RATE)


def start_time(container: InputContainer) -> float | None:
    """The timestamp, in seconds, at which the earliest stream starts."""
    return None if container.start_time is None else container.start_time / av.time_base


def promised_end(path: Path, container: InputContainer, stream: VideoStream) -> float | None:
    """The timestamp, in seconds, that the picture reaches unless the file was cut short; None if there is no telling.

    Some writers state the length of the picture and others its end, so this is the earlier of the two readings.
    """
    stated = _stated_duration(container, stream)
    if stated is None or (format_name(container) == "mov" and _holds_last_packet(path, stream)):
        return None
    start = _stream_start(stream)
    return stated if stated > start else start + stated


def last_packets_end(path: Path) -> float | None:
    """The timestamp, in seconds, at which the picture ends, or None if the format cannot be sought to its end.

    This reads the packets after the last key frame, since stated durations are seconds off at variable rates.
    """
    with open_video(path) as (container, stream), suppress(av.FFmpegError):
        if Flags.no_timestamps in Flags(container.format.flags) or not stream.time_base:
            return None
        tick, usual_length = float(stream.time_base), usual_frame_length(stream)
        container.seek(int((_stream_start(stream) + MAX_HOURS * 3600) / tick), stream=stream)
        ends = (
            ticks * tick + (max(packet.duration or 0, 0) * tick or usual_length)
            for packet in packets(container, [stream])
            if not packet.is_discard and (ticks := packet.dts if packet.pts is None else packet.pts) is not None
        )
        return max(ends, default=None)
    return None


def _stated_duration(container: InputContainer, stream: VideoStream) -> float | None:
    """The seconds that the headers state for the picture. The file's own duration may be that of a longer sound."""
    if has_splices(container) or Flags.no_timestamps in Flags(container.format.flags) or not stream.time_base:
        return None  # FFmpeg only guesses, from the last timestamp or the bit rate.
    name, tick = format_name(container), float(stream.time_base)
    if name == "avi" and stream.frames:
        return stream.frames * tick  # `stream.duration` shrinks with a file that is cut.
    # Other formats can carry a stale copy of this tag, from a file that they were converted from.
    if name == "matroska" and (tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))):
        hours, minutes, seconds = map(float, tag.groups())
        return 3600 * hours + 60 * minutes + seconds
    is_alone = len(container.streams) == 1
    if stream.duration and (is_alone or name in ("mov", "mxf")):  # Others may give every stream the file's duration.
        return stream.duration * tick
    return container.duration / av.time_base if container.duration and is_alone else None


def _stream_start(stream: VideoStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def _holds_last_packet(path: Path, stream: VideoStream) -> bool:
    """Whether an MP4 is whole. Its stated duration is no proof, being inexact with edit lists and variable rates."""
    entries = stream.index_entries
    if not len(entries):
        return False
    last = entries[len(entries) - 1]
    return bool(last.pos + last.size <= path.stat().st_size)


def _first_bytes(path: Path) -> bytes:
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
            raise UnreadableVideo(path, "a device or pipe, not a video file")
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
