import numpy as np
import pytest

import evjax
from evjax.io.sets import read_set

X = np.random.default_rng(0).normal(size=(1200, 6))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stored", [X, np.asfortranarray(X), X.astype(">f4"), X.reshape(-1, 2, 3)])
def test_rows_are_read_however_they_are_stored(tmp_path, save, stored):
    save(tmp_path / "a.npz", features_x=stored)
    clips = read_set(tmp_path / "a.npz", labels=False).clips
    assert (len(clips), clips[700].name) == (1200, "700")
    np.testing.assert_array_equal([clip.features["x"].ravel() for clip in clips], X.astype("f4"))


def test_rows_of_one_id_are_one_clip(tmp_path):
    np.savez(tmp_path / "a.npz", features_x=X[[0, 1, 0]], id=list("aba"), label=list("uvw"), group=["", "", "g"])
    assert [(clip.name, clip.labels, clip.group) for clip in read_set(tmp_path / "a.npz").clips] == [
        ("a", ("u", "w"), "g"),
        ("b", ("v",), ""),
    ]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "no array named features_"),
        ({"features_x": X[0]}, r"must be numbers, \[n, d\]"),
        ({"features_x": X[:0]}, "holds no videos"),
        ({"features_x": X, "label": [1, 2]}, "label has the shape"),
        ({"features_x": X[:1], "label": np.array([{}])}, "label holds Python objects"),
        ({"features_x": np.where(np.arange(1200)[:, None] == 900, np.nan, X)}, "NaN.*row 900"),
        ({"features_x": X[:2], "id": ["a", "a"]}, "two rows with different features"),
    ],
)
def test_faults_get_one_line(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(evjax.UserError, match=f"a.npz: .*{message}"):
        read_set(tmp_path / "a.npz")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:999], lambda data: data[:9000] + b"x" + data[9001:], bytes.upper]
)
def test_a_damaged_file_is_refused(tmp_path, damage):
    np.savez(path := tmp_path / "a.npz", features_x=X)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(evjax.UserError, match="damaged"):
        list(read_set(path, labels=False).clips)
