"""The call site or phase that stops scaling.

The busiest rank's time is divided among its sites and phases, and each is held against what
perfect scaling from a smaller layout would leave of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ...analysis.losses import LEAST_SHARE, Breakdown, is_profiled
from ...analysis.old_series import Point, Series, find_series
from ...core import Row, Scaling
from ...profilers.pmpi.read.tables import OTHER_PHASES
from ...store.results import Results
from .. import words
from ..document import Section, Table
from ..topics import Topic
from .layout_names import layout_name, series_names

_COMPUTING = "computing"
_ALIKE = 0.8  # of each layout's computing must lie in phases that both have
_SHOWN_PARTS = 5
_SHOWN_LAYOUTS = 6
_SHOWN_SERIES = 8
_TERMS = {
    "time lost": "What a part takes in the last layout, beyond what perfect scaling from the first "
    "would leave of it.",
}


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

    def row(self) -> Row:
        parts = [
            {"part": part, "times_s": self.times.loc[part].tolist(), "excess_s": excess_s}
            for part, excess_s in self.excess_s[:_SHOWN_PARTS].items()
        ]
        return {
            **self.layouts[-1].point.of.identity(),
            "compared_ranks": [layout.point.layout.ranks for layout in self.layouts],
            "lost": self.lost,
            "parts": parts,
        }


def growth(series: Series) -> Growth | None:
    by_cores: dict[int, Divided] = {}
    for point in sorted(series.points, key=lambda point: (point.layout.cores, point.time.estimate)):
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
    factor = series.work(final) / series.work(first) * first.layout.cores / final.layout.cores
    ideal_s = times.iloc[:, 0] * factor
    excess_s = (times.iloc[:, -1] - ideal_s).sort_values(ascending=False)
    return Growth(series, layouts, times, ideal_s, excess_s)


def build(results: Results) -> Section | None:
    found = [series for series in results.once(find_series) if series.scaling != Scaling.COPIES]
    named = zip(series_names(found), map(growth, found), strict=True)
    grown = [(name, own) for name, own in named if own]
    if not grown:
        return None
    shown = grown[:_SHOWN_SERIES]
    findings = [_finding(name, own) for name, own in shown if own.lost >= LEAST_SHARE]
    findings = findings or [
        f"Less than {LEAST_SHARE:.0%} of the time is lost to imperfect scaling."
    ]
    notes = [
        "These are the busiest rank's times after start-up, in one launch of each layout under the "
        "profiler mpi, so they have no error bar.",
        *words.first_of(_SHOWN_SERIES, len(grown), "Problems"),
    ]
    tables = [Table(name, _cells(own)) for name, own in shown]
    data = {"scaling_by_site": [own.row() for _, own in grown]}
    return Section("What stops scaling", findings, tables, notes=notes, data=data, terms=_TERMS)


def _finding(name: str, own: Growth) -> str:
    part = own.excess_s.index[0]
    first, last = (words.many(own.layouts[n].point.layout.ranks, "rank") for n in (0, -1))
    before_s, after_s = own.times.loc[part].iloc[[0, -1]]
    text = (
        f"For {name}, {own.lost:.0%} of the time on {last} is lost, and {part} scales worst. "
        f"It takes {words.seconds(before_s)} on {first} and {words.seconds(after_s)} on {last}, "
        f"where perfect scaling would give {words.seconds(own.ideal_s[part])}."
    )
    if (balance := own.layouts[-1].load_balance) < 1 - LEAST_SHARE:
        text += f" The work is uneven there: its load balance is {balance:.0%}."
    if own.layouts[0].is_disturbed or own.layouts[-1].is_disturbed:
        text += " But other load kept ranks off their cores, which may be the cause."
    return text


def _cells(own: Growth) -> list[dict[str, str]]:
    columns = list(enumerate(own.layouts))
    columns = columns[:1] + columns[1:][1 - _SHOWN_LAYOUTS :]
    return [
        {"part of the run": part}
        | {
            layout_name(own.series, of.point): words.seconds(own.times.loc[part].iloc[n])
            for n, of in columns
        }
        | {"time lost": words.seconds(excess_s, "+")}
        for part, excess_s in own.excess_s[:_SHOWN_PARTS].items()
    ]


topic = Topic(19, build)
