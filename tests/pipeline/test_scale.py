"""Sets of ready features that are learned in shards, predicted as a stream, and shared among devices."""

import json
import os
import subprocess
import sys
import tracemalloc
from collections import deque

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import evjax
from evjax.methods import shards
from evjax.methods.auto import tiled
from evjax.methods.auto.kernel import MixedKernel
from evjax.records import LargeProblem, Problem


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
    assert any("the mean of 4 shards" in line for line in split.warnings) == (method != "auto")


@pytest.mark.parametrize("with_source", [True, False])
def test_auto_solves_a_large_problem_alike_directly_and_in_tiles(with_source, ready, small_config, monkeypatch):
    target, source, tests = ready
    sets = (target, source, tests) if with_source else (source, None, tests)
    whole, direct = (evjax.train(*sets, config=small_config(shard=n)) for n in ("200", "50"))
    for name, value in {"_MOST_DIRECT": 0, "_SIDE": 64, "_MOST_KEPT": 5 * 2 * 64**2, "_LANDMARKS": 32}.items():
        monkeypatch.setattr(tiled, name, value)
    iterative = evjax.train(*sets, config=small_config(shard="50"))
    np.testing.assert_allclose(*(evjax.predict(each, tests).scores for each in (direct, iterative)), atol=0.03)
    assert evjax.evaluate(direct, tests).map > evjax.evaluate(whole, tests).map - 0.03


@pytest.mark.parametrize("most_direct", [0, 1000])
def test_a_tiled_solve_is_that_of_the_covariance_in_float64(most_direct, monkeypatch):
    for name, value in {"_MOST_DIRECT": most_direct, "_SIDE": 64, "_LANDMARKS": 32, "_TOLERANCE": 1e-5}.items():
        monkeypatch.setattr(tiled, name, value)
    rng = np.random.default_rng(0)
    x, targets, groups = rng.normal(size=(150, 6)), rng.normal(size=(150, 3)), rng.integers(0, 40, 150)
    is_target, mask, distances = rng.random(150) < 0.3, rng.random(150) < 0.8, cdist(x, x).astype("f4")
    kernel, noises, shared = (
        1.5 * np.exp(-0.1 * distances.astype(float) ** 2),
        rng.uniform(0.2, 1, 150),
        0.5 * ~is_target,
    )
    problem = LargeProblem.of(Problem(distances[None], np.ones((1, 150)), is_target, groups))
    mixed = MixedKernel(kernel, np.zeros(1, "i4"), np.full(1, 0.1, "f4"), np.full(1, 1.5, "f4"), 0)
    tiles = tiled.TiledKernel(problem, mixed, rng.permutation(150), lambda items, *_: items)
    coef, has_converged = tiled.Covariance(tiles, is_target, 0.7, noises, groups, shared).solve(targets, mask)
    covariance = np.where(is_target[:, None] == is_target, kernel + 1, 0.7 * kernel) + np.diag(noises)
    covariance += np.sqrt(np.outer(shared, shared)) * (groups[:, None] == groups)
    np.testing.assert_allclose(coef[mask], np.linalg.solve(covariance[mask][:, mask], targets[mask]), atol=0.01)
    assert has_converged and not coef[~mask].any()


def test_a_large_source_is_audited_and_a_rare_event_stands_out_from_an_open_pile(small_config, tmp_path):
    labels = np.arange(400) % 2
    source = write_features(tmp_path / "source.npz", labels, 0)
    np.savez(source, features_x=np.load(source)["features_x"], label=labels ^ (np.arange(400) < 20))
    kinds = np.where(np.arange(300) < 20, labels[:300], 2 + np.arange(300) % 14)
    target, pile = write_features(tmp_path / "own.npz", labels[:8], 1), write_features(tmp_path / "pile.npz", kinds, 2)
    model = evjax.train(target, source, pile, config=small_config(**{"shard": "100", "auto.pile": "open"}))
    assert sum(int(each.path) < 20 for each in evjax.audit(model)[:20]) >= 13
    is_alarm = np.array(evjax.predict(model, pile).labels) != "background"
    assert is_alarm[:20].mean() > 0.25 > 0.08 > is_alarm[20:].mean()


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
