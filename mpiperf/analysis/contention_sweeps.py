"""The contention model on each sweep of layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core import STEP, Binding, Scaling
from ..stats.intervals import UNKNOWN, Interval
from . import machine
from .contention_fit import Fit, Modelled, Observation, fit
from .probed import Probes
from .series import Point, Series


@dataclass(frozen=True)
class Tested:
    """One layout, as measured and as modelled."""

    point: Point
    communication_s: float
    modelled: Modelled

    @property
    def error_percent(self) -> Interval:
        """The model passes through a fitted layout, which is no evidence for it."""
        return self.modelled.error_percent if self.modelled.held_out else UNKNOWN


@dataclass(frozen=True)
class Contention:
    """The model on those layouts of a series whose ranks have the same work and threads.

    slower_cores: the best layout's rate of in-cache arithmetic over the worst's.
    """

    series: Series
    ranks: int
    model: Fit
    layouts: Sequence[Tested]
    slower_cores: float


def fit_sweeps(every: Sequence[Series], probes: Probes) -> list[Contention]:
    return [found for series in every for found in _fits(series, probes)]


def _fits(series: Series, probes: Probes) -> Iterator[Contention]:
    groups: dict[tuple[int, int], list[tuple[Point, np.ndarray, float]]] = {}
    for point in series.points:
        bandwidths = machine.rates(probes.operations(point.of), "memory", "bytes").to_numpy(float)
        communication_s = probes.communication_s(point.of, series.metric is STEP)
        if communication_s is None or not len(bandwidths) or point.layout.binding == Binding.NONE:
            continue
        work = point.layout.ranks if series.scaling == Scaling.STRONG else 0
        alike = groups.setdefault((work, point.layout.threads), [])
        alike.append((point, bandwidths, communication_s))

    for (ranks, _), group in groups.items():
        blocks = sorted(set.intersection(*(set(point.costs) for point, _, _ in group)))
        if len(group) < 2 or not blocks:
            continue
        model = fit([Observation(one.in_blocks(blocks), rates, sent) for one, rates, sent in group])
        layouts = [
            Tested(point, sent_s, modelled)
            for (point, _, sent_s), modelled in zip(group, model.predictions, strict=False)
        ]
        rates = [probes.constants(point.of)["flops_per_s"] for point, _, _ in group]
        yield Contention(series, ranks, model, layouts, max(rates) / min(rates))
