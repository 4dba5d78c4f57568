import pytest
from threadpoolctl import threadpool_limits

from evjax.io.sets import read_set
from experiments.datasets.lists import write_list


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    """On small matrices and busy cores, BLAS threads spend many times longer waiting for each other than working."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def task(sets, tmp_path_factory):
    """A task's folder, with one round."""
    folder = tmp_path_factory.mktemp("task")
    for name, videos in {"source": sets.source, "target0": sets.target, "test0": sets.test}.items():
        write_list(folder / f"{name}.csv", read_set(videos).clips)
    return folder
