import io
import json
import zipfile

import numpy as np
import pytest

import evjax
from evjax.io.storage.atomic import replacing, write_files
from evjax.io.storage.cache import Cache
from evjax.io.storage.model_file import MODEL
from evjax.io.storage.outputs import Outputs


def test_a_failed_write_leaves_the_earlier_file_and_no_litter(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with pytest.raises(evjax.UserError, match="cannot be written"):
        write_files({path: b"later", path / "impossible": b""})
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_outputs_that_cannot_be_written_are_refused_early(tmp_path):
    given = tmp_path / "list.csv"
    given.touch()
    for path, cause in [(tmp_path, "is a folder"), (given, "is an input"), (given / "x", "is not a folder")]:
        with pytest.raises(evjax.UserError, match=cause):
            Outputs([(path, MODEL)], [given])


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: data[:300] + b"x" + data[301:], lambda _: b""]
)
def test_a_damaged_cache_entry_is_made_again(tmp_path, damage):
    entry = Cache(tmp_path).entry("encodings", "key")
    entry.arrays(lambda: {"a": np.zeros(100)})
    assert not entry.arrays(lambda: {"a": np.ones(100)})["a"].any()
    entry.path.write_bytes(damage(entry.path.read_bytes()))
    assert entry.header() is None
    assert entry.arrays(lambda: {"a": np.ones(100)})["a"].all()


def rewritten(model_file, path, changes):
    with zipfile.ZipFile(model_file) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name, lambda data: data)(old.read(name)))
    return path


def test_a_model_survives_saving_byte_for_byte(model_file, tmp_path):
    evjax.save(evjax.load(model_file), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_file.read_bytes()


def test_a_pickle_in_a_model_is_refused(model_file, tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    with pytest.raises(evjax.UserError, match="damaged"):
        evjax.load(rewritten(model_file, tmp_path / "m", {"scorer/classifier/0.npy": lambda _: pickled.getvalue()}))


def test_a_huge_stated_shape_is_refused(model_file, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**7)})
    with pytest.raises(evjax.UserError, match="damaged"):
        evjax.load(rewritten(model_file, tmp_path / "m", {"scorer/classifier/0.npy": lambda _: header.getvalue()}))


def test_a_newer_format_says_so(model_file, tmp_path):
    newer = {"header.json": lambda data: json.dumps(json.loads(data) | {"version": 99})}
    with pytest.raises(evjax.UserError, match="format 99, newer"):
        evjax.load(rewritten(model_file, tmp_path / "m", newer))


@pytest.mark.parametrize("keep", [0, 100, -100])
def test_a_cut_model_is_refused(model_file, tmp_path, keep):
    (tmp_path / "cut").write_bytes(model_file.read_bytes()[:keep])
    with pytest.raises(evjax.UserError, match="cut: not an evjax model"):
        evjax.load(tmp_path / "cut")


def test_a_finished_file_sweeps_away_its_own_drafts_only(tmp_path):
    with replacing(tmp_path / "a") as slower, replacing(tmp_path / "b") as other:
        slower.write(b"slower")
        other.write(b"other")
        write_files({tmp_path / "a": b"faster"})
        assert len(list(tmp_path.glob(".*"))) == 1
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"faster", "b": b"other"}


def test_a_draft_that_vanishes_is_not_taken_for_success(tmp_path):
    (tmp_path / "a").write_text("earlier")
    with pytest.raises(evjax.UserError, match="cannot be written"), replacing(tmp_path / "a"):
        next(tmp_path.glob(".*")).unlink()
