"""The contention model, T = T_C + γ·T_M + T_comm, fitted on two layouts and tested on the rest.

γ is the best layout's memory bandwidth per rank over this one's. The two layouts are chosen by
γ alone, so that no time which tests the model has a say in it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

import numpy as np

from ..stats.intervals import UNKNOWN, Interval, mean_interval

TOLERANCE_PERCENT = 8.0
MIN_GAMMA = 1.1  # below this, the two equations are nearly the same one


class Quality(StrEnum):
    FITS = "fits"
    MISSES = "does not fit"
    UNTESTED = "untested"
    ILL_CONDITIONED = "ill-conditioned"


class Misfit(Enum):
    NOISY_PROBES = auto()  # the bandwidths differ by no more than their scatter
    HELD_OUT_ERROR = auto()
    NEGATIVE_MEMORY = auto()
    NEGATIVE_COMPUTE = auto()


@dataclass(frozen=True)
class Observation:
    """One layout. All must give a rank the same work.

    times: one for each block, the same blocks in all layouts.
    bandwidths: a rank's bytes per second, in each probe launch.
    """

    times: np.ndarray
    bandwidths: np.ndarray
    communication_s: float


@dataclass(frozen=True)
class Modelled:
    gamma: float
    held_out: bool
    measured_s: float
    predicted_s: float
    error_percent: Interval


@dataclass(frozen=True)
class Fit:
    """worst_percent: the largest error on a held-out layout.
    flat_percent: the same for a model with no contention, whose T_M is 0.
    blocks: those that every layout has, which alone are used.
    """

    status: Quality
    compute_s: Interval
    memory_s: Interval
    predictions: Sequence[Modelled]
    worst_percent: float
    flat_percent: float
    blocks: int
    largest_gamma: float
    misfits: Sequence[Misfit] = ()


def fit(observations: Sequence[Observation]) -> Fit:
    """Each block is fitted by itself, and the intervals are over blocks."""
    times = np.array([found.times for found in observations])
    blocks = times.shape[1]
    communication = np.array([[found.communication_s] for found in observations])
    bandwidth = np.array([np.median(found.bandwidths) for found in observations])
    gamma = bandwidth.max() / bandwidth
    free, crowded = int(gamma.argmin()), int(gamma.argmax())
    noisy = observations[free].bandwidths.min() <= observations[crowded].bandwidths.max()
    if gamma[crowded] < MIN_GAMMA or noisy:
        unfitted = Fit(
            Quality.ILL_CONDITIONED, UNKNOWN, UNKNOWN, (), np.nan, np.nan, blocks, gamma.max()
        )
        return replace(unfitted, misfits=[Misfit.NOISY_PROBES] if noisy else [])

    work = times - communication
    memory = (work[crowded] - work[free]) / (gamma[crowded] - 1)
    compute = work[free] - memory
    predicted = compute + gamma[:, None] * memory + communication
    measured = times.mean(axis=1)
    errors = 100 * (predicted - times) / measured[:, None]
    flat_errors = 100 * (work[free] + communication - times).mean(axis=1) / measured

    held_out = ~np.isin(np.arange(len(gamma)), (free, crowded))
    predictions = [
        Modelled(gamma[i], held, measured[i], predicted[i].mean(), mean_interval(errors[i]))
        for i, held in enumerate(held_out.tolist())
    ]
    worst, flat = (
        float(np.abs(percents[held_out]).max()) if held_out.any() else np.nan
        for percents in (errors.mean(axis=1), flat_errors)
    )
    parts = mean_interval(compute), mean_interval(memory)
    misfits = list(_misfits(*parts, worst))
    status = Quality.MISSES if misfits else Quality.UNTESTED if np.isnan(worst) else Quality.FITS
    return Fit(status, *parts, predictions, worst, flat, blocks, gamma.max(), misfits)


def _misfits(compute_s: Interval, memory_s: Interval, worst: float) -> Iterator[Misfit]:
    if worst > TOLERANCE_PERCENT:
        yield Misfit.HELD_OUT_ERROR
    # A part that is below zero by no more than its error bar may truly be zero.
    if memory_s.estimate < 0 and not memory_s.high >= 0:
        yield Misfit.NEGATIVE_MEMORY
    if compute_s.estimate < 0 and not compute_s.high >= 0:
        yield Misfit.NEGATIVE_COMPUTE
