"""Whole launches as the judge of a sharper method, asked after each of ten blocks."""

import numpy as np
import pytest

from mpiperf.stats.intervals import Interval
from mpiperf.stats.judging import Ruling, ruling

NO_COST = Interval(0.0, -0.1, 0.1)


def is_overruled(launches):
    for count in range(2, len(launches) + 1):
        if (found := ruling(NO_COST, launches[:count])) in (Ruling.CLEARED, Ruling.OVERRULED):
            return found == Ruling.OVERRULED
    return False


@pytest.mark.parametrize("busy_share", [0.0, 0.3, 0.5])
def test_a_true_figure_is_seldom_overruled_though_busy_spells_double_some_launches(busy_share):
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 0.01, (2, 2000, 10)) + np.log(2) * (rng.random((2, 2000, 10)) < busy_share)

    assert np.mean([is_overruled(launches) for launches in logs[0] - logs[1]]) < 0.005


def test_a_hidden_cost_well_above_the_noise_is_found():
    studies = np.random.default_rng(0).normal(np.log(1.2), 0.01, (200, 10))

    assert all(map(is_overruled, studies))
