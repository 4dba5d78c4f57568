import dataclasses
import unicodedata
from pathlib import Path

import pytest

from evjax.errors import UserError
from evjax.io.sets import read_joined, read_set
from evjax.io.sets.labels import unify_labels
from evjax.records import BACKGROUND, Clip, VideoSet


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch("clips/run/a.mp4", "clips/run/2024/b.MOV", "clips/jump/c.webm", "clips/loose.avi")
    Path("lists").mkdir()


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def read_list(*lines, **options):
    Path("lists/set.csv").write_text("\n".join(lines), encoding="utf-8")
    return read_set("lists/set.csv", **options).clips


def test_one_video():
    assert read_set("clips/run/a.mp4").clips == (Clip("clips/run/a.mp4", Path("clips/run/a.mp4").resolve()),)


def test_sub_folders_name_the_events_and_litter_is_passed_over():
    touch("clips/run/._a.mp4", "clips/.trash/x.mp4", "clips/__MACOSX/run/a.mp4", "clips/Thumbs.db", "clips/run/a.srt")
    Path("clips/run/loop").symlink_to("..")
    assert [(clip.name, clip.labels) for clip in read_set("clips/").clips] == [
        ("clips/jump/c.webm", ("jump",)),
        ("clips/loose.avi", ()),
        ("clips/run/2024/b.MOV", ("run",)),
        ("clips/run/a.mp4", ("run",)),
    ]


def test_rows_of_one_path_and_span_are_one_clip():
    clips = read_list(
        "path,label,group,start,end",
        "../clips/run/a.mp4,run,,,",
        r"..\clips\jump\c.webm,jump,g2,1:05.1,70",
        "../clips/jump/../run/a.mp4,Jump,g1,0,",
        "../clips/run/a.mp4,RUN,,,",
        "../clips/jump/c.webm,,,65.1,70",
        "../clips/jump/c.webm,,,1,2",
    )
    a, c = Path("clips/run/a.mp4").resolve(), Path("clips/jump/c.webm").resolve()
    assert clips == (
        Clip("../clips/run/a.mp4", a, ("run", "Jump"), "g1"),
        Clip(r"..\clips\jump\c.webm", c, ("Jump",), "g2", 65.1, 70),
        Clip("../clips/jump/c.webm", c, (), "", 1, 2),
    )


def test_accents_match_however_they_are_stored():
    touch(unicodedata.normalize("NFD", "lists/café.mp4"))
    assert read_list("path", unicodedata.normalize("NFC", "café.mp4"))[0].path.exists()


def test_without_labels_nothing_depends_on_them():
    rows = ["../clips/run/a.mp4,run", "../clips/run/a.mp4,background", "../clips/loose.avi,"]
    assert read_list("path,label", *rows, labels=False) == read_list("path", *(row.split(",")[0] for row in rows))
    unlabelled = tuple(dataclasses.replace(clip, labels=()) for clip in read_set("clips").clips)
    assert read_set("clips", labels=False).clips == unlabelled


def test_one_spelling_across_sets():
    def labelled(*labels):
        return VideoSet("set", tuple(Clip(label, Path(label), (label,)) for label in labels))

    given = [labelled("high  five", "KICK", "Background"), labelled("HighFive", "kick ", "kicks")]
    unified = [[clip.labels[0] for clip in each.clips] for each in unify_labels(given, known=["Kick"])]
    assert unified == [["high five", "Kick", BACKGROUND], ["high five", "Kick", "kicks"]]


@pytest.mark.parametrize(
    "written", ["../clips/run/A.mp4", "../clips/runn/a.mp4", "../clips/run/a", "../clips/run/a.avi"]
)
def test_a_missing_path_suggests_its_near_match(written):
    if Path("lists", written).exists():
        pytest.skip("this file system ignores case")
    with pytest.raises(UserError) as caught:
        read_list("path", "../clips/loose.avi", written, "x.mp4", "y.mp4", "y.mp4")
    assert str(caught.value) == (
        f"lists/set.csv, row 3: {written}: no such file (did you mean ../clips/run/a.mp4?); 2 more are missing"
    )


def test_a_path_from_another_machine_suggests_the_file_beside_the_list():
    touch("lists/a.mp4")
    with pytest.raises(UserError, match=r"did you mean a\.mp4\?"):
        read_list("path", r"C:\Users\me\a.mp4")


def test_missing_videos_can_be_left_for_the_caller():
    assert [clip.path.exists() for clip in read_list("path", "x.mp4", "../clips/loose.avi", must_exist=False)] == [0, 1]
    assert read_set("x.mp4", must_exist=False).clips[0].name == "x.mp4"
    with pytest.raises(UserError, match=r"clip: no such file or folder \(did you mean clips\?\)"):
        read_set("clip", must_exist=False)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["path,label"], "holds no videos"),
        (["path,group", "../clips/loose.avi,g", "../clips/loose.avi,h"], "row 3: .* group 'h' here, but in 'g'"),
        (["path,start,end", "../clips/loose.avi,3,2"], "row 2: end"),
        (["path,label", "../clips/loose.avi,run", "../clips/loose.avi,BACKGROUND"], "both 'run' and 'background'"),
    ],
)
def test_faulty_lists(lines, message):
    with pytest.raises(UserError, match=rf"set\.csv.*{message}"):
        read_list(*lines)


@pytest.mark.parametrize(("location", "message"), [("lists", "no videos"), ("a.xlsx", "save it as"), ("", "empty")])
def test_things_that_are_not_sets(location, message):
    touch("a.xlsx")
    with pytest.raises(UserError, match=message):
        read_set(location)


def test_the_size_limit():
    with pytest.raises(UserError, match="limit of 3 videos"):
        read_set("clips", most=3)


def test_a_folder_and_a_list_join_as_one_set(tmp_path):
    for name in ("mine/Dance/a.mp4", "pile/b.mp4"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "next.csv").write_text("path,label\npile/b.mp4,dance \nmine/Dance/a.mp4,DANCE\n")
    joined = read_joined([tmp_path / "mine", tmp_path / "next.csv"])
    assert [(clip.path.name, clip.labels) for clip in joined.clips] == [("a.mp4", ("Dance",)), ("b.mp4", ("Dance",))]
