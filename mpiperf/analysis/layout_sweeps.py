"""Each sweep's layouts compared. docs/reference/api.md describes the rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core import Row
from ..stats.intervals import Interval
from ..store.results import Results, kernels_of
from .kernels import outermost
from .old_series import Point, Series, find_series
from .probed import Probes


@dataclass(frozen=True)
class Explained:
    """One layout of a series. machine: what it gives a rank. kernels: their time in a step.

    value: the series' metric. time: the same if that is a time, and else by our clock.
    """

    point: Point
    value: Interval
    time: Interval
    name: str
    to_fastest: Interval
    node_s: Interval
    efficiency: Interval
    machine: Mapping[str, float]
    pop: Mapping[str, float]
    kernels: Mapping[str, float]

    def row(self) -> Row:
        return {
            "layout": self.name,
            **self.point.of.identity(),
            **self.time.columns("time", "_s"),
            **self.value.columns("value"),
            **self.to_fastest.columns("to_fastest"),
            **self.node_s.columns("node", "_s"),
            **self.efficiency.columns("efficiency"),
            "machine": self.machine,
            "pop": self.pop,
            "kernels": self.kernels,
        }


@dataclass(frozen=True)
class Sweep:
    series: Series
    layouts: Sequence[Explained]

    def row(self) -> Row:
        series = self.series
        return {
            "scaling": str(series.scaling),
            "measure": series.metric.per,
            "metric": series.metric.name,
            "unit": series.metric.unit,
            "emulated": series.emulated,
            "fastest": series.fastest.of.case.number,
            "cheapest": None if series.emulated else series.cheapest.of.case.number,
            "cases": [layout.row() for layout in self.layouts],
        }


def sweeps(results: Results) -> list[Sweep]:
    found = []
    for clocked in results.once(find_series):
        series = clocked.by(results.deciding_metric)
        pairs = zip(series.points, (series if series.is_time else clocked).points, strict=True)
        probes = results.once(Probes)
        found.append(Sweep(series, [_explain(p, t.time, series, probes) for p, t in pairs]))
    return found


def table(results: Results) -> pd.DataFrame:
    return by_case(sweep.row() for sweep in results.once(sweeps))


def by_case(groups: Iterable[Row]) -> pd.DataFrame:
    """A row for each of a group's `cases`. A group that has none keeps a row of its own."""
    rows = [group | case for group in groups for case in group["cases"] or [{}]]
    return pd.DataFrame(rows).drop(columns="cases", errors="ignore")


def _explain(point: Point, time: Interval, series: Series, probes: Probes) -> Explained:
    own = kernels_of(point.of.with_kernels)
    own = own[own["mean_step_s"] > 0]
    nodes = np.nan if series.emulated else point.layout.nodes  # an emulated node has no price
    return Explained(
        point,
        series.value(point),
        time,
        series.name(point),
        point.over(series.fastest),
        Interval(*(bound * nodes for bound in time)),
        series.efficiency(point),
        probes.constants(point.of),
        pop(probes.useful(point.of)),
        own[outermost(own)].groupby("kernel", sort=False)["critical_step_s"].mean().to_dict(),
    )


def pop(useful: pd.DataFrame) -> dict[str, float]:
    """The POP efficiencies, from each rank's `useful_s` and `run_s`."""
    if useful.empty:
        return dict.fromkeys(("load_balance", "communication", "parallel"), np.nan)
    balance = useful["useful_s"].mean() / useful["useful_s"].max()
    communication = useful["useful_s"].max() / useful["run_s"].max()
    return {
        "load_balance": balance,
        "communication": communication,
        "parallel": balance * communication,
    }
