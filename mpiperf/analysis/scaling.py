"""The series of a study, or of tables."""

from collections.abc import Sequence
from itertools import groupby

import pandas as pd

from ..core import STEP, CaseRuns, Metric, Params
from ..report.topics import is_benchmark
from ..stats.curves import RANKS
from ..store.results import Results
from ..store.tables.columns import Measure
from .observed.case import Counted, Observed, size_of
from .series import NODES, THREADS, Point, Series, over_sizes, over_workers


def of_results(results: Results, metric: str = "") -> list[Series]:
    """By the metric that is named; else by the study's own, or a step's time, or the wall time."""
    cases = [case for case in results.cases if case.timed and not is_benchmark(case.first.tables)]
    found: list[Series] = []
    for _, group in groupby(cases, key=lambda case: case.study):
        own = list(group)
        timed = STEP.or_wall(run for case in own for run in case.timed)
        chosen = results.metric(metric) if metric else results.deciding_metric
        points = _points(own, chosen) if chosen else []
        if not chosen or not (points or metric):
            chosen, points = timed, _points(own, timed)
        measure = Measure(chosen.name, chosen.unit, chosen.better)
        found += over_workers(points, RANKS, measure, paired=True)
        found += over_sizes(points, RANKS, measure, paired=True)
    return found


def _placement(ranks: int, per_node: int, fullest: int) -> Params:
    """A job that is too small to fill a node is placed as the fullest ones are."""
    return {"ranks_per_node": fullest if per_node == ranks else per_node}


def _points(cases: Sequence[CaseRuns], metric: Metric) -> list[Point]:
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
            points.append(
                Point(
                    runs.study,
                    name,
                    facts,
                    layout.ranks,
                    costs,
                    identity,
                    case.scaling,
                    case.points,
                )
            )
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
    measure = first.measure or Measure("time" if first.tabled else "step", "s")
    return [
        *over_workers(points, along, measure, paired=False),
        *over_sizes(points, along, measure, paired=False),
    ]


def _costs(case: Observed) -> list[float]:
    return list(case.values("step_s")) or list(case.values("wall_s"))


def table(results: Results) -> pd.DataFrame:
    return pd.DataFrame([row for series in results.once(of_results) for row in series.rows()])
