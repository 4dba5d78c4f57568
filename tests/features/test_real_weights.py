"""The networks, with their real weights, against stored outputs of transformers."""

import numpy as np
import pytest

from evjax.features.networks.network import Network
from evjax.features.networks.xclip import XClip
from tests.features.references.inputs import MODELS, PHRASES, STORED, moving_disc
from tests.hub import downloaded

EXPECTED = dict(np.load(STORED))


def test_dinov2_matches_transformers():
    network = downloaded(Network(MODELS["dinov2"]))
    np.testing.assert_allclose(network.embed_frames(moving_disc(1)), EXPECTED["dinov2.frame"], atol=2e-5)


def test_siglip_matches_transformers():
    network = downloaded(Network(MODELS["siglip"]))
    np.testing.assert_allclose(network.embed_frames(moving_disc(1)), EXPECTED["siglip.frame"], atol=2e-5)
    np.testing.assert_allclose(network.embed_texts(PHRASES), EXPECTED["siglip.text"], atol=2e-5)


def test_xclip_text_matches_transformers():
    network = downloaded(XClip(MODELS["xclip"]))
    np.testing.assert_allclose(network.embed_texts(PHRASES), EXPECTED["xclip.text"], atol=2e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-5), ("bfloat16", 5e-3)])
def test_xclip_on_four_frames_matches_transformers_on_each_frame_twice(precision, tolerance):
    network, frames = downloaded(XClip(MODELS["xclip"])), moving_disc(4)
    expected = np.hstack([EXPECTED["xclip.video"], EXPECTED["xclip.class_token"]])
    alone = network.embed_snippets([frames], precision)
    np.testing.assert_allclose(alone, expected, atol=tolerance)
    np.testing.assert_array_equal(network.embed_snippets([frames[::-1], frames], precision)[1:], alone)
