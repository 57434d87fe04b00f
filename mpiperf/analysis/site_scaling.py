"""The call site or phase that stops scaling.

The busiest rank's time is divided among its sites and phases, and each is held against what
perfect scaling from a smaller layout would leave of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ..profilers.pmpi.read.tables import OTHER_PHASES
from .layout_sweeps import ideal_ratio
from .losses import Breakdown, is_profiled
from .series import Point, Series

_COMPUTING = "computing"
_ALIKE = 0.8  # of each layout's computing must lie in phases that both have


@dataclass(frozen=True, eq=False)
class Divided:
    """One layout's busiest rank: its seconds by site, and by phase."""

    point: Point
    sites: pd.Series
    phases: pd.Series
    useful_s: float
    load_balance: float
    is_disturbed: bool

    @classmethod
    def of(cls, point: Point, run: Breakdown) -> "Divided":
        calls, phases = (rows[rows["rank"] == run.busiest] for rows in (run.calls, run.phases))
        names = calls["name"].astype(str) + " in " + calls["where"].astype(str)
        by_phase = phases.groupby("kernel")["time_s"].sum().drop(OTHER_PHASES, errors="ignore")
        return cls(
            point,
            calls["time_s"].groupby(names).sum(),
            by_phase.rename("the phase from {}".format),
            run.ranks["useful_s"][run.busiest],
            run.efficiency["load_balance"],
            run.disturbance is not None,
        )

    def is_like(self, other: "Divided") -> bool:
        both = self.phases.index.intersection(other.phases.index)
        return all(one.phases[both].sum() >= _ALIKE * one.useful_s for one in (self, other))

    def parts(self, phases: pd.Index) -> pd.Series:
        named = self.phases.reindex(phases, fill_value=0.0)
        rest = {f"other {_COMPUTING}" if len(phases) else _COMPUTING: self.useful_s - named.sum()}
        return pd.concat([self.sites, named, pd.Series(rest)]).astype(float)


@dataclass(frozen=True, eq=False)
class Growth:
    """times: by part, for each layout from the reference on. excess_s: at the last, by part."""

    series: Series
    layouts: Sequence[Divided]
    times: pd.DataFrame
    ideal_s: pd.Series
    excess_s: pd.Series

    @property
    def lost(self) -> float:
        return self.excess_s.sum() / self.times.iloc[:, -1].sum()


def growth(series: Series) -> Growth | None:
    by_cores: dict[int, Divided] = {}
    for point in sorted(series.points, key=lambda point: (point.layout.cores, point.cost.estimate)):
        runs = list(filter(is_profiled, point.of.runs))
        if runs and point.layout.cores not in by_cores and (run := Breakdown.of(runs[0])).is_known:
            by_cores[point.layout.cores] = Divided.of(point, run)
    layouts = list(by_cores.values())
    if len(layouts) < 2:
        return None

    # One rank often makes other calls than several do, and so has other phases.
    last, phases = layouts[-1], pd.Index([])
    if alike := [n for n, layout in enumerate(layouts[:-1][:2]) if layout.is_like(last)]:
        layouts = layouts[alike[0] :]
        phases = layouts[0].phases.index.intersection(last.phases.index)
    times = pd.concat([layout.parts(phases) for layout in layouts], axis=1).fillna(0.0)
    first, final = layouts[0].point, last.point
    ideal_s = times.iloc[:, 0] * ideal_ratio(series, first, final)
    excess_s = (times.iloc[:, -1] - ideal_s).sort_values(ascending=False)
    return Growth(series, layouts, times, ideal_s, excess_s)
