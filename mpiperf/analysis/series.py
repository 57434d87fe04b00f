"""Cases along one axis, and how they compare. It serves layouts, scaling and planning."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core import Better, CaseRuns, Layout, Metric, Params, Row, Scaling
from ..stats.intervals import UNKNOWN, Interval, Paired, change_interval, geometric_interval

_SUMMED_GAIN = 1.25  # no rank's own rate rises so much with its share unchanged


@dataclass(frozen=True, eq=False)
class Point:
    """One case. facts: all that tells it from others, but for its count of `workers`.

    costs: its samples, by block; a rate's are inverted. scaling: where its source states one.
    runs: None for a row of a table.
    """

    group: str
    target: str
    facts: Params
    workers: int
    costs: Mapping[int, float]
    identity: Row
    scaling: Scaling | None = None
    points: float = 0
    runs: CaseRuns | None = None

    @property
    def of(self) -> CaseRuns:
        assert self.runs, "a table has no runs"
        return self.runs

    @property
    def layout(self) -> Layout:
        return self.of.case.layout

    def in_blocks(self, blocks: Iterable[int]) -> np.ndarray:
        return np.array([self.costs[block] for block in blocks])

    @cached_property
    def cost(self) -> Interval:
        return geometric_interval(list(self.costs.values()))


@dataclass(frozen=True, eq=False)
class Series:
    """along: "ranks", "nodes", "threads", "layout" or a size. fixed: what its points share.

    paired: samples with one number are of one block, so that drift cancels between them.
    is_unclear: nothing says whether the problem grew with the workers.
    """

    along: str
    places: Sequence[float]
    points: Sequence[Point]
    fixed: Params
    metric: Metric
    paired: bool
    scaling: Scaling | None = None
    is_unclear: bool = False

    @property
    def is_time(self) -> bool:
        return self.metric.unit == "s" and self.metric.better == Better.LOWER

    @property
    def emulated(self) -> bool:
        return any(point.identity.get("emulated_nodes") for point in self.points)

    @property
    def fastest(self) -> Point:
        return min(self.points, key=lambda point: point.cost.estimate)

    @cached_property
    def base(self) -> Point:
        """The reference for scaling: the fastest of the points at the start of the axis."""
        return min(self.points, key=lambda point: (self.place(point), point.cost.estimate))

    def place(self, point: Point) -> float:
        return self.places[self.points.index(point)]

    def value(self, point: Point) -> Interval:
        """The metric in its own unit."""
        estimate, *bounds = map(self.metric.as_cost, point.cost)
        return Interval(estimate, *sorted(bounds))

    def ratio(self, point: Point, other: Point, factor: float = 1.0) -> Interval:
        """`factor` times one point's cost over another's; block by block, where they share some."""
        if self.paired and len(pairs := Paired.by_block(point.costs, other.costs)) > 1:
            return pairs.ratio(factor)
        change = change_interval(list(other.costs.values()), list(point.costs.values()))
        return Interval(*(factor * (1 + percent / 100) for percent in change))

    @cached_property
    def improves(self) -> bool:
        """Whether its ideal figure does. In weak scaling, only a rate summed over ranks does."""
        grew = self.points[0].cost.estimate > _SUMMED_GAIN * self.points[-1].cost.estimate
        return self.scaling == Scaling.STRONG or (self.metric.better == Better.HIGHER and grew)

    def ideal(self, point: Point) -> float:
        return self.place(point) / self.place(self.base)

    def speed_up(self, point: Point) -> Interval:
        """In work done in a second; so in weak scaling too, the ideal grows with the ranks."""
        if point is self.base:
            return Interval(1.0, math.nan, math.nan)
        return self.ratio(self.base, point, 1.0 if self.improves else self.ideal(point))

    def efficiency(self, point: Point) -> Interval:
        return Interval(*(bound / self.ideal(point) for bound in self.speed_up(point)))

    def exponent(self, point: Point) -> Interval:
        """The power of the axis that the cost follows, from the point before."""
        if not (index := self.points.index(point)):
            return UNKNOWN
        before = list(self.points[index - 1].costs.values())
        change = change_interval(before, list(point.costs.values()))
        gap = math.log(self.places[index] / self.places[index - 1])
        return Interval(*(math.log1p(percent / 100) / gap for percent in change))

    def rows(self) -> Iterator[Row]:
        for place, point in zip(self.places, self.points, strict=True):
            yield {
                **point.identity,
                "along": self.along,
                "at": place,
                "scaling": self.scaling and str(self.scaling),
                "metric": self.metric.name,
                "unit": self.metric.unit,
                "runs": len(point.costs),
                **self.value(point).columns("value"),
                **(self.speed_up(point) if self.scaling else UNKNOWN).columns("speed_up"),
                **(self.efficiency(point) if self.scaling else UNKNOWN).columns("efficiency"),
                **self.exponent(point).columns("exponent"),
            }
