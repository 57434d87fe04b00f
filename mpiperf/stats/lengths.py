"""A figure of a whole run against the run's count of steps.

A time is a fixed cost plus a cost for each step. A rate, or a time for one step, spreads the fixed
cost over the steps, and so levels off.
"""

import math
from enum import Enum, auto

import numpy as np

from .intervals import Interval, student

# A step may change over a run that is far longer than any measured. This is allowed for each factor
# of e in the count, up to the limit.
_CHANGE, _MOST_CHANGE = 0.05, 0.3
_SURE = 5  # comparisons, which makes an interval one of 99%
_LEAST_BEND = 0.1  # of the longest measured run


class Extent(Enum):
    TOTAL = auto()  # it adds up over the steps
    PER_STEP = auto()
    UNKNOWN = auto()


def at_count(counts: np.ndarray, costs: np.ndarray, wanted: float, extent: Extent) -> Interval:
    """The cost of a run of `wanted` steps, from a cost for each run. Two counts must differ."""
    if extent == Extent.TOTAL:
        return _total(counts, costs, wanted)
    per_step = Interval(*(bound / wanted for bound in _total(counts, costs * counts, wanted)))
    if extent == Extent.PER_STEP:
        return per_step
    total = _total(counts, costs, wanted)
    coefficients, errors = _fit(np.log(counts), np.log(costs), np.ones_like(costs), 1)
    power, doubt = coefficients[1], _reach(len(costs) - 2) * math.sqrt(errors[1, 1])
    if power > max(doubt, _CHANGE):
        return total
    if power < -doubt or np.ptp(costs) == 0:
        return per_step
    return Interval(per_step.estimate, min(per_step.low, total.low), max(per_step.high, total.high))


def _total(counts: np.ndarray, times: np.ndarray, wanted: float) -> Interval:
    x, at = counts / counts.max(), wanted / counts.max()
    degree = 2 if _bends_up(x, times) else 1
    coefficients, errors = _fit(x, times, times, degree)
    powers = at ** np.arange(degree + 1)
    estimate = float(powers @ coefficients)
    half = _reach(len(x) - degree - 1) * math.sqrt(powers @ errors @ powers)

    # No fixed cost and no step is negative, which bounds a run by the nearest measured one.
    nearest = x[np.argmin(np.abs(np.log(x / at)))]
    known = float(times[x == nearest].mean())
    least, most = sorted((known, known * at / nearest))
    most = most if degree == 1 else max(most, estimate + half)
    change = math.exp(min(_CHANGE * abs(math.log(at / nearest)), _MOST_CHANGE))
    middle, low, high = np.clip([estimate, estimate - half, estimate + half], least, most)
    return Interval(float(middle), float(low / change), float(high * change))


def _bends_up(x: np.ndarray, times: np.ndarray) -> bool:
    """Whether later steps clearly take longer than earlier ones."""
    if len(set(x)) < 3:
        return False
    coefficients, errors = _fit(x, times, times, 2)
    doubt = _reach(len(x) - 3, _SURE) * math.sqrt(errors[2, 2])
    return bool(coefficients[2] > max(doubt, _LEAST_BEND * times.max()))


def _fit(
    x: np.ndarray, y: np.ndarray, scale: np.ndarray, degree: int
) -> tuple[np.ndarray, np.ndarray]:
    """A polynomial's coefficients, lowest first, and their covariance. Errors are over `scale`."""
    design = np.vander(x, degree + 1, increasing=True) / scale[:, None]
    inverse = np.linalg.pinv(design)
    coefficients = inverse @ (y / scale)
    residuals = y / scale - design @ coefficients
    variance = residuals @ residuals / max(1, len(x) - degree - 1)
    return coefficients, variance * inverse @ inverse.T


def _reach(degrees: int, comparisons: int = 1) -> float:
    return student(degrees, comparisons) if degrees > 0 else 0.0
