import numpy as np
import pytest

from evjax.pipeline.execution.progress import time_left


@pytest.mark.parametrize("start_up", [0, 45])
def test_no_estimate_of_the_time_left_is_far_out(start_up):
    times = (start_up + np.random.default_rng(0).uniform(0.1, 0.9, 200).cumsum()).tolist()
    estimates = {done: time_left(times[:done], range(1, done + 1), 200) for done in range(1, 190)}
    ratios = [left / (times[-1] - times[done - 1]) for done, left in estimates.items() if left is not None]
    assert len(ratios) > 160
    assert 0.6 < min(ratios) <= max(ratios) < 1.6


def test_there_is_no_estimate_while_the_pace_is_changing():
    times = np.cumsum([0.01] * 20 + [5] * 5).tolist()  # The first videos were in the cache.
    assert time_left(times, range(1, 26), 100) is None
