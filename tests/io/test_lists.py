"""Lists and folders mean what was meant, or are refused with the row and the cause."""

import io
import tracemalloc
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest

import evjax
from evjax.errors import UserError
from evjax.io.sets import read_set
from tests.scenes import scene, write_scenes


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch("a.mp4", "b, c d.mp4")


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def read(text, **options):
    Path("set.csv").write_text(text, encoding="utf-8")
    return read_set("set.csv", **options).clips


@pytest.mark.parametrize(
    "text",
    [
        "path,Start (s),Stop (s)\na.mp4,8,12",
        "path,start,duration\na.mp4,8,4",
        "path,from,to\na.mp4,0:08,0:12",
        "path,beginTime,time_end\na.mp4,8,12",
        "path,start,end,start_frame,duration\na.mp4,8,12,200,4",
        "path,start,end,duration\na.mp4,8,,4",
    ],
)
def test_other_names_for_the_times(text):
    assert [(clip.start, clip.end) for clip in read(text)] == [(8, 12)]


def test_columns_that_are_no_times_are_ignored():
    (clip,) = read("path,upload_time,views,frame_rate,score_start,fps\na.mp4,2024-01-02 10:00,7,30,0.5,30")
    assert (clip.is_span, clip.fps) == (False, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,strat,end\na.mp4,8,12", "'strat'.*did you mean start"),
        ("path,start,edn\na.mp4,8,12", "'edn'.*did you mean end"),
        ("path,gruop\na.mp4,anna", "'gruop'.*did you mean group"),
        ("path,start_frame,end_frame\na.mp4,200,300", "'start_frame' looks like a time"),
        ("path,start,End (ms)\na.mp4,8,12000", r"'End \(ms\)' looks like a time"),
        ("path,Anfang\na.mp4,0:08", "'Anfang' looks like a time"),
        ("path,segment\na.mp4,8-12", "'segment' looks like a time"),
        ("path,start,end\na.mp4,0.00556,0.00833", "too short.*fractions of a day"),
        ("path,start,end\na.mp4,8,8.05", "too short"),
        ('path,label\na.mp4,"{""choices"": [""hug""]}"', "not a name"),
        ("path,label\na.mp4,['hug']", "not a name"),
        ("path,label\na.mp4,#N/A", "not a name"),
        ("path,label\na.mp4,hug;kick\na.mp4,hug\na.mp4,kick", "several events"),
        ("a.mp4 0\na.mp4 8 12", "add a header"),
    ],
)
def test_refusals_name_the_row(text, message):
    with pytest.raises(UserError, match=rf"set\.csv, row 2: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("./a.mp4\n\n./b, c d.mp4\n", [(), ()]),
        ("a.mp4 0\r\nb, c d.mp4 1\r\n", [("0",), ("1",)]),
        ('a.mp4,high five\n"b, c d.mp4",kick', [("high five",), ("kick",)]),
        ("a.mp4\thug\nb, c d.mp4\tkick", [("hug",), ("kick",)]),
    ],
)
def test_lists_with_no_header(text, labels):
    assert [(clip.path.name, clip.labels) for clip in read(text)] == list(
        zip(["a.mp4", "b, c d.mp4"], labels, strict=True)
    )


@pytest.mark.parametrize(
    ("times", "cause"), [("00:00:00,00:02:00", "spreadsheet"), ("0,9", "outside"), ("3,", "outside")]
)
def test_a_span_far_outside_its_video_is_refused(model_file, times, cause):
    write_scenes(Path("a.mp4"), scene((2, 0), frames=25))
    Path("set.csv").write_text(f"path,start,end\na.mp4,0,3\na.mp4,{times}")
    with pytest.raises(UserError, match=f"row 3: .*{cause}"):
        evjax.predict(model_file, "set.csv")


def test_folders_of_frames_are_videos_at_a_stated_rate(caplog):
    touch(*(f"set/{event}/one/{kind}_{n}.jpg" for event in "uv" for kind in ("img", "flow_x") for n in range(8, 12)))
    touch("set/u/photos/IMG_1.jpg", "set/u/photos/IMG_2.jpg", "set/u/photos/IMG_70.jpg")
    assert [(clip.name, clip.labels) for clip in read_set("set").clips] == [
        ("set/u/one", ("u",)),
        ("set/v/one", ("v",)),
    ]
    assert "25 frames a second" in caplog.text and "passed over 3 files" in caplog.text
    assert read("path,fps\nset/u/one,30")[0].fps == 30
    assert read("set/u/one 4 7")[0].labels == ("7",)


@pytest.mark.parametrize("inner", [("val/u", "val/v"), ("test",)])
def test_splits_are_not_taken_for_events(inner):
    touch(*(f"set/{folder}/x.mp4" for folder in ("train/u", "train/v", *inner)))
    with pytest.raises(UserError, match="give set/train instead"):
        read_set("set")
    assert len(read_set("set", labels=False).clips) == 2 + len(inner)


def test_folders_that_link_to_each_other_are_walked_once():
    touch(*(f"set/{number}/x.mp4" for number in range(12)), "outside/y.mp4")
    for one, other in np.ndindex(12, 12):
        Path(f"set/{one}/to{other}").symlink_to(f"../{other}")
    for event in "01":
        Path(f"set/{event}/more").symlink_to("../../outside")
    Path("set/0/up").symlink_to("../..")
    found = {clip.name: clip.labels for clip in read_set("set").clips}
    assert found == {f"set/{n}/x.mp4": (str(n),) for n in range(12)} | {"set/0/more/y.mp4": ("0", "1")}


def test_paths_and_groups_match_across_normal_forms():
    joined, apart = (unicodedata.normalize(form, "é") for form in ("NFC", "NFD"))
    touch(f"{joined}/{apart}.mp4")
    (clip,) = read(f"path,group\n{joined}/{joined}.mp4,{apart}\n{apart}/{apart}.mp4,{joined}")
    assert (clip.path.exists(), clip.group) == (True, joined)


def peak_while_refusing(job, message):
    tracemalloc.start()
    with pytest.raises(UserError, match=message):
        job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_list_past_the_limit_is_refused_before_any_path_is_looked_up(monkeypatch):
    Path("set.csv").write_text("path\n" + "a.mp4\n" * 1_000_001)
    monkeypatch.setattr("evjax.io.sets.lists.Clip", None)
    assert peak_while_refusing(lambda: read_set("set.csv"), "limit of 1,000,000 rows") < 5e7


@pytest.mark.parametrize(
    ("shape", "size", "message"),
    [((10**6, 10**6), 100, "damaged"), ((1000, 20_000), 8 * 10**7, "unpack to"), ((1, 2**25), 2**25, "past the limit")],
)
def test_an_oversized_archive_is_refused_from_its_header(shape, size, message):
    header = io.BytesIO()
    layout = {"descr": "|u1" if shape[0] == 1 else "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("features_x.npy", header.getvalue() + bytes(size))
    assert peak_while_refusing(lambda: read_set("a.npz"), message) < 5e6
