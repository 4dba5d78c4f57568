"""How X-CLIP's feature turns videos into snippets, and snippets into the encodings of windows."""

import numpy as np
import pytest

import evjax
from evjax.config.settings import Settings
from evjax.features.choosing import video_features
from evjax.features.networks.keyframes import KeyframeExtractor, list_keyframes, read_snippets
from evjax.features.networks.snippets import covering_snippets
from evjax.io.storage.cache import Cache
from evjax.pipeline.stages.descriptors import extract_descriptors
from evjax.records import Clip
from tests.colour_network import ColourNetwork, write_colours
from tests.commands import identify

SETTINGS = Settings(features=("xclip",))


@pytest.fixture
def network(monkeypatch):
    return ColourNetwork().install(monkeypatch)


@pytest.fixture
def encode(network, tmp_path):
    def encode(path, spans=None, cache="cache"):
        cache, (feature,) = Cache(tmp_path / cache), video_features(SETTINGS)
        video = extract_descriptors(identify(Clip(path.name, path), SETTINGS, cache), SETTINGS)
        encoder = feature.encoder(feature.fit(None), (0,), cache)
        windows = encoder.encode(video, np.array(spans or [[0, video.duration]], float))
        return np.vstack([each["video/L0"] for each in windows])

    return encode


@pytest.mark.parametrize("seconds", [0.5, 1, 15])
def test_a_short_clip_is_one_snippet_of_four_distinct_frames(seconds, encode, network, tmp_path):
    encode(write_colours(tmp_path / "v.mp4", ("red", seconds)))
    (frames,) = network.snippets
    assert frames.shape == (4, 224, 224, 3) and len({frame.tobytes() for frame in frames}) == 4


def test_windows_embed_only_their_own_snippets_once_and_ignore_their_company(encode, network, tmp_path):
    video = write_colours(tmp_path / "v.mp4", ("red", 10), ("blue", 10))
    alone = encode(video, [[9.5, 11.5]])
    assert len(network.snippets) == 2
    red, mixed, blue = encode(video, [[8, 10], [9.5, 11.5], [10, 12]])
    assert len(network.snippets) == 2
    np.testing.assert_allclose(mixed, (red + 3 * blue) / np.linalg.norm(red + 3 * blue), atol=1e-6)
    np.testing.assert_array_equal(encode(video, [[0, 2], [9.5, 11.5], [17, 19]], cache="other")[1:2], alone)


def test_blank_and_unchanged_snippets_cost_nothing(encode, network, tmp_path):
    video = write_colours(tmp_path / "v.mp4", ("green", 8), ("black", 4), ("red", 8), moves=False)
    windows = encode(video, [[start, start + 2] for start in range(0, 20, 2)])
    assert len(network.snippets) == 2
    np.testing.assert_allclose(np.linalg.norm(windows, axis=1), [1] * 4 + [0] * 2 + [1] * 4, atol=1e-6)


def test_noise_is_no_change_but_faint_motion_in_the_dark_is():
    rng, extractor = np.random.default_rng(0), KeyframeExtractor()
    lit = np.tile(np.linspace(40, 200, 224)[:, None, None], (1, 224, 3))
    dark = np.full((2, 224, 224, 3), 8)
    dark[0, 100:130, 50:70] = dark[1, 100:130, 80:100] = 15
    frames = [*(lit + rng.normal(0, 4, lit.shape) for _ in range(3)), *dark, np.full(lit.shape, (0, 0, 255))]
    chunks = list(filter(None, (extractor.push(frame.astype(np.uint8)) for frame in frames)))
    listed = list_keyframes(chunks)
    assert (8 * listed["times"]).tolist() == [0, 3, 4, 5] and listed["is_blank"].tolist() == [False] * 3 + [True]
    first, second = read_snippets(chunks, np.array([[0, 1, 2, 2], [1, 1, 1, 3]]))
    assert np.abs(first[1:3] - dark).mean() < 0.5 and (second[0] == first[1]).all()


@pytest.mark.parametrize(("seconds", "length"), [(0.3, 1), (1.3, 1), (2.5, 2), (40, 2)])
def test_the_snippets_length_follows_the_windows(seconds, length):
    snippets, shares = covering_snippets(3, 3 + seconds, 100)
    assert set(np.diff(snippets).ravel()) == {length} and shares.sum() == pytest.approx(1)
    assert snippets[0, 0] <= 3 and 3 + seconds <= snippets[-1, 1]


def test_phrases_are_concepts_with_a_timeline(network, small_config, tmp_path):
    for event, colour in {"fire": "red", "water": "blue"}.items():
        for seconds in (3, 4):
            write_colours(tmp_path / "own" / event / f"{seconds}.mp4", (colour, seconds))
    (tmp_path / "phrases.txt").write_text("something red\nsomething blue\n")
    config = small_config("best", features="xclip", **{"pyramid.levels": "0,1"})
    evjax.train(tmp_path / "own", phrases=tmp_path / "phrases.txt", config=config, out=tmp_path / "m", workers=1)
    video = write_colours(tmp_path / "new.mp4", ("blue", 4), ("red", 4))
    (segments,) = evjax.predict(tmp_path / "m", video, timeline=True).timelines
    assert [each.label for each in segments] == ["something blue", "something red"]
