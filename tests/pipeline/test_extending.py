"""Features, methods and sweeps that a user brings."""

import textwrap

import numpy as np
import pytest

import evjax
from evjax import studies
from tests.commands import refusal, run

CONFIG = """
import evjax
import numpy as np

class Drift(evjax.features.FrameFeature):
    name, rate, length, version = "drift", 12.5, 2, {version}

    def describe(self, frames):
        t, y, x = np.gradient(frames.astype(float))
        return {sign} * np.array([(t * y).sum(), (t * x).sum()]) / max((t * t).sum(), 1)

def get_config():
    config = evjax.config.load("default")
    config.features = (Drift(),)
    return config
"""


def write_config(path, version=1, sign=1):
    path.write_text(textwrap.dedent(CONFIG).format(version=version, sign=sign))
    return path


def test_a_feature_in_a_config_file_runs_in_workers_and_is_never_saved(sets, tmp_path):
    config, model = write_config(tmp_path / "mine.py"), tmp_path / "m"
    assert run("train", "--target", sets.source, "--config", config, "--out", model).returncode == 0
    assert b"gradient" not in model.read_bytes()
    assert "your own feature 'drift'" in refusal("predict", model, sets.source, "--out", tmp_path / "p.csv")
    assert evjax.evaluate(model, sets.source, config=config).map > 0.95
    with pytest.raises(evjax.UserError, match="another version"):
        evjax.predict(model, sets.source, config=write_config(config, version=2))


def test_the_cache_follows_a_features_code(sets, tmp_path):
    video = next(sets.source.glob("rise/*"))
    plus, minus = (evjax.encode(video, config=write_config(tmp_path / "mine.py", sign=sign)) for sign in (1, -1))
    assert plus["drift.vector/L0"][0].any()
    np.testing.assert_allclose(plus["drift.vector/L0"], np.negative(minus["drift.vector/L0"]))


def test_ready_features_of_any_length_have_timelines(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(12) % 2
    steps = 2 * np.eye(2)[labels, None] + rng.normal(0, 0.3, (12, 9, 2))
    steps[:6, 6:] = np.nan
    np.savez(tmp_path / "own", features_x=steps, label=labels, rate=3, length=[6] * 6 + [9] * 6)
    np.savez(tmp_path / "long", features_x=2 * np.eye(2)[np.arange(300) // 200][None], rate=5)
    (segments,) = evjax.predict(evjax.train(tmp_path / "own.npz"), tmp_path / "long.npz", timeline=True).timelines
    assert [each.label for each in segments if each.end - each.start > 5] == ["0", "1"]
    assert (segments[0].end, segments[-1].end) == pytest.approx((40, 60), abs=2)


def test_a_ready_feature_beside_motion_tells_what_motion_cannot(sets, small_config, tmp_path):
    paths = sorted(sets.source.glob("rise/*")) + sorted(sets.test.glob("rise/*"))
    labels = np.arange(len(paths)) % 2
    for name, rows in (("own", slice(5)), ("new", slice(5, None))):
        np.savez(tmp_path / name, features_x=0.5 * np.eye(2)[labels[rows]] - 1, id=list(map(str, paths[rows])))
        listed = zip(paths[rows], labels[rows], strict=True)
        (tmp_path / f"{name}.csv").write_text("path,label\n" + "".join(f"{path},{label}\n" for path, label in listed))
    model = evjax.train(tmp_path / "own.csv", config=small_config(**{"ready.files": str(tmp_path / "own.npz")}))
    assert {"motion.hof/L0", "ready.x"} < set(model.scorer.metrics)
    with pytest.raises(evjax.UserError, match="no id is the path of"):
        evjax.predict(model, tmp_path / "new.csv")
    assert evjax.evaluate(model, tmp_path / "new.csv", overrides={"ready.files": str(tmp_path / "new.npz")}).map == 1


def test_a_method_that_returns_no_fit_gets_one_line(sets, small_config):
    config = small_config()
    config.method = lambda problem, settings: None
    with pytest.raises(evjax.UserError, match="must return a Fit"):
        evjax.train(sets.target, config=config)


@pytest.mark.parametrize("is_useless", [False, True])
def test_a_round_of_compare_scores_as_train_and_predict_do(sets, small_config, tmp_path, is_useless):
    paths = sorted(sets.source.glob("*/*"))
    events = [("rise", "sink", "slide")[row % 3] if is_useless else path.parent.name for row, path in enumerate(paths)]
    (source := tmp_path / "source.csv").write_text("".join(map("{},{}\n".format, paths, events)))
    study = studies.load_study([sets.target, sets.test], source, config=small_config())
    split = studies.Round(np.arange(21), np.arange(21, 30))
    model = evjax.train(sets.target, source, sets.test, config=small_config())
    assert any("does not help" in line for line in model.warnings) == is_useless
    expected = evjax.predict(model, sets.test).scores
    np.testing.assert_allclose(studies.run_round(study, split, small_config())[0], expected, rtol=0.02, atol=1e-4)


def test_a_sweep_with_no_source_shares_its_splits(sets, small_config, tmp_path):
    configs = {"pooled": small_config(method="svm_at"), "auto": small_config()}
    comparison = evjax.compare(sets.source, config=configs, shots=2, rounds=2, out=tmp_path)
    assert (comparison.methods, comparison.ap.shape) == (("pooled", "auto"), (2, 2, 3))
    for labelled, test in comparison.splits:
        assert sorted(comparison.clips[row].labels[0] for row in labelled) == sorted(comparison.events * 2)
        assert len({*labelled, *test}) == 15
    assert len((tmp_path / "splits.csv").read_text().splitlines()) == 31
