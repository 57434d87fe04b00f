"""Kernel coupling: how much faster or slower kernels run together than alone.

With P the time of a kernel or a chain W looped alone,

    C_W = P_W / Σ_{k∈W} P_k      α_k = Σ_{W∋k} C_W·P_W / Σ_{W∋k} P_W      T = Σ_k α_k·P_k

A case is predicted from its lone kernels and the α of other cases, never from its own step.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ...core.chains import Chain, refuse_circular, window, windows
from ...stats.intervals import Interval, geometric_interval, mean_interval
from ..observed.case import Observed, Sample, size_of
from . import counts

MODELS = ("coupling", "scaled_summation", "summation", "counts")
_DONORS = 2
_MAX_TRIALS = 12
# How far apart two cases lie, in doublings of the size on a rank.
_PER_RANK_DOUBLING = 4.0
_OTHER_CHOICE = 8.0


def value(case: Observed, chain: Chain) -> Interval:
    """C, with its 95% interval over runs. Below 1 the kernels help each other."""
    return geometric_interval(
        [
            loops[chain] / sum(loops[kernel,] for kernel in chain)
            for loops in (sample.loops for sample in case.samples)
            if chain in loops
        ]
    )


def coefficients(case: Observed, length: int) -> np.ndarray:
    """α for each position of the step, from the case's own chains."""
    refuse_circular(length, case.order)
    positions = range(len(case.order))
    weighted, weights = np.zeros(len(positions)), np.zeros(len(positions))
    for first, chain in enumerate(windows(case.order, length)):
        members, chain_s = list(window(positions, first, length)), case.loops[chain]
        weighted[members] += chain_s / case.lone_s[members].sum() * chain_s
        weights[members] += chain_s
    return weighted / weights


def distance(one: Observed, other: Observed) -> float:
    doublings = abs(math.log2(one.ranks / other.ranks))
    doublings = max(doublings, abs(math.log2(one.ranks_per_node / other.ranks_per_node)))
    total = _PER_RANK_DOUBLING * doublings
    sized = one.points > 0 and other.points > 0
    if sized:
        total += abs(math.log2(one.points / one.ranks * other.ranks / other.points))
    ours, theirs = one.facts, other.facts
    for name in ours.keys() | theirs.keys():
        a, b = ours.get(name), theirs.get(name)
        if name in one.params and (apart := abs(math.log2(size_of(a) / size_of(b)))) > 0:
            total += 0 if sized else apart
        elif a != b:
            total += _OTHER_CHOICE
    return total


def nearest(case: Observed, pool: Sequence[Observed]) -> list[tuple[Observed, float]]:
    """The cases to borrow from, with weights that sum to 1. Between two, this interpolates."""
    ranked = sorted(((distance(case, other), n) for n, other in enumerate(pool)))[:_DONORS]
    weights = [1 / max(apart, 1e-3) for apart, _ in ranked]
    return [(pool[n], w / sum(weights)) for (_, n), w in zip(ranked, weights, strict=True)]


def borrowed(case: Observed, training: Sequence[Observed], length: int) -> np.ndarray:
    """α for a case, from the nearest training cases that have chains of this length."""
    donors = nearest(case, [other for other in training if length in other.lengths])
    return np.sum([weight * coefficients(donor, length) for donor, weight in donors], axis=0)


@dataclass(frozen=True)
class Estimate:
    """Each model's time for one step of a case; NaN where a model has nothing to go on.

    borrowed: False only for a case that has no other to borrow from, and so uses its own chains.
    """

    case: Observed
    times: dict[str, float]
    length: int = 0
    borrowed: bool = True
    by_length: dict[int, float] = field(default_factory=dict)

    def error(self, model: str) -> float:
        """Relative, and positive when the model says too long."""
        return self.times[model] / self.case.step_s - 1

    def later(self, model: str) -> list[float]:
        """The errors when one run's lone kernels predict the real steps of the case's next run."""
        case = self.case
        return [
            self.times[model] * (1.0 if model == "counts" else _pace(case, first)) / then.real_s - 1
            for first, then in pairwise(case.samples)
        ]


def _pace(case: Observed, sample: Sample) -> float:
    """One run's lone kernels over the case's."""
    return float(sum(sample.loops[kernel,] for kernel in case.order) / case.lone_s.sum())


def kin(case: Observed, cases: Sequence[Observed]) -> list[Observed]:
    """The other training cases with the same kernels."""
    return [
        other
        for other in cases
        if other is not case
        and not other.held_out
        and (other.target, other.names) == (case.target, case.names)
    ]


def estimates(cases: Sequence[Observed]) -> list[Estimate]:
    """Predict each case with lone kernels from the training cases other than itself."""
    looped = [case for case in cases if case.order]
    by_length = {id(case): _by_length(case.blind(), kin(case, looped)) for case in looped}
    found = []
    for case in looped:
        others, blind, own = kin(case, looped), case.blind(), by_length[id(case)]
        lent = bool(own)
        if not own and not case.held_out:
            own = {n: float(coefficients(case, n) @ case.lone_s) for n in case.lengths}
        length = best_length(list(own), others, lambda other: by_length[id(other)])
        timed = [other for other in others if math.isfinite(other.step_s)]
        donors = nearest(blind, timed)
        ratio = sum(w * donor.step_s / donor.lone_s.sum() for donor, w in donors) or math.nan
        times = {
            "coupling": own.get(length, math.nan),
            "scaled_summation": float(ratio * blind.lone_s.sum()),
            "summation": float(blind.lone_s.sum()),
            "counts": sum(w * counts.step_s(donor, blind) for donor, w in donors) or math.nan,
        }
        found.append(Estimate(case, times, length, lent or not own, own))
    return found


def _by_length(blind: Observed, training: Sequence[Observed]) -> dict[int, float]:
    lengths = sorted({length for other in training for length in other.lengths})
    return {n: float(borrowed(blind, training, n) @ blind.lone_s) for n in lengths}


def length_for(training: Sequence[Observed]) -> int:
    """The chain length with which these cases best predict each other."""
    lengths = sorted({length for case in training for length in case.lengths})
    tried = training[:: math.ceil(len(training) / _MAX_TRIALS)]
    predicted = {id(case): _by_length(case.blind(), kin(case, training)) for case in tried}
    return best_length(lengths, tried, lambda case: predicted[id(case)])


def best_length(
    lengths: Sequence[int],
    training: Sequence[Observed],
    predicted: Callable[[Observed], dict[int, float]],
) -> int:
    """The length that best predicts the training cases; the longest, if nothing tells."""

    def error(length: int) -> float:
        errors = [abs(predicted(case).get(length, math.nan) / case.step_s - 1) for case in training]
        known = [one for one in errors if math.isfinite(one)]
        return sum(known) / len(known) if known else math.inf

    return min(sorted(lengths, reverse=True), key=error, default=0)


def advantage(estimate: Estimate, model: str = "summation") -> Interval:
    """By how much coupling's error is smaller than a summation model's, with its 95% interval.

    Each run sets its own lone kernels against its own step, so drift between runs cancels. The
    interval is for this case's runs, and takes the borrowed coefficients as given.
    """
    case = estimate.case
    gains = []
    for sample in case.samples:
        summed = _pace(case, sample)
        errors = [abs(estimate.times[m] * summed / sample.step_s - 1) for m in (model, "coupling")]
        gains.append(errors[0] - errors[1])
    return mean_interval(gains)
