"""The series of a study, or of tables."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ..core import CaseRuns, Metric, Params, Scaling
from ..stats.curves import RANKS
from .basis import clock_for
from .grouping import NODES, THREADS, over_sizes, over_workers
from .observed.case import Counted, Observed, size_of
from .series import Point, Series


def of_runs(
    cases: Sequence[CaseRuns], asked: Metric | None, preferred: Metric | None
) -> list[Series]:
    """By the metric asked for; else by the preferred one where it applies; else by our clock."""
    found: list[Series] = []
    for _, group in groupby(cases, key=lambda case: case.study):
        own, metric = list(group), asked or preferred
        points = points_of(own, metric) if metric else []
        if not metric or not (points or asked):
            metric = clock_for(own)
            points = points_of(own, metric)
        found += over_workers(points, RANKS, metric, paired=True)
        found += over_sizes(points, RANKS, metric, paired=True)
    return found


def over_layouts(cases: Sequence[CaseRuns]) -> list[Series]:
    """Each problem that one study timed on two layouts or more, by our clock."""
    groups: dict[tuple[str, int], list[CaseRuns]] = {}
    for case in cases:
        if case.case.series is not None:
            groups.setdefault((case.study, case.case.series), []).append(case)
    return [_of_layouts(own, clock_for(own)) for own in groups.values() if len(own) > 1]


def by_metric(layouts: Series, metric: Metric | None) -> Series:
    """The same layouts by another metric, if that can rank them all."""
    ranked = _of_layouts([point.of for point in layouts.points], metric or layouts.metric)
    # Nothing says whether a rate counts the work that further ranks bring.
    is_fair = ranked.is_time or layouts.scaling == Scaling.STRONG
    return ranked if metric and is_fair and len(ranked.points) == len(layouts.points) else layouts


def _of_layouts(cases: Sequence[CaseRuns], metric: Metric) -> Series:
    points = points_of(cases, metric)
    cores = [point.layout.cores for point in points]
    return Series("layout", cores, points, {}, metric, True, cases[0].case.scaling)


def _placement(ranks: int, per_node: int, fullest: int) -> Params:
    """A job that is too small to fill a node is placed as the fullest ones are."""
    return {"ranks_per_node": fullest if per_node == ranks else per_node}


def points_of(cases: Sequence[CaseRuns], metric: Metric) -> list[Point]:
    """Of the cases in which the metric is positive."""
    fullest = max(case.case.layout.ranks_per_node for case in cases)
    points = []
    for runs in cases:
        case, layout, values = runs.case, runs.case.layout, metric.by_block(runs)
        facts = {
            **case.params,
            **_placement(layout.ranks, layout.ranks_per_node, fullest),
            "threads for each rank": layout.threads,
            "binding": str(layout.binding),
            "emulated": bool(layout.emulated_nodes),
        }
        if values and min(values.values()) > 0:
            costs = {block: metric.as_cost(value) for block, value in values.items()}
            name, identity = case.program.name, runs.identity()
            point = Point(runs.study, name, facts, layout.ranks, costs, identity, case.scaling)
            points.append(replace(point, points=case.points, runs=runs))
    return points


def of_cases(cases: Sequence[Observed]) -> list[Series]:
    """Of tables, whose repeats are in no blocks."""
    cases = [case for case in cases if _costs(case)]
    if not cases:
        return []
    first, fullest = cases[0], max(case.ranks_per_node for case in cases)
    along = NODES if first.counted == Counted.NODES else RANKS
    if first.counted == Counted.NEITHER:
        threaded = all(size_of(case.params.get(THREADS)) >= 1 for case in cases)
        along = THREADS if threaded else ""
    points = [
        Point(
            "",
            case.target,
            {name: value for name, value in case.facts.items() if name != along}
            | dict(_placement(case.ranks, case.ranks_per_node, fullest)),
            int(case.params[THREADS]) if along == THREADS else case.ranks,
            dict(enumerate(_costs(case))),
            {"target": case.target, "params": case.params, **case.stated},
            case.scaling,
        )
        for case in cases
    ]
    metric = first.measure or Metric("time" if first.tabled else "step")
    return [
        *over_workers(points, along, metric, paired=False),
        *over_sizes(points, along, metric, paired=False),
    ]


def _costs(case: Observed) -> list[float]:
    return list(case.values("step_s")) or list(case.values("wall_s"))
