"""Videos in which nothing moves are learned from their colour and texture."""

import numpy as np
import pytest

import evjax
from evjax.io.video import write_video

COLOURS = {"lawn": (40, 160, 50), "sea": (30, 80, 190)}


def write_still(path, colour, seed, contrast=40):
    path.parent.mkdir(parents=True, exist_ok=True)
    texture = np.random.default_rng(seed).uniform(-contrast, contrast, (12, 16, 1)).repeat(8, 0).repeat(8, 1)
    write_video(path, [(colour + texture).clip(0, 255).astype(np.uint8)] * 12, 12)


def test_still_videos_are_learned_from_how_they_look(tmp_path, caplog):
    for seed, (part, event, number) in enumerate((p, e, n) for p in ("own", "test") for e in COLOURS for n in range(3)):
        write_still(tmp_path / part / event / f"{number}.mp4", COLOURS[event], seed)
    write_still(tmp_path / "black" / "0.mp4", (0, 0, 0), 0, contrast=0)
    evjax.train(tmp_path / "own", out=tmp_path / "model.evjax")
    assert "nothing moves" in caplog.text
    assert evjax.evaluate(tmp_path / "model.evjax", tmp_path / "test").accuracy == 1
    assert evjax.predict(tmp_path / "model.evjax", tmp_path / "black").labels == ("background",)


def test_blank_videos_are_refused(tmp_path):
    for shade, event in enumerate(COLOURS):
        write_still(tmp_path / event / "0.mp4", (50 * shade,) * 3, 0, contrast=0)
    with pytest.raises(evjax.UserError, match="finds nothing in these videos"):
        evjax.train(tmp_path)
