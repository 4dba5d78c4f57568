"""Distances in tiles equal those of each pair alone, however the videos are padded and packed."""

import numpy as np
import ot
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from evjax import ops
from evjax.config.settings import Pyramid
from evjax.io.storage.cache import Cache
from evjax.pipeline.stages import distances, packing
from evjax.pipeline.stages.distances import SupportDistances, all_distances


def sets_of(sizes, volumes=1, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.random((volumes, size, 5), "f4") for size in sizes]


def by_pot(x, y):
    cost = np.array([[ot.emd2([], [], cdist(a, b)) for b in y] for a in x])
    return cost[linear_sum_assignment(cost)].mean()


def test_sets_of_unequal_size_are_compared_as_they_would_be_alone(tmp_path):
    videos = sets_of((3, 1, 4, 1, 3))
    (found,) = all_distances([{"a": videos}], {"a": "emd"}, Pyramid(), Cache(tmp_path))
    np.testing.assert_allclose(found, [[by_pot(x, y) for y in videos] for x in videos], rtol=2e-3)


def test_two_buckets_need_three_shapes_and_give_the_right_distances(monkeypatch):
    monkeypatch.setattr(packing, "_COMPILING", 0)
    shapes, between = set(), distances._between

    def noted(x, y, *rest):
        shapes.add((x.values.shape, y.values.shape))
        return between(x, y, *rest)

    monkeypatch.setattr(distances, "_between", noted)
    fixed, new = sets_of((2, 1, 2, 1, 1), volumes=2), sets_of((1, 2, 2), volumes=2, seed=1)
    (found,) = SupportDistances({"a": fixed}, {"a": "emd"}, Pyramid())({"a": new})
    np.testing.assert_allclose(found, [[by_pot(x, y) for y in fixed] for x in new], rtol=2e-3)
    assert len(shapes) == 3


@pytest.mark.parametrize(("copies", "sizes"), [(1, (32,)), (8, (8, 32)), (3000, (2, 4, 8, 16, 32))])
def test_more_videos_repay_more_buckets(copies, sizes):
    videos = sets_of((2, 3, 4, 5, 6, 7, 8, 9, 20), volumes=8) * copies
    assert packing.choose_buckets(videos).sizes == sizes


def test_tiled_and_cached_distances_equal_the_ops(tmp_path):
    x = np.random.default_rng(0).random((310, 8, 5), "f4")
    sets = [{"a": part} for part in np.split(x, [170, 173])]
    for _ in range(2):
        (found,) = all_distances(sets, {"a": "chi2"}, Pyramid(), Cache(tmp_path))
        np.testing.assert_allclose(found, ops.pyramid_distances(x), atol=1e-5)
        np.testing.assert_array_equal(found, found.T)
