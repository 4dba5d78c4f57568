"""Times are those of a player, in whole reads, spans, probes, bar finding and descriptors alike."""

import math
from fractions import Fraction

import av
import numpy as np
import pytest

from evjax.errors import UnreadableVideo
from evjax.io.video import VideoReader, View, probe
from evjax.io.video.bars import find_bars
from tests.io.test_video import clock, encode, pattern

STREAMS = [("a.ts", "libx264"), ("a.ts", "mpeg2video"), ("a.mpg", "mpeg2video")]
FILES = [*STREAMS, ("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.flv", "libx264"), ("a.avi", "mpeg4")]


def record(path, stamps, *, codec="libx264", sound=None, numbers=None, muxing=None, rate=25):
    """Writes the pattern's frames at `stamps`, with silence between the two times in `sound`."""
    with av.open(str(path), "w", options=muxing or {}) as container:
        video = container.add_stream(codec, rate, {"g": "20", "bf": "2", "threads": "1", "crf": "12", "qmax": "2"})
        video.codec_context.width, video.codec_context.height = 96, 64
        audio = sound and container.add_stream("aac" if path.suffix == ".flv" else "ac3", 48000, layout="mono")
        packets = []
        for stamp, number in zip(stamps, numbers or range(len(stamps)), strict=True):
            frame = av.VideoFrame.from_ndarray(pattern(number), format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, rate)
            packets += video.encode(frame)
        packets += video.encode(None)
        if sound:
            samples = np.zeros((1, (sound[1] - sound[0]) * 48000), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.sample_rate, silence.pts, silence.time_base = 48000, sound[0] * 48000, Fraction(1, 48000)
            packets += audio.encode(silence) + audio.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def join(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def read_consistently(path):
    """Reads the whole video, checks that spans and the probe agree with that, and returns frames and warning."""
    reader = VideoReader(path)
    whole = list(reader.frames(25, 64))
    assert probe(path).duration == pytest.approx(reader.duration, abs=0.1)
    for first in range(7, len(whole) - 6, len(whole) // 9):
        span = VideoReader(path, first / 25, (first + 6) / 25)
        np.testing.assert_array_equal(list(span.frames(25, 64)), whole[first : first + 6])
        assert span.warning in (None, reader.warning)
    return clock(whole), reader.warning


def assert_shows(shown, numbers, name):
    """A program stream stamps only some of these small frames, and FFmpeg's guesses can be three frames out."""
    slip = 3 if name.endswith(".mpg") else 0
    assert abs(len(shown) - len(numbers)) <= slip
    for place, number in enumerate(shown):
        assert number in [each % 50 for each in numbers[max(place - slip, 0) : place + slip + 1]]


@pytest.mark.parametrize(("name", "codec"), STREAMS)
@pytest.mark.parametrize(("first", "second"), [(0, 0), (9000, 0), (100, 200), (0, 9000)])
def test_joined_recordings_play_straight_on(tmp_path, name, codec, first, second):
    parts = [
        record(
            tmp_path / f"{number}{name}", range(stamp, stamp + 100), codec=codec, numbers=range(number, number + 100)
        )
        for stamp, number in [(first + 5, 0), (second + 5, 20)]
    ]
    shown, warning = read_consistently(join(tmp_path / name, *parts))
    assert_shows(shown, [*range(100), *range(20, 120)], name)
    assert warning.startswith("a gap in its timestamps: they jump by 35") if second == 9000 else warning is None


def test_a_joined_recording_starts_when_the_sound_before_it_ends(tmp_path):
    part = record(tmp_path / "part.ts", range(50), sound=(0, 4))
    shown, warning = read_consistently(join(tmp_path / "a.ts", part, part))
    assert shown[:100] == [*range(50), *[49] * 50] and abs(len(shown) - 150) <= 2 and warning is None


@pytest.mark.parametrize(("name", "codec"), FILES)
@pytest.mark.parametrize("delay", [2, 12])
def test_a_late_picture_keeps_its_place(tmp_path, name, codec, delay):
    path = record(tmp_path / name, range(25 * delay, 25 * delay + 100), codec=codec, sound=(0, delay + 6))
    shown, warning = read_consistently(path)
    assert abs(shown.index(1) - (25 * delay + 1)) <= 2 and warning is None
    assert shown[-99:] == [number % 50 for number in range(1, 100)]


@pytest.mark.parametrize(("name", "codec"), FILES[:-1])
def test_time_counts_from_the_start_of_the_file(tmp_path, name, codec):
    path = record(tmp_path / name, range(5000, 5100), codec=codec)
    shown, warning = read_consistently(path)
    assert_shows(shown, range(100), name)
    assert warning is None


@pytest.mark.parametrize(("name", "codec"), [each for each in FILES if each[0] != "a.mpg"])
def test_a_pause_in_the_picture_keeps_the_clock_and_is_named(tmp_path, name, codec):
    path = record(tmp_path / name, [*range(50), *range(450, 500)], codec=codec, sound=(0, 20))
    shown, warning = read_consistently(path)
    assert len(shown) == 500 and shown[-45:] == list(range(5, 50))
    assert warning.startswith("a gap in its timestamps: no new frame from")


@pytest.mark.parametrize("muxing", [{}, {"movflags": "frag_keyframe+empty_moov"}])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv", "a.nut"])
def test_a_variable_rate_is_healthy(tmp_path, name, muxing):
    path = record(tmp_path / name, [*range(60), 80, 100, 120, 140], muxing=muxing)
    shown, warning = read_consistently(path)
    assert shown[140] == 13 and warning is None


def test_a_time_lapse_has_no_gaps(tmp_path):
    reader = VideoReader(encode(tmp_path / "a.mp4", map(pattern, range(4)), rate=Fraction(1, 20), bf="0"))
    assert len(list(reader.sample([View(1, 64)], skip_gaps=True))) == 80 and reader.warning is None


@pytest.mark.parametrize(("start", "end"), [(0, None), (1, 1000), (500, None)])
def test_skipping_a_gap_leaves_each_frame_its_time(tmp_path, start, end):
    stamps = [*range(40), *range(20_000, 20_005), *range(45_000, 45_005)]
    path = record(tmp_path / "a.mp4", stamps)
    reader, views = VideoReader(path, start, end), [View(12.5, 64), View(2, 64)]
    served = list(reader.sample(views, skip_gaps=True))
    assert len(served) < 120 and "gap" in reader.warning
    for index, view in enumerate(views):
        frames = [frame for each, frame in served if each == index]
        times = start + reader.restore_times(index, np.arange(len(frames)) / view.rate)
        assert clock(frames) == list(np.searchsorted(stamps, 25 * times + 1e-6) - 1)
        assert times[-1] == pytest.approx(start + reader.duration, abs=1 / view.rate + 1e-6)


def test_bars_are_found_in_a_span_that_lies_in_a_gap(tmp_path):
    boxed = [np.pad(pattern(number), ((16, 16), (0, 0), (0, 0))) for number in range(20)]
    path = encode(tmp_path / "a.mkv", boxed, stamps=[*range(10), *range(500, 510)])
    assert any(find_bars(path, 5, 6)) and find_bars(path, 5, 6) == find_bars(path, 0, math.inf)


def textured(path, **options):
    texture = np.random.default_rng(0).integers(0, 256, (32, 200, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    return encode(path, [texture[:, 3 * n : 3 * n + 160] for n in range(80)], **options)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "libx264"), ("a.mp4", "libx264"), ("a.ts", "mpeg2video"), ("a.avi", "mpeg4")]
)
def test_concealed_damage_is_named_and_looks_the_same_however_it_is_decoded(tmp_path, name, codec):
    path = textured(tmp_path / name, codec=codec)
    with av.open(str(path)) as container:
        key = [packet for packet in container.demux() if packet.is_keyframe][1]
        middle = key.pos + key.size // 376 * 188
    content = bytearray(path.read_bytes())
    content[middle : middle + 376] = b"" if name == "a.ts" else bytes(376)
    path.write_bytes(content)

    def read(threads, *others):
        reader = VideoReader(path, threads=threads)
        return [frame for index, frame in reader.sample([View(5, 64), *others]) if index == 0], reader.warning

    alone = read(1)
    assert alone[1].startswith("damaged") and len(alone[0]) == 16
    for other in (read(4), read(1, View(25, 16))):
        np.testing.assert_equal(other, alone)
    later = VideoReader(path, 1.9)
    assert list(later.frames(5, 64)) and later.warning is None


def pictures_in(path, muxer, codec, pix_fmt, count=30):
    with av.open(str(path), "w", format=muxer) as container:
        stream = container.add_stream(codec, 25, {"qmax": "2"}, width=96, height=64, pix_fmt=pix_fmt)
        for number in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pattern(number), format="rgb24")))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    "kind",
    [
        ("mjpeg", "mjpeg", "yuvj420p"),
        ("mpjpeg", "mjpeg", "yuvj420p"),
        ("smjpeg", "mjpeg", "yuvj420p"),
        ("image2pipe", "png", "rgb24"),
        ("h264", "libx264", "yuv420p"),
    ],
    ids=lambda kind: kind[0],
)
def test_bare_streams_are_read_and_measured(tmp_path, kind):
    assert read_consistently(pictures_in(tmp_path / "video", *kind)) == (list(range(30)), None)


def test_what_opens_other_files_or_does_not_move_is_refused(tmp_path):
    record(tmp_path / "a.ts", range(10))
    for name in ("1.jpg", "2.jpg", "still"):
        pictures_in(tmp_path / name, "mjpeg", "mjpeg", "yuvj420p", count=1)
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n")
    (tmp_path / "%d.jpg").write_text("A pattern.")
    (tmp_path / "notes.txt").write_text("Some words.\n" * 500)
    for name in ("list.m3u8", "%d.jpg", "1.jpg", "still", "notes.txt"):
        with pytest.raises(UnreadableVideo, match="not a video"):
            probe(tmp_path / name)


def test_a_colour_tag_that_cannot_be_converted_is_ignored(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("rawvideo", 25, width=96, height=64, pix_fmt="yuyv422")
        stream.codec_context.colorspace = 8  # YCgCo.
        for number in range(3):
            frame = av.VideoFrame.from_ndarray(pattern(number), format="rgb24").reformat(format="yuyv422")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            container.mux(stream.encode(frame))
    with av.open(str(tmp_path / "a.mkv")) as container:
        assert next(container.decode()).colorspace == 8
    np.testing.assert_allclose(clock(VideoReader(tmp_path / "a.mkv").frames(25, 64)), [0, 1, 2], atol=1)
