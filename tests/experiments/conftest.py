import pytest

from evjax.io.sets import read_set
from experiments.datasets.lists import write_list


@pytest.fixture(scope="session")
def task(sets, tmp_path_factory):
    """A task's folder, with one round."""
    folder = tmp_path_factory.mktemp("task")
    for name, videos in {"source": sets.source, "target0": sets.target, "test0": sets.test}.items():
        write_list(folder / f"{name}.csv", read_set(videos).clips)
    return folder
