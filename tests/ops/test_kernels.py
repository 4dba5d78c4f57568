import jax
import numpy as np
import pytest

from evjax.ops.learning import kernels
from experiments.references import amkl as reference
from experiments.references.problems import two_domains

N = 211  # Enough for several tiles, the last of which overhangs.


@pytest.fixture(scope="module")
def distances():
    return two_domains(N - 6, 6, 0, events=3, channels=2).distances


@pytest.fixture(scope="module")
def gamma(distances):
    return kernels.kernel_widths(distances)


@pytest.fixture(scope="module")
def bank(distances):
    return reference.bank(distances, N)


def test_bank_follows_the_formulas(distances, gamma, bank):
    np.testing.assert_allclose(kernels.kernel_bank(distances, gamma), bank, atol=1e-5)


def test_widths_ignore_masked_videos(distances):
    masked = kernels.kernel_widths(distances, np.arange(N) < 50)
    np.testing.assert_allclose(masked, kernels.kernel_widths(distances[:, :50, :50]), rtol=1e-5)


def test_zero_distances_give_ones_and_nan_stays_nan():
    distances = np.zeros((2, 3, 3), np.float32)
    distances[1, 0, 1] = np.nan
    bank = np.asarray(kernels.kernel_bank(distances, kernels.kernel_widths(distances)))
    assert (bank[:20] == 1).all()
    assert np.isnan(bank[20:]).all()


@pytest.mark.parametrize("distance", [np.inf, -np.inf, np.nan, 1e30, 1e-30])
def test_widths_that_float32_cannot_hold_are_nan_in_their_channel_alone(distance):
    distances = np.zeros((2, 3, 3), np.float32)
    distances[1, 0, 1] = distance
    gamma = kernels.kernel_widths(distances)
    assert np.isfinite(gamma[0]).all() and np.isnan(gamma[1]).all()
    assert np.isfinite(kernels.kernel_widths(distances, np.arange(3) > 0)).all()


def test_an_infinite_distance_gives_nan_kernels_and_scores():
    distances, gamma = np.array([[[1.0, np.inf], [1.0, 2.0]]]), np.ones((1, 1))
    assert (np.isnan(kernels.kernel_bank(distances, gamma)) == np.isinf(distances)).all()
    scores = kernels.kernel_scores(distances, *kernels.bank_layout(gamma), np.ones((4, 1, 2)), np.zeros(1))
    assert np.isnan(scores[:, 0]).tolist() == [True, False]


def test_tiled_products_match_the_whole_bank(distances, gamma, bank):
    rng = np.random.default_rng(0)
    weights, vectors = rng.random((3, 40)), rng.normal(size=(3, N))
    np.testing.assert_allclose(
        kernels.mix_kernels(distances, gamma, weights), np.tensordot(weights, bank, 1), rtol=1e-5
    )
    forms = np.einsum("em,kmn,en->ek", vectors, bank, vectors)
    np.testing.assert_allclose(kernels.quadratic_forms(distances, gamma, vectors), forms, rtol=1e-4, atol=1e-3)


def test_a_nan_in_a_tile_that_is_skipped_still_shows(distances, gamma):
    spoilt = distances.copy()
    spoilt[0, -1, 0] = np.nan
    assert np.isnan(kernels.quadratic_forms(spoilt, gamma, np.ones((3, N)))).all()


def test_each_family_is_its_place_in_the_bank(distances, gamma, bank):
    for family, expected in zip(kernels.KERNEL_FAMILIES, bank[:4], strict=True):
        np.testing.assert_allclose(family(distances[0], gamma[0, 0]), expected, atol=1e-5)


def test_mismatch_leaves_out_padding_and_is_zero_without_a_source(distances, gamma, bank):
    video = np.arange(N)
    is_source = np.stack([video < 150, video < 0])
    mismatch = jax.vmap(kernels.domain_mismatch, (None, None, 0, 0))
    both, alone = mismatch(distances, gamma, is_source, ~is_source & (video < 208))
    np.testing.assert_allclose(both, reference.mismatch(bank[:, :208, :208], is_source[0, :208]), atol=1e-6)
    assert not alone.any()


def test_scores_from_any_choice_of_kernels(distances, gamma, bank):
    rng = np.random.default_rng(0)
    chosen, coef, bias = [37, 2, 8, 23, 2], rng.normal(size=(5, 3, N)), rng.normal(size=3)
    layout = [part[chosen] for part in kernels.bank_layout(gamma)]
    scores = kernels.kernel_scores(distances[:, :7], *layout, coef, bias)
    np.testing.assert_allclose(scores, np.einsum("kmn,ken->me", bank[chosen, :7], coef) + bias, atol=1e-3)


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (kernels.kernel_widths, [(3, 3)]),
        (kernels.kernel_widths, [(1, 3, 3), (4,)]),
        (kernels.kernel_bank, [(2, 3, 3), (1, 5)]),
        (kernels.mix_kernels, [(1, 3, 3), (1, 5), (2, 5)]),
        (kernels.quadratic_forms, [(1, 3, 3), (1, 5), (2, 4)]),
        (kernels.domain_mismatch, [(1, 3, 3), (1, 5), (3,), (1,)]),
        (kernels.kernel_scores, [(1, 2, 3), (4,), (4,), (4,), (4, 2, 5), (2,)]),
    ],
)
def test_wrong_shapes(op, shapes):
    with pytest.raises(ValueError, match="must"):
        op(*map(np.ones, shapes))
