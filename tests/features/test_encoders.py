import numpy as np
import pytest

from evjax.config.settings import Encoding
from evjax.features.encoders import encode, fit_vocabulary
from evjax.records import Descriptors

ENCODINGS = [Encoding("words", words=12), Encoding("fisher", gaussians=3, dim=4)]


def descriptors(rows, seed=0):
    rng = np.random.default_rng(seed)
    return Descriptors(rng.random((rows, 3), "f4"), {"a": rng.integers(0, 256, (rows, 6), np.uint8)})


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_chunks_and_coarser_levels_change_nothing(encoding):
    whole = descriptors(2500)
    vocabulary = fit_vocabulary(whole, encoding, seed=0)
    chunked = encode([whole[:7], whole[7:7], whole[7:2048], whole[2048:]], 1.0, vocabulary, encoding, (0, 1))
    assert len(chunked["a/L1"]) == 8
    np.testing.assert_allclose(chunked["a/L0"], encode([whole], 1.0, vocabulary, encoding, (0,))["a/L0"], atol=2e-3)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_volumes_where_nothing_happens_are_zero(encoding):
    early = descriptors(50)
    vocabulary = fit_vocabulary(early[:5], encoding, seed=0)
    volumes = encode([early], 2.0, vocabulary, encoding, (1,))["a/L1"]
    assert volumes.any(axis=1).tolist() == [True] * 4 + [False] * 4
    assert not encode([early[:0]], 2.0, vocabulary, encoding, (1,))["a/L1"].any()
