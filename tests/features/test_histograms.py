import numpy as np

from evjax.features.motion.histograms import magnitude


def test_lengths_do_not_depend_on_where_the_arrays_lie():
    vectors = np.random.default_rng(0).normal(size=(3, 60, 76)).astype("f4")
    found = []
    for shift in range(16):
        moved = np.empty(vectors.size + shift, "f4")[shift:].reshape(vectors.shape)
        moved[:] = vectors
        found.append(magnitude(*moved))
    np.testing.assert_array_equal(found, [found[0]] * 16)
    np.testing.assert_allclose(found[0], np.hypot(*vectors[:2]), rtol=1e-6)
