"""Models saved by earlier releases must open and score as they did. Never write these files again."""

from pathlib import Path

import numpy as np
import pytest

import evjax

HERE = Path(__file__).parent
# What 0.2.0, or the later release that wrote it, gives for rise.mp4: log-probabilities or margins.
OUTPUTS = {
    "format1": [-0.0044, -5.8638, -6.4506],
    "format2": [-0.0015, -6.9156, -7.6294],
    "format2_blocks": [0.8874, -0.9435, -0.9356],
    "format2_concepts": [0.0657, -0.9320, -0.3167],
    "format3": [-0.023, -4.13, -5.203],
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_released_model_scores_as_it_did_and_survives_saving(name, tmp_path):
    evjax.save(model := evjax.load(HERE / f"{name}.evjax"), tmp_path / "again")
    for each in (model, tmp_path / "again"):
        predictions = evjax.predict(each, HERE / "rise.mp4")
        assert (predictions.events, predictions.labels) == (("rise", "sink", "slide"), ("rise",))
        scores = predictions.scores[0]
        assert (scores if "_" in name else np.log(scores)) == pytest.approx(OUTPUTS[name], abs=0.02)


def test_released_models_open_whole():
    first, second, blocks, concepts, third = (evjax.load(HERE / f"{name}.evjax") for name in OUTPUTS)
    assert (first.settings["crop_bars"], len(evjax.audit(first)), len(evjax.audit(second))) == (False, 6, 6)
    assert [(each.path, each.cause[:11]) for each in blocks.skipped] == [("web/rise/broken.mp4", "not a video")]
    assert [each.settings["split_long"] for each in (first, second, third)] == [False, False, True]
    assert (third.windowing.seconds, third.scorer.classifier.tail) == pytest.approx((0.96, 2.446), abs=1e-3)
    assert (third.details.pile.state, third.details.pile.is_thresholded) == (1, 0)
    assert blocks.details.kernel_weights.shape == (3, 80)
    assert concepts.concepts.training_scores.shape == concepts.concepts.recovered_scores.shape == (6, 3)
    (evidence,) = evjax.predict(concepts, HERE / "rise.mp4").evidence
    assert [each.label for each in evidence] == ["slides", "rises"]
