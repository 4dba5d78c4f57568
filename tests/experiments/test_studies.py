import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from scipy.spatial.distance import cdist

from experiments import archives

ROOT = Path(__file__).parents[2]
CLASSES = np.arange(48) % 3


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A small zip in the layout of the authors' archive: 18 consumer videos, then 30 from the web."""
    folder, rng = tmp_path_factory.mktemp("archive") / "distance_matrix", np.random.default_rng(0)
    (folder / "TRAINING_IND").mkdir(parents=True)
    for name in ("SIFT_L0", "SIFT_L1", "STIP_L0", "STIP_L1"):
        points = 3 * np.eye(3)[CLASSES] + rng.normal(size=(48, 3))
        savemat(folder / f"dist_{name}.mat", {"distMat": cdist(points, points)})
    savemat(folder / "labels.mat", {"labels": 2 * np.eye(3)[CLASSES] - 1})
    for number, own in enumerate([np.arange(6), np.arange(12, 18)], 1):
        split = {"training_ind": np.r_[own, 18:48] + 1, "test_ind": np.setdiff1d(np.arange(18), own) + 1}
        savemat(folder / "TRAINING_IND" / f"{number}.mat", split)
    return Path(shutil.make_archive(folder, "zip", folder.parent, folder.name))


@pytest.mark.parametrize("suffix", [".zip", ""])
def test_the_authors_layout_is_read(archive, suffix):
    study, rounds = archives.duan_archive(archive.with_suffix(suffix))
    assert study.distances.shape == (4, 48, 48)
    assert study.is_target.tolist() == [True] * 18 + [False] * 30
    np.testing.assert_array_equal(study.labels.argmax(0), CLASSES)
    assert (rounds[1].labelled.tolist(), rounds[1].test.tolist()) == (list(range(12, 48)), list(range(12)))


@pytest.mark.parametrize("study", ["methods_by_feature", "alignment", "priors", "convergence", "label_count"])
def test_a_study_writes_a_table_and_a_figure(study, archive, tmp_path):
    command = [sys.executable, "-m", f"experiments.{study}", f"--archive={archive}", f"--out={tmp_path}", "--rounds=1"]
    subprocess.run(command, cwd=ROOT, check=True)
    table = (tmp_path / f"{study}.md").read_text()
    assert "±" in table
    assert "nan" not in table
    assert (tmp_path / f"{study}.png").read_bytes().startswith(b"\x89PNG")
