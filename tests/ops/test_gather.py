import jax
import numpy as np
import pytest

from evjax.ops.gather import take


@pytest.mark.parametrize("shape", [(5, 3), (600, 16, 16)])
def test_it_is_indexing_under_nested_vmaps(shape):
    rng = np.random.default_rng(0)
    arrays, indices = rng.random((2, *shape), np.float32), rng.integers(shape[0], size=(2, 7))
    found = jax.jit(jax.vmap(jax.vmap(take, (None, 0))))(arrays, indices)
    np.testing.assert_array_equal(found, [array[index] for array, index in zip(arrays, indices, strict=True)])
