import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import evjax
from tests.scenes import write_set

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure(config):
    """Lets every worker, and every command that a test starts, share compiled code. Compiling is most of their time.

    JAX reads these variables when it is imported, so a fixture would set them too late.
    """
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="evjax-compiled-")
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    # On busy cores, BLAS threads mostly wait for each other. Their number also decides a vocabulary's last bits.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real videos and features are not here")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keeps every test out of the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVJAX_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    return SimpleNamespace(
        source=write_set(root / "source", 5, seed=100),
        target=write_set(root / "target", 2, seed=200, pan=1),
        test=write_set(root / "test", 3, seed=300, pan=1),
    )


@pytest.fixture(scope="session")
def small_config():
    """Makes a config that suits the small generated videos."""

    def make(preset="default", **changes):
        config = evjax.config.load(preset)
        evjax.config.override(config, {"motion.height": "96", "motion.encoding.gaussians": "4", **changes})
        return config

    return make


@pytest.fixture(scope="session")
def model_file(sets, small_config, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.evjax"
    evjax.train(sets.target, sets.source, sets.test, config=small_config(), out=path)
    return path
