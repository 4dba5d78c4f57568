"""Answers go into a user's list, and the rest of it stays as it was written."""

import pytest

from evjax import UserError
from evjax.io.sets import read_set
from evjax.io.sets.editing import LabelList, span_of
from evjax.records import Clip


@pytest.fixture
def clip(tmp_path):
    for name in ("a.mp4", "b, c.mp4"):
        (tmp_path / name).touch()
    return lambda label, start=0.0, end=None, name="b, c.mp4": Clip(name, tmp_path / name, (label,), "", start, end)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "path,label\na.mp4,hug",
        '\ufeffMy labels\r\n\r\nPath;Label;Notes\r\na.mp4;hug;"two\r\nlines; and more"\r\n\r\n',
        "label\tpath\tStart (s)\tduration\nhug\ta.mp4\t0:01\t2\n",
        "path\n",
    ],
)
def test_an_answer_is_added_and_taken_back_whatever_the_layout(text, clip, tmp_path):
    (path := tmp_path / "labels.csv").write_bytes(text.encode())
    labels = LabelList(path)
    earlier, answer = labels.clips(), clip("=café; au lait", 2.5, 4.25)
    change = labels.put(answer)
    assert list(read_set(path).clips) == labels.clips() == [*earlier, answer]
    written = path.read_bytes().decode("utf-8-sig")
    assert "'=café" in written
    assert all(line in written for line in text.lstrip("\ufeff").splitlines())
    assert "\r\n" not in text or "\n" not in written.replace("\r\n", "")
    labels.revert(change)
    assert path.read_bytes() == (text or "path,label,start,end\n").encode()


def test_changing_a_row_keeps_its_notes_and_its_neighbours(clip, tmp_path):
    (path := tmp_path / "labels.csv").write_text(
        "path,label,start,end,note\na.mp4,hug,1,3,keep me\na.mp4 , kick,0:05,7,\n"
    )
    labels = LabelList(path)
    labels.put(clip("push", 1.5, 3, "a.mp4"), [span_of(clip("", 1, 3, "a.mp4"))])
    assert path.read_text().splitlines()[1:] == ["a.mp4,push,1.5,3,keep me", "a.mp4 , kick,0:05,7,"]
    labels.put(None, [span_of(clip("", 5, 7, "a.mp4"))])
    assert [each.labels for each in labels.clips()] == [("push",)]


def test_a_row_that_was_added_by_hand_meanwhile_is_never_lost(clip, tmp_path):
    labels = LabelList(path := tmp_path / "labels.csv")
    change = labels.put(clip("hug"))
    path.write_text(path.read_text() + "a.mp4,kick,,\n")
    with pytest.raises(UserError, match="has been edited"):
        labels.revert(change)
    labels.put(clip("push"))
    assert [each.labels for each in labels.clips()] == [("push",), ("kick",)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.csv", b"a.mp4 hug\n", "needs a header row"),
        ("l.csv", b"path,label\ngone.mp4,hug\n", "row 2: gone.mp4: no such video"),
        ("l.csv", "path,label\na.mp4,café\n".encode("cp1252"), "not UTF-8"),
        ("l.csv", b"path,label\na.mp4,\n", "row 2: a.mp4: it has no label"),
        ("a.mp4", b"a video", "ends in .csv"),
    ],
)
def test_a_list_that_cannot_take_answers_is_refused_untouched(name, content, cause, clip, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        LabelList(tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


def test_the_open_rows_of_a_list_of_suggestions_stay_and_raise_no_warning_at_each_answer(clip, tmp_path, caplog):
    (path := tmp_path / "next.csv").write_text("path,label,start,end,predicted\na.mp4,hug,0,1,hug\na.mp4,,2,3,hug\n")
    LabelList(path).put(clip("kick"))
    assert not caplog.text and "a.mp4,,2,3,hug" in path.read_text()
