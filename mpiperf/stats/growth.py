"""Whether a run's steps get slower or faster as it goes on, and what a longer run then takes."""

import math

import numpy as np

from .intervals import Interval, student

_PARTS = 8  # of a run; each part's mean holds its share of the checkpoints
_LEAST_CHANGE = 0.1  # of the mean step, from the first step to the last
_SURE = 5  # comparisons, which makes an interval one of 99%


def step_growth(times_s: np.ndarray) -> float:
    """What each step adds to the one before, as a share of the mean step; 0 with no clear trend.

    The trend must go on through both halves of the run, which a warm-up or one stall does not.
    """
    if len(times_s) < _PARTS or not times_s.mean():
        return 0.0
    places = np.array([part.mean() for part in np.array_split(np.arange(len(times_s)), _PARTS)])
    means = np.array([part.mean() for part in np.array_split(times_s, _PARTS)]) / times_s.mean()
    (slope, _), covariance = np.polyfit(places, means, 1, cov=True)
    halves = zip(np.split(places, 2), np.split(means, 2), strict=True)
    is_steady = all(np.polyfit(*half, 1)[0] * slope > slope**2 / 4 for half in halves)
    is_sure = abs(slope) > student(_PARTS - 2, _SURE) * math.sqrt(covariance[0, 0])
    is_large = abs(slope) * len(times_s) > _LEAST_CHANGE
    return float(slope) if is_steady and is_sure and is_large else 0.0


def mean_step_factor(growth: float, measured: int, wanted: int) -> Interval:
    """The mean step of a run of `wanted` steps, over that of the `measured` run with this growth.

    A rise is taken to go on; its bounds are that it stops, and that it speeds up by half. A fall
    cannot go on for ever, so it is taken to stop; its bounds are half and none of the gain.
    """
    if wanted <= measured:
        factor = max(1 + growth * (wanted - measured) / 2, _LEAST_CHANGE)
        return Interval(factor, factor, factor)
    further = wanted - measured
    level = 1 + max(growth * measured / 2, _LEAST_CHANGE - 1) * further / wanted
    if growth < 0:
        return Interval(level, level / 2, 1.0)
    added = growth * further**2 / 2 / wanted
    return Interval(level + added, level, level + 1.5 * added)
