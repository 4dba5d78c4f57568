import jax
import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from evjax.ops.learning.metrics import average_precision


@pytest.mark.parametrize("distinct_scores", [1, 2, 7, 10**6])
def test_agrees_with_scikit_learn(distinct_scores):
    rng = np.random.default_rng(distinct_scores)
    scores = rng.integers(distinct_scores, size=(3, 5, 40)).astype(np.float32)
    relevant = rng.random(scores.shape) < 0.3
    expected = np.vectorize(average_precision_score, signature="(n),(n)->()")(relevant, scores)
    np.testing.assert_allclose(average_precision(scores, relevant), expected, rtol=1e-6)
    np.testing.assert_allclose(jax.vmap(average_precision)(scores, np.where(relevant, 1, -1)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("scores", "relevant", "expected"),
    [
        ([0.0, -0.0, 0.0], [0, 1, 0], 1 / 3),
        ([np.inf, np.inf, -np.inf], [1, 0, 1], (1 / 2 + 2 / 3) / 2),
        ([3.0, 2.0, 1.0], [1, 1, 1], 1),
        ([3.0, 2.0, 1.0], [0, 0, 0], np.nan),
        ([3.0, 2.0, np.nan], [1, 0, 0], np.nan),
        ([3.0, 2.0, 1.0], [1, 0, np.nan], np.nan),
        ([], [], np.nan),
    ],
)
def test_edge_cases(scores, relevant, expected):
    np.testing.assert_allclose(average_precision(np.array(scores), np.array(relevant)), expected, rtol=1e-6)


@pytest.mark.parametrize(("scores", "relevant"), [((3,), (4,)), ((2, 3), (3,)), ((), ())])
def test_wrong_shapes_are_rejected(scores, relevant):
    with pytest.raises(ValueError, match="one shape"):
        average_precision(np.ones(scores), np.ones(relevant))
