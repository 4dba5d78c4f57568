"""Models saved by earlier releases must open and score as they did. Never write these files again."""

from pathlib import Path

import pytest

import evjax

HERE = Path(__file__).parent


def test_format_1():
    predictions = evjax.predict(HERE / "format1.evjax", HERE / "rise.mp4")
    assert (predictions.events, predictions.labels) == (("rise", "sink", "slide"), ("rise",))
    assert predictions.scores[0] == pytest.approx([0.996, 0.003, 0.002], abs=0.002)
    assert evjax.load(HERE / "format1.evjax").settings["crop_bars"] is False
    assert len(evjax.audit(HERE / "format1.evjax")) == 6


def test_format_2():
    predictions = evjax.predict(HERE / "format2.evjax", HERE / "rise.mp4")
    assert predictions.scores[0] == pytest.approx([0.9985, 0.001, 0.0005], abs=0.001)
    assert len(evjax.audit(HERE / "format2.evjax")) == 6
