"""Clips, subtitles and links."""

import dataclasses
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import evjax
from evjax.io.video import VideoReader, probe, write_excerpt, write_video
from evjax.io.video.sound import SAMPLE_RATE, read_sound
from evjax.pipeline.outputs.exports import subtitles
from evjax.records import Segment
from tests.scenes import MOVES, scene, write_scenes


@pytest.fixture
def pile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, move in (("a/x.mp4", "rise"), ("b/x.mp4", "rise"), ("b/y.mp4", "sink"), ("b/still.mp4", "rest")):
        write_scenes(
            Path("pile", name), *(scene(MOVES[each], 7, pan=each != "rest") for each in ("rest", move, "rest"))
        )
    return Path("pile")


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*") if not path.is_dir())


def test_exports_agree_with_the_timeline_and_leave_the_originals(pile, model_file):
    before = {path: path.read_bytes() for path in pile.rglob("*.mp4")}
    found = evjax.predict(model_file, pile, timeline=True, clips="clips", subtitles=pile, sort="sorted")
    assert found.labels == ("rise", "background", "rise", "sink")
    assert listing("sorted") == ["background/still.mp4", "rise/x (2).mp4", "rise/x.mp4", "sink/y.mp4"]
    assert Path("sorted/rise/x (2).mp4").resolve() == (pile / "b/x.mp4").resolve()
    moments = [[each for each in timeline if each.label != "background"] for timeline in found.timelines]
    assert len(listing("clips")) == sum(map(len, moments))
    for clip, own in zip(found.clips, moments, strict=True):
        assert clip.path.with_suffix(".srt").read_bytes() == subtitles(own)
    (sink,) = (each for each in moments[-1] if each.label == "sink")
    assert probe(next(Path("clips/sink").glob("001_y_*"))).duration == pytest.approx(sink.end - sink.start, abs=0.1)
    assert before == {path: path.read_bytes() for path in pile.rglob("*.mp4")}


def test_a_new_export_replaces_the_last_and_nothing_of_the_users(pile, model_file):
    evjax.predict(model_file, pile, subtitles="out", sort="out")
    Path("out/sink/y.mp4").unlink()
    Path("out/sink/y.mp4").write_text("mine")
    evjax.predict(model_file, pile / "b/y.mp4", subtitles="out", sort="out")
    assert listing("out") == ["sink/y (2).mp4", "sink/y.mp4", "y.srt"]
    Path("out/y.srt").write_text("edited")
    with pytest.raises(evjax.UserError, match=r"y\.srt: it exists"):
        evjax.predict(model_file, pile / "b/y.mp4", subtitles="out")
    assert [Path(name).read_text() for name in ("out/y.srt", "out/sink/y.mp4")] == ["edited", "mine"]


def test_no_name_leads_outside_the_folder(pile, model_file):
    model = dataclasses.replace(evjax.load(model_file), events=("../up", "/<i>{x}", ".."))
    evjax.predict(model, pile, sort="deep/out", subtitles="texts")
    assert sorted(path.name for path in Path("deep").glob("*/[!.]*")) == ["_._up", "__i_{x}", "background"]
    assert not set("<{") & set(Path("texts/b/y.srt").read_text())
    Path("trap").mkdir()
    Path("trap/background").symlink_to(pile.absolute())
    with pytest.raises(evjax.UserError, match="leads out of trap"):
        evjax.predict(model, pile, sort="trap")


def test_mistaken_outputs_are_refused(pile, model_file):
    with pytest.raises(evjax.UserError, match="use --subtitles"):
        evjax.predict(model_file, pile, timeline="x.SRT")
    with pytest.raises(evjax.UserError, match="inside pile"):
        evjax.predict(model_file, pile, clips=pile / "found")


@pytest.mark.parametrize(
    "form", ["x.mp4", "-c:v mpeg2video -c:a mp2 x.ts", "-c:a flac -ac 1 -ar 22050 -output_ts_offset 30 x.mkv"]
)
def test_an_excerpt_keeps_its_sound_in_step_with_its_picture(form, tmp_path):
    """The picture is white, and a tone sounds, from 5 s to 5.4 s."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    times = np.arange(8 * SAMPLE_RATE) / SAMPLE_RATE
    tone = (20_000 * np.sin(2 * np.pi * 440 * times) * ((times >= 5) & (times < 5.4))).astype(np.int16)
    frames = (np.full((49, 65, 3), 255 * (125 <= number < 135), np.uint8) for number in range(200))
    write_video(tmp_path / "first.mp4", frames, 25, np.column_stack([tone, tone]))
    subprocess.run(["ffmpeg", "-v", "error", "-i", "first.mp4", *form.split()], cwd=tmp_path, check=True)
    write_excerpt(tmp_path / form.split()[-1], 4.0, 6.0, None, excerpt := tmp_path / "excerpt.mp4")
    white = np.flatnonzero([frame.mean() > 128 for frame in VideoReader(excerpt).frames(25, 48)])
    loud = np.flatnonzero(abs(read_sound(excerpt, 0, 2)[:, 0]) > 5000) / SAMPLE_RATE
    assert (probe(excerpt), white[0], len(white)) == ((64, 48, pytest.approx(2)), 25, 10)
    assert loud[[0, -1]] == pytest.approx([1, 1.4], abs=0.04)


def test_a_caption_is_one_line():
    assert subtitles([Segment(0, 1, "a\n\n2\nb", 1)]).decode().splitlines()[2] == "a 2 b (1.00)"
