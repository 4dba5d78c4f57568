from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from evjax.methods.metrics import map_interval, precision_recall


@dataclass(frozen=True)
class Population:
    """Groups of videos with normal scores, which are higher by `signal` for the event that a video shows."""

    groups: int
    size: int = 12  # Videos in a group.
    events: int = 3
    signal: float = 1.5
    effect: float = 0.0  # Standard deviation of a group's bias for each event, and of its signal.
    confined: bool = False  # Whether all the videos of a group show the same event.
    background: float = 0.0  # Share of the videos that show no event.
    uneven: bool = False  # Whether the groups differ in size.

    def draw(self, rng, count):
        sizes = rng.geometric(1 / self.size, count) if self.uneven else self.size
        groups = np.repeat(np.arange(count), sizes)
        labels = groups % self.events if self.confined else rng.integers(self.events, size=len(groups))
        shown = (labels[:, None] == np.arange(self.events)) & (rng.random((len(groups), 1)) >= self.background)
        bias, signal = rng.normal(0, self.effect, (count, self.events)), rng.normal(self.signal, self.effect, count)
        scores = shown * signal[groups, None] + bias[groups] + rng.normal(size=shown.shape)
        return scores.astype(np.float32), shown.T, groups


def mean_average_precision(scores, shown):
    return np.mean([average_precision_score(own, column) for own, column in zip(shown, scores.T, strict=True)])


def simulate(population, trials=200):
    """The true MAP, and the intervals of the trials that gave one."""
    rng = np.random.default_rng(0)
    count = 1_200_000 // (population.size * population.events)
    truth = mean_average_precision(*population.draw(rng, count)[:2])
    intervals = [map_interval(*population.draw(rng, population.groups)) for _ in range(trials)]
    return truth, np.array([interval for interval in intervals if interval])


# Each population has the widest mean interval that is accepted for it.
POPULATIONS = {
    "3 groups": (Population(3, size=30), 0.42),
    "3 groups with effects": (Population(3, size=30, effect=0.7), 0.74),
    "5 groups with effects": (Population(5, effect=0.7), 0.5),
    "10 groups with effects": (Population(10, size=30, events=6, effect=0.7), 0.33),
    "30 groups with effects": (Population(30, effect=0.7), 0.17),
    "30 groups": (Population(30), 0.1),
    "uneven groups": (Population(10, effect=0.7, uneven=True), 0.45),
    "independent videos": (Population(300, size=1), 0.1),
    "one event": (Population(20, events=1, background=0.8, effect=0.5), 0.41),
    "one group for each event": (Population(10, events=10, confined=True, signal=2.5, effect=0.7), 0.73),
    "three groups for each event": (Population(30, size=5, events=10, confined=True, signal=2.5, effect=0.7), 0.38),
    "rare events": (Population(20, events=5, background=0.93, signal=2), 0.72),
    "many events of two videos": (Population(60, size=1, events=30, signal=2), 0.44),
    "chance": (Population(200, size=1, events=30, signal=0), 0.07),
    "nearly perfect": (Population(10, signal=4, effect=0.5), 0.09),
    "nearly perfect but for rare groups": (Population(10, signal=5, effect=1.2), 0.13),
    "often perfect": (Population(30, size=1, signal=4), 0.085),
}


@pytest.mark.parametrize(("population", "widest"), POPULATIONS.values(), ids=POPULATIONS)
def test_the_interval_covers_the_true_map_and_is_no_wider_than_needed(population, widest):
    truth, intervals = simulate(population)
    low, high = intervals.T
    assert len(intervals) >= 190
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    assert np.mean(high - low) <= widest


def test_a_perfect_ranking_has_half_the_width_of_the_clopper_pearson_interval():
    shown = np.arange(30) % 3 == np.arange(3)[:, None]
    assert map_interval(shown.T * 1.0, shown, np.arange(30)) == pytest.approx((0.025 ** (1 / 60), 1), abs=0.002)


def test_copies_of_a_video_in_its_group_do_not_narrow_the_interval():
    scores, shown, groups = Population(90, size=1).draw(np.random.default_rng(0), 90)
    copies = np.tile(scores, (9, 1)), np.tile(shown, 9)
    assert map_interval(*copies, np.tile(groups, 9)) == pytest.approx(map_interval(scores, shown, groups))
    assert np.ptp(map_interval(*copies, np.tile(groups, 9))) > 2 * np.ptp(map_interval(*copies, np.arange(810)))


def test_there_is_no_interval_without_enough_groups_or_with_a_nan_score():
    scores, shown, groups = Population(10).draw(np.random.default_rng(0), 10)
    assert map_interval(scores, shown, 0 * groups) is None
    assert map_interval(scores, shown, groups % 2) is None
    assert map_interval(scores, shown, np.maximum(groups, 7)) is None  # One of three groups holds most of the videos.
    assert map_interval(scores, shown & (groups < 2), groups) is None
    assert map_interval(scores, np.zeros_like(shown), groups) is None
    scores[0, 0] = np.nan
    assert map_interval(scores, shown, groups) is None


@pytest.mark.parametrize("seed", range(4))
def test_the_area_under_a_curve_is_the_average_precision_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    shown = rng.random(200) < 0.3
    scores = (shown + rng.normal(size=200)).round(seed % 2)
    recall, precision = precision_recall(scores, shown).T
    assert np.diff(recall, prepend=0) @ precision == pytest.approx(average_precision_score(shown, scores))
