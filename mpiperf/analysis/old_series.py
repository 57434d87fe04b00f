"""One problem on several layouts: which is fastest, which is cheapest, and how well it scales."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core import STEP, Better, Binding, CaseRuns, Layout, Metric, Scaling
from ..report import words
from ..report.topics import is_benchmark
from ..stats.intervals import Interval, Paired, geometric_interval
from ..store.results import Results


@dataclass(frozen=True, eq=False)
class Point:
    """One layout. times: by the number of their block; of a metric that is no time, its cost."""

    of: CaseRuns
    times: dict[int, float]

    @property
    def layout(self) -> Layout:
        return self.of.case.layout

    @cached_property
    def time(self) -> Interval:
        return geometric_interval(list(self.times.values()))

    def in_blocks(self, blocks: Iterable[int]) -> np.ndarray:
        return np.array([self.times[block] for block in blocks])

    def over(self, other: "Point", factor: float = 1.0) -> Interval:
        """`factor` times this layout's time over another's."""
        return Paired.by_block(self.times, other.times).ratio(factor)


@dataclass(frozen=True, eq=False)
class Series:
    metric: Metric
    points: tuple[Point, ...]

    @property
    def is_time(self) -> bool:
        return self.metric.unit == "s" and self.metric.better == Better.LOWER

    def value(self, point: Point) -> Interval:
        """The metric in its own unit."""
        estimate, *bounds = map(self.metric.as_cost, point.time)
        return Interval(estimate, *sorted(bounds))

    def by(self, metric: Metric | None) -> "Series":
        """The same layouts by another metric, if that can rank them all."""
        if metric is None:
            return self
        samples = [metric.by_block(point.of) for point in self.points]
        if not all(own and min(own.values()) > 0 for own in samples):
            return self
        points = (
            replace(point, times={block: metric.as_cost(value) for block, value in own.items()})
            for point, own in zip(self.points, samples, strict=True)
        )
        ranked = Series(metric, tuple(points))
        # Nothing says whether a rate counts the work that further ranks bring.
        return ranked if ranked.is_time or self.scaling == Scaling.STRONG else self

    @property
    def scaling(self) -> Scaling:
        return self.points[0].of.case.scaling

    @property
    def program(self) -> str:
        return self.points[0].of.case.program.name

    @property
    def emulated(self) -> bool:
        return any(point.layout.emulated_nodes for point in self.points)

    def name(self, point: Point) -> str:
        """As the JSON and the exported tables have it: nodes × ranks on each."""
        layout = point.layout
        name = f"{layout.emulated_nodes or layout.nodes} × {layout.ranks_per_node}"
        name += " emulated on one host" if layout.emulated_nodes else ""
        if any(other.layout.threads > 1 for other in self.points):
            name += f" with {words.many(layout.threads, 'thread')}"
        if len({other.layout.binding for other in self.points}) > 1:
            name += ", unbound" if layout.binding == Binding.NONE else f", {layout.binding}"
        return name

    @property
    def fastest(self) -> Point:
        return min(self.points, key=lambda point: point.time.estimate)

    @property
    def smallest(self) -> Point:
        """The reference for scaling: the fastest of the layouts with the fewest cores."""
        return min(self.points, key=lambda point: (point.layout.cores, point.time.estimate))

    def work(self, point: Point) -> int:
        return 1 if self.scaling == Scaling.STRONG else point.layout.ranks

    def cost(self, point: Point) -> float:
        """Node-seconds for each second of time and each unit of work."""
        return point.layout.nodes / self.work(point)

    @property
    def cheapest(self) -> Point:
        return min(self.points, key=lambda point: point.time.estimate * self.cost(point))

    def efficiency(self, point: Point) -> Interval:
        """The share of perfect scaling from the smallest layout, by cores."""
        base = self.smallest
        work = self.work(point) / self.work(base)
        return base.over(point, work * base.layout.cores / point.layout.cores)


def find_series(results: Results) -> list[Series]:
    """Each problem that one study timed on two layouts or more."""
    groups: dict[tuple[str, int], list[CaseRuns]] = {}
    for case in results.cases:
        if case.timed and case.case.series is not None and not is_benchmark(case.timed[0].tables):
            groups.setdefault((case.study, case.case.series), []).append(case)

    found = []
    for cases in (cases for cases in groups.values() if len(cases) > 1):
        metric = STEP.or_wall(run for case in cases for run in case.timed)
        points = (Point(case, {run.block: metric.of(run) for run in case.timed}) for case in cases)
        found.append(Series(metric, tuple(points)))
    return found
