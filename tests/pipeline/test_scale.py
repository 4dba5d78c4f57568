"""Sets of ready features that are learned in shards, predicted as a stream, and shared among devices."""

import json
import os
import subprocess
import sys
import tracemalloc
from collections import deque

import numpy as np
import pytest

import evjax
from evjax.methods import shards


def write_features(path, labels, seed, dim=16):
    rng = np.random.default_rng(seed)
    np.savez(
        path, features_x=(2.5 * np.eye(dim)[labels] + rng.normal(size=(len(labels), dim))).astype("f4"), label=labels
    )
    return path


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    """The last event has only two source videos."""
    folder = tmp_path_factory.mktemp("ready")
    sizes = {"target": np.arange(12) % 4, "source": np.append(np.arange(178) % 3, [3, 3]), "test": np.arange(200) % 4}
    return [write_features(folder / f"{name}.npz", labels, seed) for seed, (name, labels) in enumerate(sizes.items())]


@pytest.mark.parametrize("method", ["auto", "amkl", "svm_t"])
def test_shards_learn_nearly_as_well_as_the_whole(ready, small_config, method):
    target, source, tests = ready
    whole, split = (evjax.train(target, source, config=small_config(method=method, shard=n)) for n in ("200", "50"))
    assert evjax.evaluate(split, tests).map > evjax.evaluate(whole, tests).map - 0.03 > 0.6
    assert len(evjax.audit(split)) == 180


@pytest.mark.parametrize("seed", range(5))
def test_every_video_is_in_a_shard_and_every_shard_has_every_class(seed):
    rng = np.random.default_rng(seed)
    shown, is_target = rng.random((6, 3000)) < rng.random((6, 1)) ** 4 + 0.002, rng.random(3000) < 0.02
    dealt = shards.deal(np.where(shown, 1, -1), is_target, 500, seed)
    assert set(np.concatenate(dealt)) == set(range(3000))
    for rows in dealt:
        assert len(set(rows)) == len(rows) < 650
        assert shown[:, rows].any(1).all() and is_target[rows].any()


def test_predicting_more_takes_no_memory_for_their_features_or_scores(tmp_path):
    model = evjax.train(write_features(tmp_path / "own.npz", np.arange(40) % 20, 0, 256))
    peaks = []
    for count in (10, 2000, 6000):
        pile = write_features(tmp_path / "pile.npz", np.arange(count) % 20, 1, 256)
        tracemalloc.start()
        deque(evjax.predict_each(model, pile, out=tmp_path / "p.csv"), 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 6001
    assert peaks[2] - peaks[1] < 4000 * 400  # A video's id is held; its features alone would be 1,024 bytes.


ON_DEVICES = """
import json, sys, tempfile
import jax, numpy as np
import evjax
from evjax.config.settings import Pyramid
from evjax.ops import sharding
from evjax.pipeline.stages.distances import SupportDistances

target, source, tests = sys.argv[1:]
found, used = {}, []
sharded = sharding._sharded
sharding._sharded = lambda function, *rest: used.append(function.__name__) or sharded(function, *rest)
for method in ("amkl", "asvm"):
    config, cache = evjax.config.load("default"), tempfile.mkdtemp()
    config.method = method
    found[method] = evjax.predict(evjax.train(target, source, config=config, cache=cache), tests).scores.tolist()
sets = {"a": [np.random.default_rng(n).random((1, 1 + n % 2, 5), "f4") for n in range(70)]}
found["emd"] = SupportDistances(sets, {"a": "emd"}, Pyramid())(sets, same=True).tolist()
print(json.dumps([found, sorted(set(used))]))
"""


def test_three_devices_give_the_results_of_one(ready, tmp_path):
    def start(devices):
        settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-c", ON_DEVICES, *ready]
        return subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE)

    (one, _), (three, shared) = (json.loads(process.communicate()[0]) for process in [start(1), start(3)])
    assert shared == ["_distances", "fit_amkl", "fit_bank_svms", "prelearn"]
    np.testing.assert_array_equal(three["emd"], one["emd"])
    for method in ("amkl", "asvm"):
        np.testing.assert_allclose(three[method], one[method], atol=5e-3)
