import numpy as np
import pytest

from evjax.config.settings import Encoding, Motion, Sift
from evjax.features.encodings import encode, fit_vocabulary
from evjax.records import Descriptors

ENCODINGS = [Encoding("words", words=12), Encoding("fisher", gaussians=3, dim=4)]


def descriptors(rows, seed=0):
    rng = np.random.default_rng(seed)
    return Descriptors(rng.random((rows, 3), "f4"), {"a": rng.integers(0, 256, (rows, 6), np.uint8)})


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_chunks_and_coarser_levels_change_nothing(encoding):
    whole = descriptors(2500)
    vocabulary = fit_vocabulary(whole, encoding, seed=0)
    chunked = encode(
        [whole[:7], whole[7:7], whole[7:2048], whole[2048:]], 1.0, vocabulary, Motion(encoding=encoding), (0, 1)
    )
    assert len(chunked["a/L1"]) == 8
    np.testing.assert_allclose(
        chunked["a/L0"], encode([whole], 1.0, vocabulary, Motion(encoding=encoding), (0,))["a/L0"], atol=2e-3
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_volumes_where_nothing_happens_are_zero(encoding):
    early = descriptors(50)
    vocabulary = fit_vocabulary(early[:5], encoding, seed=0)
    volumes = encode([early], 2.0, vocabulary, Motion(encoding=encoding), (1,))["a/L1"]
    assert volumes.any(axis=1).tolist() == [True] * 4 + [False] * 4
    assert not encode([early[:0]], 2.0, vocabulary, Motion(encoding=encoding), (1,))["a/L1"].any()


@pytest.mark.parametrize(("frames", "sizes"), [(1, (1, 1)), (3, (3, 2)), (4, (4, 2)), (200, (64, 32))])
def test_a_block_is_one_frames_share_of_a_volume(frames, sizes):
    vocabulary = {"a.words": np.array([[0.0], [100], [200]], "f4")}
    # Every frame has word 1 at the top right, and the last also has word 2 at the bottom left.
    positions = np.array([*([k / 2, 0.2, 0.8] for k in range(frames)), [(frames - 1) / 2, 0.8, 0.2]], "f4")
    found = Descriptors(positions, {"a": np.array([[100]] * frames + [[200]], np.uint8)})
    whole, volumes = encode([found], frames / 2 - 0.1, vocabulary, Sift(), (0, 1)).values()
    assert (whole.shape, volumes.shape) == ((1, sizes[0], 3), (8, sizes[1], 3))
    np.testing.assert_allclose(whole.sum(-1), 1, atol=1e-3)
    assert (volumes[[1, 5], :, 1] == 1).all()
    assert np.argwhere(volumes[4:, :, 2]).tolist() == [[2, sizes[1] - 1]]
