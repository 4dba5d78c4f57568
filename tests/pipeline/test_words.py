"""The `best` preset's wiring, with a network that sees only colour."""

import numpy as np
import pytest

import evjax
from evjax.features.networks import embedding
from evjax.io.video import write_video

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


class ColourNetwork:
    logit_scale = 20.0

    def __init__(self, location, revision):
        self.location, self.fingerprint, self.revision = location, location.split("/")[-1], revision or "first"

    def embed_frames(self, frames):
        means = frames.mean((1, 2), dtype="f4")
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    def embed_texts(self, texts):
        return np.array([[0.1 + (colour in text) for colour in COLOURS] for text in texts], "f4")


@pytest.fixture(autouse=True)
def colour_network(monkeypatch):
    monkeypatch.setattr(embedding, "open_network", ColourNetwork)


def write_colours(path, *colours, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    frames = (
        np.full((64, 64, 3), COLOURS[colour] + rng.integers(-30, 30, 3), np.uint8)
        for colour in colours
        for _ in range(8)
    )
    write_video(path, frames, 2)
    return path


@pytest.fixture
def config(small_config):
    return small_config("best", features="dinov2,siglip", **{"pyramid.levels": "0,1"})


@pytest.fixture
def own(tmp_path):
    for seed, (event, colour) in enumerate(2 * list(zip(("fire", "grass", "water"), COLOURS, strict=True))):
        write_colours(tmp_path / "own" / event / f"{seed}.mp4", colour, seed=seed)
    return tmp_path / "own"


def test_descriptions_become_a_prelearned_classifier_that_the_model_keeps(own, config, tmp_path):
    (tmp_path / "words.csv").write_text("Label;Description\nFire;red flames\ngrass;a green lawn\nwater;the blue sea\n")
    for spare in own.glob("*/[3-5].mp4"):
        spare.unlink()  # With two videos an event the kernel is perfect, and the words are not needed.
    evjax.train(own, descriptions=tmp_path / "words.csv", config=config, out=tmp_path / "m")
    model = evjax.load(tmp_path / "m")
    assert len(model.scorer.metrics) == 4
    *events, background = model.scorer.linear["siglip.frame/L0"]
    assert np.argmax(events, 1).tolist() == [0, 1, 2] and not background.any()
    assert evjax.predict(model, write_colours(tmp_path / "new.mp4", "blue", seed=9)).labels == ("water",)


def test_phrases_are_concepts_with_a_timeline(own, config, tmp_path):
    (tmp_path / "phrases.txt").write_text("something red\n\nsomething green\nsomething blue\n")
    evjax.train(own, phrases=tmp_path / "phrases.txt", config=config, out=tmp_path / "m")
    (segments,) = evjax.predict(
        tmp_path / "m", write_colours(tmp_path / "new.mp4", "blue", "red"), timeline=True
    ).timelines
    assert [each.label for each in segments] == ["something blue", "something red"]
    assert segments[0].end == pytest.approx(4, abs=0.6)


def test_other_weights_and_misplaced_words_are_refused(own, config, tmp_path, monkeypatch):
    model = evjax.train(own, config=config)
    (tmp_path / "words.csv").write_text("label,description\nfier,flames\n")
    with pytest.raises(evjax.UserError, match=r"row 2.*did you mean fire"):
        evjax.train(own, descriptions=tmp_path / "words.csv", config=config)
    with pytest.raises(evjax.UserError, match="--config best"):
        evjax.train(own, descriptions=tmp_path / "words.csv")
    monkeypatch.setattr(embedding, "open_network", lambda location, revision: ColourNetwork(f"{location} 2", revision))
    with pytest.raises(evjax.UserError, match="not the weights"):
        evjax.predict(model, own)


def test_descriptions_are_refused_where_they_would_be_ignored(own, config, tmp_path):
    config.method = "amkl"
    with pytest.raises(evjax.UserError, match="no effect"):
        evjax.train(own, descriptions=tmp_path / "words.csv", config=config)


def test_a_model_asks_for_its_own_revision_or_follows_a_moved_folder(own, config, monkeypatch):
    model, asked = evjax.train(own, config=config), set()
    monkeypatch.setattr(embedding, "open_network", lambda *place: asked.add(place) or ColourNetwork(*place))
    moved = evjax.predict(model, own, overrides={"dinov2.model": "/moved/dinov2-small"})
    assert asked == {("/moved/dinov2-small", ""), ("google/siglip-base-patch16-224", "first")}
    np.testing.assert_array_equal(moved.scores, evjax.predict(model, own).scores)


def test_a_new_version_of_the_embeddings_reaches_all_that_is_computed_from_them(own, config, tmp_path, monkeypatch):
    model, counts = evjax.train(own, config=config), []
    video = write_colours(tmp_path / "long.mp4", *COLOURS)
    for version in (1, 1, 2):
        monkeypatch.setattr(embedding, "_VERSION", version)
        evjax.predict(model, video, timeline=True, cache=tmp_path / "cache")
        counts.append(
            [len(list(tmp_path.glob(f"cache/{kind}/*/*"))) for kind in ("embeddings", "encodings", "windows")]
        )
    assert counts == [[2, 2, 1], [2, 2, 1], [4, 4, 2]]
