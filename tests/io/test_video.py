import os
import pickle
import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from evjax.errors import UnreadableVideo
from evjax.io.video import VideoReader, View, containers, probe, write_video
from evjax.io.video.decoding import Decoder


def pattern(number):
    """96x64, with red at the top left, blue at the top right, a moving square, and a bar that tells `number % 50`."""
    picture = np.full((64, 96, 3), 60, np.uint8)
    picture[:16, :24], picture[:16, 72:] = (255, 0, 0), (0, 0, 255)
    picture[28:40, 8 + number % 50 : 20 + number % 50] = 255
    picture[52:] = 20 + 4 * (number % 50)
    return picture


def clock(frames):
    return [round((frame[56:62].mean() - 20) / 4) for frame in frames]


def encode(path, pictures, *, rate=25, stamps=None, codec="libx264", pix_fmt="yuv420p", edit=None, **options):
    pictures = list(pictures)
    with av.open(str(path), "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as container:
        quality = {"crf": "12"} if codec == "libx264" else {"qmax": "2"}
        stream = container.add_stream(codec, rate, {"g": "20", "bf": "2", "threads": "1"} | quality | options)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        if edit:
            edit(stream)
        for stamp, picture in zip(stamps or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts, frame.time_base = stamp, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def assert_upright(picture):
    np.testing.assert_allclose(picture[5, 5], (255, 0, 0), atol=32)
    np.testing.assert_allclose(picture[5, -5], (0, 0, 255), atol=32)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("video") / "clip.mp4", map(pattern, range(50)))


@pytest.mark.parametrize("rate", [25, 12.5, 7, 60, 0.1])
def test_frame_k_is_on_screen_at_k_over_rate(clip, rate):
    reader = VideoReader(clip)
    assert clock(reader.frames(rate, 64)) == [int(k * 25 / rate) for k in range(int(np.ceil(2 * rate)))]
    assert (reader.duration, reader.warning) == (pytest.approx(2), None)


def test_millisecond_timestamps_do_not_shift_frames(tmp_path):
    path = encode(tmp_path / "a.mkv", map(pattern, range(50)), rate=30)
    assert clock(VideoReader(path).frames(30, 64)) == list(range(50))


def test_a_frame_stays_on_screen_through_a_gap(tmp_path):
    stamps = [*range(10), *range(40, 50)]
    path = encode(tmp_path / "a.mkv", map(pattern, stamps), stamps=stamps)
    assert clock(VideoReader(path).frames(25, 64)) == [*range(10), *[9] * 30, *range(40, 50)]


def test_joined_transport_streams_play_one_after_the_other(tmp_path):
    halves = [encode(tmp_path / f"{n}.ts", map(pattern, range(n, n + 25))).read_bytes() for n in (0, 25)]
    (tmp_path / "joined.ts").write_bytes(b"".join(halves))
    assert clock(VideoReader(tmp_path / "joined.ts").frames(25, 64)) == list(range(50))


def test_b_frames_stamped_in_decoding_order_keep_their_places(tmp_path, clip):
    with av.open(str(clip)) as source, av.open(str(tmp_path / "copy.mp4"), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.pts = packet.dts = number * packet.duration
            packet.stream = stream
            copy.mux(packet)
    assert clock(VideoReader(tmp_path / "copy.mp4").frames(25, 64)) == list(range(50))


@pytest.mark.parametrize(("name", "codec"), [("a.wmv", "wmv2"), ("a.flv", "flv"), ("a.mkv", "mpeg4")])
def test_a_longer_sound_track_is_not_damage(tmp_path, name, codec):
    def add_sound(video):
        sound = video.container.add_stream("aac", 44100, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 3 * 44100), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 44100, 0
        video.container.mux(sound.encode(silence))

    reader = VideoReader(encode(tmp_path / name, map(pattern, range(50)), codec=codec, bf="0", edit=add_sound))
    assert clock(reader.frames(25, 64)) == list(range(50))
    assert reader.warning is None


def test_views_share_a_pass_in_time_order(clip):
    views = [View(12.5, 32), View(2, 64, color=True), View(60, 48)]
    served = list(VideoReader(clip, 0.1, 1.5).sample(views))
    times, counts = [], [0, 0, 0]
    for index, _ in served:
        times.append(counts[index] / views[index].rate)
        counts[index] += 1
    assert times == sorted(times)
    for index, view in enumerate(views):
        alone = list(VideoReader(clip, 0.1, 1.5).frames(*view))
        np.testing.assert_array_equal([frame for i, frame in served if i == index], alone)


def test_frames_are_the_callers_own(clip):
    for frame in VideoReader(clip).frames(100, 64):
        assert frame.dtype == np.uint8 and frame.flags.owndata and frame.flags.c_contiguous and frame.any()
        frame[:] = 0


@pytest.mark.parametrize(
    ("name", "codec"),
    [(name, "libx264") for name in ("a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv", "a.h264")]
    + [("a.avi", "mpeg4"), ("a.mpg", "mpeg2video")],
)
def test_a_span_equals_that_part_of_the_whole(tmp_path, name, codec):
    path = encode(tmp_path / name, map(pattern, range(200)), codec=codec)
    whole = list(VideoReader(path).frames(25, 64))
    assert clock(whole) == [number % 50 for number in range(200)]
    for first, last in [(10, 30), (59, 62), (60, 61), (117, 150), (199, 200)]:
        reader = VideoReader(path, first / 25, last / 25)
        np.testing.assert_array_equal(list(reader.frames(25, 64)), whole[first:last])
        assert (reader.duration, reader.warning) == (pytest.approx((last - first) / 25), None)
    with pytest.raises(UnreadableVideo, match=r"starts at 9 s, but it ends at 8\.00 s"):
        list(VideoReader(path, 9).frames(25, 64))


def test_a_late_start_is_reached_by_seeking(tmp_path):
    with Decoder(encode(tmp_path / "a.mp4", map(pattern, range(200)))) as decoder:
        assert 6 < next(decoder.frames(7.0, lambda *_: True)).time <= 7


def test_a_span_may_be_tiny_or_overrun(clip):
    assert clock(VideoReader(clip, 1, 1.0001).frames(5, 64)) == [25]
    reader = VideoReader(clip, 1.5, 60)
    assert clock(reader.frames(5, 64)) == [37, 42, 47]
    assert (reader.duration, reader.warning) == (pytest.approx(0.5), None)


@pytest.mark.parametrize(("name", "threads"), [("a.mp4", 1), ("a.mkv", 1), ("a.mp4", 3)])
def test_skipping_unseen_frames_changes_no_picture(tmp_path, monkeypatch, name, threads):
    rng = np.random.default_rng(0)
    texture = cv2.blur(rng.integers(0, 256, (64, 300, 3), np.uint8), (3, 3))
    stamps = np.cumsum(rng.choice([1, 1, 1, 2, 5], 120)).tolist()
    pictures = [texture[:, n : n + 96] for n in range(120)]
    path = encode(tmp_path / name, pictures, rate=30, stamps=stamps, bf="3", b_strategy="0")
    with Decoder(path) as decoder:
        assert len(list(decoder.frames(0, lambda *_: False))) < 90

    def read_all():
        readers = [(VideoReader(path, start, threads=threads), rate) for start in (0, 2.5) for rate in (1, 12.5, 15)]
        return [(list(reader.frames(rate, 64)), reader.duration, reader.warning) for reader, rate in readers]

    skipping = read_all()
    monkeypatch.setattr(Decoder, "_can_skip", lambda _: False)
    np.testing.assert_equal(skipping, read_all())


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_pictures_are_upright(tmp_path, turns, mirrored):
    stored = np.rot90(np.fliplr(pattern(0)) if mirrored else pattern(0), -turns)
    path = encode(tmp_path / "a.mp4", [stored], edit=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored))
    assert probe(path)[:2] == (96, 64)
    assert_upright(next(VideoReader(path).frames(1, 32, color=True)))


@pytest.mark.parametrize(
    ("stored", "aspect", "shown"),
    [((96, 64), "1", (48, 32)), ((64, 48), "2", (32, 48)), ((16, 640), "1", (32, 128)), ((8, 16), "1", (32, 64))],
)
def test_the_shorter_side_is_fixed_and_the_other_follows_within_bounds(tmp_path, stored, aspect, shown):
    path = encode(tmp_path / "a.mp4", [np.zeros((*stored, 3), np.uint8)], aspect=aspect)
    assert next(VideoReader(path).frames(1, 32)).shape == shown


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le", "yuv444p", "yuva420p", "bgr0"])
def test_colours_and_greys_span_the_full_range(tmp_path, pix_fmt):
    colours = np.array([[(0, 0, 0), (255, 255, 255), (200, 40, 90), (30, 180, 220)]], np.uint8)
    path = encode(tmp_path / "a.mkv", [colours.repeat(64, 0).repeat(64, 1)], codec="ffv1", pix_fmt=pix_fmt, bf="0")
    (_, grey), (_, rgb) = VideoReader(path).sample([View(1, 8), View(1, 8, True)])
    np.testing.assert_allclose(rgb[4, 4::8], colours[0], atol=3)
    np.testing.assert_allclose(grey[4, 4::8], colours[0] @ [0.299, 0.587, 0.114], atol=1.5)


def test_shrinking_averages_fine_detail_away(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (540, 960, 1), np.uint8).repeat(3, 2)
    path = encode(tmp_path / "a.mkv", [noise], codec="ffv1", bf="0")
    means = noise[..., 0].reshape(45, 12, 80, 12).mean((1, 3))
    np.testing.assert_allclose(next(VideoReader(path).frames(1, 45)), means, atol=2)


def test_interlaced_video_shows_one_moment(tmp_path):
    woven = np.zeros((64, 96, 3), np.uint8)
    woven[::2, :48] = woven[1::2, 48:] = 255
    path = encode(tmp_path / "a.mp4", [woven] * 2, flags="+ildct+ilme")
    frame = next(VideoReader(path).frames(1, 64))
    assert frame[:, :40].min() > 240 and frame[:, 56:].max() < 15


@pytest.mark.parametrize(("transfer", "signal"), [("smpte2084", 0.2997), ("arib-std-b67", 0.2542)])
def test_hdr_is_as_bright_as_its_plain_twin(tmp_path, transfer, signal):
    """Each signal is BT.2100's for 10 nits: a tenth of plain white."""
    grey = np.full((64, 64, 3), round(255 * signal), np.uint8)
    path = encode(tmp_path / "a.mp4", [grey], pix_fmt="yuv420p10le", color_trc=transfer)
    np.testing.assert_allclose(next(VideoReader(path).frames(1, 16)), 255 * 0.1 ** (1 / 2.4), atol=2)


def test_memory_does_not_grow_with_length(tmp_path):
    path = encode(tmp_path / "a.mp4", map(pattern, range(1000)), preset="ultrafast")
    peaks = []
    for end in (4, 40):
        tracemalloc.start()
        assert sum(1 for _ in VideoReader(path, end=end).frames(25, 64)) == 25 * end
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 50_000


def test_a_cut_file_is_used_and_named(tmp_path, clip):
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[: clip.stat().st_size * 3 // 4])
    reader = VideoReader(tmp_path / "cut.mp4")
    assert 5 < len(list(reader.frames(25, 64))) < 45
    assert reader.warning == f"cut short: decodes to {reader.duration:.1f} s of 2.0 s"
    intact = VideoReader(tmp_path / "cut.mp4", end=0.2)
    assert clock(intact.frames(25, 64)) == list(range(5)) and intact.warning is None


def test_reading_carries_on_past_damage(tmp_path, clip):
    with av.open(str(clip)) as container:
        position = list(container.demux())[10].pos
    data = bytearray(clip.read_bytes())
    data[position : position + 8] = b"\xff" * 8
    (tmp_path / "a.mp4").write_bytes(data)
    reader = VideoReader(tmp_path / "a.mp4")
    assert clock(reader.frames(25, 64))[20:] == list(range(20, 50))
    assert reader.warning.startswith("damaged")


@pytest.mark.parametrize(
    "name", ["12:30:05.mp4", "clip%03d.mp4", "what?.mp4", "-dash.mp4", "café 日本#1.mp4", "pipe:0"]
)
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(name, [pattern(0)], 25)
    assert probe(name) == (96, 64, 0.04)


def test_refusals_name_the_file_and_the_cause(tmp_path, clip):
    write_video(tmp_path / "whole.mp4", map(pattern, range(50)), 25)
    contents = {
        "empty.mp4": b"",
        "note.mp4": b"This is a note.",
        "no_index.mp4": (tmp_path / "whole.mp4").read_bytes()[:1500],
        "playlist.mp4": b"ffconcat version 1.0\nfile whole.mp4\n",
        "photo.png": cv2.imencode(".png", pattern(0))[1].tobytes(),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    causes = dict.fromkeys(contents, "not a video") | {"empty.mp4": "empty", "no_index.mp4": "index"}
    causes |= {"absent.mp4": "no such file", ".": "a folder"}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.mp4")
        causes["pipe.mp4"] = "pipe"
    for name, cause in causes.items():
        with pytest.raises(UnreadableVideo) as caught:
            probe(tmp_path / name)
        error = pickle.loads(pickle.dumps(caught.value))
        assert error.path == tmp_path / name and cause in error.cause


@pytest.mark.parametrize(("limit", "value"), [("MAX_PIXELS", 96 * 63), ("MAX_HOURS", 1 / 3600)])
def test_limits_are_checked_from_the_headers(clip, monkeypatch, limit, value):
    monkeypatch.setattr(containers, limit, value)
    with pytest.raises(UnreadableVideo, match="past the limit"):
        probe(clip)


@pytest.mark.parametrize("width", [90, 95, 96])
def test_the_same_frames_give_the_same_bytes(width, tmp_path):
    rng, written = np.random.default_rng(0), set()
    for _ in range(12):
        [rng.bytes(size) for size in rng.integers(1000, 400_000, 20)]  # Freed memory must not reach the file.
        write_video(tmp_path / "a.mp4", (pattern(number)[:, :width] for number in range(20)), 12.5)
        written.add((tmp_path / "a.mp4").read_bytes())
    assert len(written) == 1


def test_written_videos_read_back(tmp_path):
    write_video(tmp_path / "a.mp4", (pattern(number)[:, :95] for number in range(20)), 12.5)
    assert probe(tmp_path / "a.mp4") == (95, 64, pytest.approx(1.6))
    frames = list(VideoReader(tmp_path / "a.mp4").frames(12.5, 64, color=True))
    assert clock(frames) == list(range(20))
    assert_upright(frames[0])


WHOLE_PATTERN = """anim.gif audio_cover.mp4 audio_longer.mkv av1.mp4 cover_first.mp4 h264.mp4 hevc_10bit.mov
latin1_tag.avi mirrored.mp4 nonsquare.mp4 nonsquare_container_only.mkv odd_97x65.mp4 odd_97x65_420.avi
raw_no_timestamps.h264 res_change.ts rot90.mp4 rot180.mp4 rot270.mp4 rot90_sar.mp4 vp9.webm grey.mkv hevc_hlg.mov"""
SHOWN = dict.fromkeys(WHOLE_PATTERN.split(), range(50)) | {
    "mpeg2_interlaced.mpg": range(49),
    "one_frame.mp4": [0],
    "slow_5fps.mp4": np.repeat(range(2, 50, 5), 5),
    "trimmed_editlist.mp4": range(15, 50),
    "vfr.mp4": [*range(25), *np.repeat(range(25, 50, 5), 5)[:-1], 49],
    "vfr_gap.mp4": [*range(10), *[9] * 30, *range(40, 50)],
}


@pytest.mark.parametrize("name", SHOWN)
def test_odd_but_healthy_videos(shared_data, name):
    reader = VideoReader(shared_data / "odd_videos" / name)
    frames = list(reader.frames(25, 64))
    assert reader.warning is None
    np.testing.assert_allclose(clock(frames), SHOWN[name], atol=2 if "hlg" in name else 0)
    assert {frame.shape for frame in frames} == {(64, 192 if "container_only" in name else 96)}
    if name != "grey.mkv":
        assert_upright(next(reader.frames(1, 64, color=True)))


@pytest.mark.parametrize("name", ["cut.avi", "cut.webm", "cut_faststart.mp4"])
def test_odd_videos_that_are_cut_short(shared_data, name):
    reader = VideoReader(shared_data / "odd_videos" / name)
    assert clock(reader.frames(25, 64))[:15] == list(range(15))
    assert reader.warning.startswith("cut short") and reader.warning.endswith("of 2.0 s")


@pytest.mark.parametrize(
    ("name", "cause"), [("audio_only.mp4", "sound"), ("audio_only_cover.mp4", "sound"), ("cut_no_index.mp4", "index")]
)
def test_odd_videos_that_are_refused(shared_data, name, cause):
    with pytest.raises(UnreadableVideo) as caught:
        probe(shared_data / "odd_videos" / name)
    assert cause in caught.value.cause
