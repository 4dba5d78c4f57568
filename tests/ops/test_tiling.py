import jax
import numpy as np
import pytest

from evjax.ops.tiling import all_pairs


@pytest.mark.parametrize(("n", "m", "side"), [(1, 1, 4), (7, 3, 1), (10, 23, 4), (33, 17, 16), (0, 5, 4), (5, 0, 4)])
def test_tiles_cover_every_pair_and_respect_the_side(n, m, side):
    def pairwise(x, y):
        assert max(len(x["a"]), len(y["a"])) <= side
        return 100 * x["a"][:, None] + y["b"][None, :, 0]

    x, y = ({"a": np.arange(count), "b": np.arange(count)[:, None]} for count in (n, m))
    np.testing.assert_array_equal(all_pairs(pairwise, x, y, side), np.add.outer(100 * x["a"], y["a"]))


@pytest.mark.parametrize(("n", "tiles"), [(32, 10), (29, 10), (5, 1)])
def test_a_symmetric_matrix_is_mirrored_from_its_upper_tiles(n, tiles):
    calls = []

    def pairwise(x, y):
        jax.debug.callback(calls.append, x[0])
        return 100 * x[:, None] + y[None]

    x = np.arange(n)
    matrix = all_pairs(pairwise, x, None, 8)
    np.testing.assert_array_equal(matrix, 100 * np.minimum.outer(x, x) + np.maximum.outer(x, x))
    jax.effects_barrier()
    assert len(calls) == tiles


@pytest.mark.parametrize("n", [1000, 2000])
def test_large_symmetric_matrices_compile_and_run(n):
    x = np.arange(n, dtype=np.float32)
    matrix = jax.jit(lambda x: all_pairs(lambda a, b: b[None] - a[:, None], x, None, 512))(x)
    np.testing.assert_array_equal(matrix, np.abs(np.subtract.outer(x, x)))
