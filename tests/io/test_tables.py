import csv
import io

import numpy as np
import pytest

from evjax.errors import UserError
from evjax.io.sets.tables import read_table, table_bytes


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        rows = read_table(tmp_path / "list.csv", ["path"], ["concept", "start", "end"])
        return [(row.cells["path"], row.cells["concept"], *row.span()) for row in rows]

    return read


@pytest.mark.parametrize(
    "content",
    [
        "path,concept,start,end\na b.mp4,café,65.5,70\nc.mp4,,,\n",
        "\ufeffpath,concept,start,end\r\na b.mp4,café,65.5,70\r\nc.mp4",
        "path,concept,start,end\ra b.mp4,café,65.5,70\rc.mp4,,,\r",
        "sep=;\npath;concept;start;end\na b.mp4;café;65,5;70\nc.mp4;;;\n",
        "path\tconcept\tstart\tend\na b.mp4\tcafé\t1:05,5\t0:01:10\nc.mp4\t\t\t\n",
        ' Path , CONCEPT ,Start (s),end_time\n a b.mp4\xa0, "café" , 1:05.5 ,70 s\nc.mp4, , , \n',
        'Clips; path, March,,\n\npath,concept,start,end,\n,,,\na b.mp4,café,"65,5",70,\n\nc.mp4,,,,\n,,,\n',
        'notes,end,start,concept,path\n"x;y,\nz",70,65.5,café,a b.mp4\n,,,,c.mp4\nChecked in May\n',
        "path,concept,start,end\na b.mp4,café,65.5,70\npath,concept,start,end\nc.mp4,,,\n",
    ],
)
def test_lists_as_people_save_them(read, content):
    assert read(content) == [("a b.mp4", "café", 65.5, 70), ("c.mp4", "", 0, None)]


@pytest.mark.parametrize(
    "time", ["1234,5", "1,234.5", "1.234,5", "1\xa0234,5", "1.2345E+03", "20:34.5", "00:20:34,500"]
)
def test_spellings_of_a_time(read, time):
    assert read(f"path;start\na.mp4;{time}") == [("a.mp4", "", 1234.5, None)]


def test_a_lone_column_keeps_its_punctuation(read):
    assert [row[0] for row in read('path\na, b;c.mp4\n"d,e.mp4"\n')] == ["a, b;c.mp4", "d,e.mp4"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("path\né.mp4".encode("cp1252"), "not UTF-8"),
        ("path\na.mp4".encode("utf-16-le"), "not UTF-8"),
        ("file,concept\na.mp4,x", "no header row names 'path'; the file begins 'file,concept'"),
        ("path,Path\na,b", "row 1: 2 columns are called 'path'"),
        ("Title\n\npath,concept\n\n,x", "row 5: the path is empty"),
        ("path,start\na.mp4,65,5", "row 2: it has more cells than the header"),
        ('path,notes\na.mp4,"open\nb.mp4,\n', "row 2: a quote"),
        pytest.param('path,notes\na.mp4,"open\n' + "b.mp4,\n" * 30_000, "row 2: a quote", id="long-open-quote"),
        ("path,start,end\na.mp4,5,5", r"row 2: end \(5 s\) is not after start"),
        ('path,start\na.mp4,"1,234"', "row 2: start '1,234' is ambiguous"),
        ("path;start;end\na.mp4;0,5;1.234", "row 2: end '1.234' is ambiguous"),
        *[(f"path,start\na.mp4,{time}", "row 2: start .* is not a time") for time in ("-1", "nan", "1:75", "1:60:00")],
    ],
)
def test_faults_name_the_row_and_the_cause(read, content, message):
    with pytest.raises(UserError, match=rf"list\.csv.*{message}"):
        read(content)


def test_formulas_stay_text_and_read_back(read):
    texts = ["=1+1", "+a", "-dash.mp4", "@x", "\t=x", " =x", "'=x", "''-x", "'plain", 'a,"b"', "a\nb", "-1", "x"]
    written = table_bytes(["path", "concept", "=score"], [(text, text, -0.5) for text in texts]).decode()
    cells = {cell for row in csv.reader(io.StringIO(written)) for cell in row}
    assert {cell for cell in cells if cell.lstrip()[0] in "=+-@"} == {"-1", "-0.5"}
    assert [row[:2] for row in read(written)] == [(text, text) for text in texts]


def test_numbers_stay_numbers():
    written = table_bytes(list("abcde"), [(-3, np.float32(-0.25), -1e-7, "-0.500", None)]).decode()
    assert written == "a,b,c,d,e\n-3,-0.25,-1e-07,-0.500,\n"
