import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from evjax import ops
from evjax.ops import tiling


def blobs(seed, rows=700, dim=9, offset=0.0):
    rng = np.random.default_rng(seed)
    return (offset + 4 * rng.normal(size=(6, dim))[rng.integers(6, size=rows)] + rng.normal(size=(rows, dim))).astype(
        "f4"
    )


@pytest.mark.parametrize("size", [37, 301])
@pytest.mark.parametrize(("rows", "offset"), [(1, 0), (700, 0), (1025, 3000)])
def test_nearest_word_is_the_nearest(rows, offset, size):
    x, words = blobs(0, rows, offset=offset), blobs(1, size, offset=offset)
    np.testing.assert_array_equal(ops.nearest_word(x, words), cdist(x, words).argmin(1))


def test_nan_gives_no_word_and_no_plausible_histogram():
    x, words = np.array([[0.0], [np.nan]]), np.array([[0.0], [1.0]])
    assert ops.nearest_word(x, words).tolist() == [0, -1]
    assert np.isnan(ops.word_histograms(x, words, np.array([0, 0]), volumes=1)).any()


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_codebook_reaches_scikit_learns_words(seed, on_cpu, monkeypatch):
    monkeypatch.setattr(tiling, "on_cpu", lambda: on_cpu)
    x = blobs(seed, rows=710 + on_cpu)  # A shape of its own, so that nothing compiled the other way is used.
    codebook = ops.fit_codebook(x, x[:6], tol=0.0, max_steps=300)
    reference = KMeans(6, init=x[:6], n_init=1, tol=0).fit(x)
    assert codebook.converged
    np.testing.assert_allclose(codebook.words, reference.cluster_centers_, atol=1e-3)


@pytest.mark.parametrize("copies", [5, 50])
def test_the_first_of_equal_words_is_the_nearest(copies):
    words = np.tile(blobs(0, rows=7), (copies, 1))
    np.testing.assert_array_equal(ops.nearest_word(words, words), np.arange(len(words)) % 7)


def anisotropic(decay, rows=5003, dim=24):
    """Rows whose deviation falls by `decay` from each principal axis to the next."""
    rng = np.random.default_rng(0)
    axes, _ = np.linalg.qr(rng.normal(size=(dim, dim)))
    return ((rng.normal(size=(rows, dim)) * decay ** np.arange(dim)) @ axes).astype("f4")


def test_a_large_codebook_reaches_scikit_learns_words():
    x = anisotropic(0.95, dim=170) + 100
    codebook = ops.fit_codebook(x, x[:600], tol=0.0, max_steps=300)
    reference = KMeans(600, init=x[:600], n_init=1, tol=0).fit(x.astype(float))
    assert codebook.converged
    np.testing.assert_allclose(codebook.words, reference.cluster_centers_, atol=1e-3)


def test_a_large_codebook_does_not_converge_on_nan():
    x = anisotropic(0.95, dim=170)
    x[4000, 3] = np.nan
    codebook = ops.fit_codebook(x, x[:600], tol=0.0, max_steps=3)
    assert np.isnan(codebook.inertia)
    assert not codebook.converged


def test_codebook_is_the_same_in_every_run():
    x = blobs(0, rows=20_000)
    np.testing.assert_array_equal(*(ops.fit_codebook(x, x[:6], max_steps=3).words for _ in range(2)))


def test_codebook_says_when_its_steps_ran_out_and_survives_repeated_words():
    x = blobs(0)
    codebook = ops.fit_codebook(x, x[[0, 0, 1]], max_steps=1)
    assert not codebook.converged
    assert np.isfinite(codebook.words).all()


def test_histograms_count_each_volume_and_skip_padding_under_vmap():
    x, words = np.stack([blobs(0), blobs(1)]), blobs(2, 11)
    volume = np.random.default_rng(0).integers(-1, 8, x.shape[:2])
    counted = jax.vmap(lambda x, volume: ops.word_histograms(x, words, volume, volumes=8))(x, volume)
    for rows, volumes, counts in zip(x, volume, counted, strict=True):
        expected, *_ = np.histogram2d(volumes, cdist(rows, words).argmin(1), [np.arange(9), np.arange(12)])
        np.testing.assert_array_equal(counts, expected)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_merged_volumes_equal_volumes_counted_directly(level):
    positions = np.random.default_rng(0).random((500, 3))
    finest = np.bincount(ops.volume_index(positions, level=2), minlength=64)
    expected, _ = np.histogramdd(positions, 2**level, [(0, 1)] * 3)
    np.testing.assert_array_equal(ops.merge_volumes(finest, level=level), expected.ravel())
