"""Two studies, case by case and kernel by kernel."""

import json
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

import pandas as pd

from ..core import (
    LAYOUT_COLUMNS,
    MEAN_STEP,
    MEDIAN_STEP,
    STEP,
    WALL,
    Arm,
    Better,
    CaseRuns,
    InputError,
    Method,
    Metric,
    Params,
    Row,
    Scaling,
    Source,
    apart,
    printed_metrics,
    warnings_of,
)
from ..stats.intervals import UNKNOWN, Interval, change_interval
from ..store.results import Results, kernels_of
from .case_times import typical

_COLUMNS = [
    *(
        "target",
        "params",
        *LAYOUT_COLUMNS,
        "kind",
        "name",
        "per",
        "a_s",
        "b_s",
        "a_blocks",
        "b_blocks",
    ),
    *("percent", "ci_low", "ci_high", "differences"),
    *("unit", "better", "ratio", "ratio_low", "ratio_high", "warnings"),
]


class PartKind(StrEnum):
    STEP = auto()
    RUN = auto()
    METRIC = auto()
    KERNEL = auto()


class Part(NamedTuple):
    """What is compared. A time `per` step is never set against one per run."""

    kind: PartKind
    name: str
    per: str
    unit: str = "s"
    better: Better = Better.LOWER


class Times(NamedTuple):
    blocks: Sequence[float] = ()
    arm: Arm | None = None

    @property
    def mean_s(self) -> float:
        return typical(self.blocks).estimate


@dataclass(frozen=True)
class _Side:
    """matched_by: what its like in the other study shares with it. context: what may differ.

    renamed: its like has another program, so the programs' names are no part of the match.
    """

    runs: CaseRuns
    params: Params
    matched_by: Params
    context: Params
    renamed: bool

    @property
    def key(self) -> str:
        facts = dict(self.matched_by)
        if self.renamed:
            words, name = shlex.split(facts.get("command", "")), facts.pop("target")
            facts["command"] = [word for word in words if PurePath(word).name != name]
        return json.dumps(facts, sort_keys=True, default=str)


@dataclass(frozen=True)
class Change:
    """B's time against A's. A part that only one of them has gets no ratio."""

    of: CaseRuns
    params: Params
    part: Part
    a: Times
    b: Times
    differences: Sequence[str]
    warnings: Sequence[str] = ()

    @cached_property
    def ratio(self) -> Interval:
        """B's figure over A's."""
        return Interval(*(1 + percent / 100 for percent in _change(self.a, self.b)))

    @cached_property
    def percent(self) -> Interval:
        """How much worse B is. Of a rate, that is in the time for its work."""
        lower = self.part.better == Better.LOWER
        return _change(self.a, self.b) if lower else _change(self.b, self.a)

    def row(self) -> Row:
        row = {
            **self.of.identity(),
            "params": self.params,
            **{name: str(value) for name, value in self.part._asdict().items()},
            **self.ratio.columns("ratio"),
            "a_s": self.a.mean_s,
            "b_s": self.b.mean_s,
            "a_blocks": len(self.a.blocks),
            "b_blocks": len(self.b.blocks),
            **self.percent.percent_columns(),
            "differences": list(self.differences),
            "warnings": list(self.warnings),
        }
        return {column: row[column] for column in _COLUMNS}

    def fails(self, limit_percent: float) -> bool:
        """Surely slower by more than the limit, or with no interval to tell by.

        A kernel or metric that only one study has is no failure: the step's own row covers it.
        """
        optional = self.part.kind in (PartKind.KERNEL, PartKind.METRIC)
        renamed = optional and not (self.a.blocks and self.b.blocks)
        return not renamed and not self.percent.low <= limit_percent


def _change(old: Times, new: Times) -> Interval:
    positive = all(value > 0 for value in (*old.blocks, *new.blocks))
    return change_interval(old.blocks, new.blocks) if positive else UNKNOWN


def table(changes: Sequence[Change]) -> pd.DataFrame:
    return pd.DataFrame([change.row() for change in changes], columns=_COLUMNS)


def compare(before: Results, after: Results, only: str = "") -> list[Change]:
    """For each case's step (or whole run), metrics and kernels; or for `only` one of those."""
    if any(run.method == Method.IMPORTED for run in (*before.all, *after.all)):
        raise InputError("a profiler's own output has no times to compare: give mpiperf's runs.")
    a, b = _matched(before.cases, after.cases)
    if len(a) == len(b) == 1:
        # Two lone cases are compared whatever differs: that difference is the question.
        b = dict(zip(a, b.values(), strict=True))
    if not a.keys() & b.keys():
        raise InputError(
            "the two studies have no case in common: cases match when their parameters and "
            "layout are the same, and their program is, or is the only one that the other lacks."
        )
    if not only:
        return _changes(a, b)
    metric, _ = before.metric(only), after.metric(only)  # each must have it
    if metric.source == Source.CLOCK:
        changes = _changes(a, b, MEAN_STEP if metric == STEP else metric)
        return [change for change in changes if change.part.kind in (PartKind.STEP, PartKind.RUN)]
    return [change for change in _changes(a, b) if change.part.name == only]


def in_common(before: Sequence[CaseRuns], after: Sequence[CaseRuns]) -> list[Change]:
    """The same, of only the cases that match."""
    a, b = _matched(before, after)
    return _changes({key: a[key] for key in a if key in b}, {key: b[key] for key in a if key in b})


def _matched(*studies: Sequence[CaseRuns]) -> list[dict[str, _Side]]:
    """Each side's cases by key. Where each has one program that the other lacks, those match."""
    a, b = ({case.case.program.name for case in cases} for cases in studies)
    renamed = a ^ b if len(a - b) == len(b - a) == 1 else set()
    sides = [[_side(case, renamed) for case in cases] for cases in studies]
    telling = {name for side in sides for name in _telling(side)}
    return [_pooled(side, sorted(telling)) for side in sides]


def _changes(
    a: Mapping[str, _Side], b: Mapping[str, _Side], best: Metric = MEAN_STEP
) -> list[Change]:
    changes = []
    for key, named in {**a, **b, **a}.items():
        both = [side[key].runs for side in (a, b) if key in side]
        clock = best.or_wall([run for case in both for run in case.timed] or both[0].runs)
        times_a, times_b = (
            dict(_times(side[key].runs, clock)) if key in side else {} for side in (a, b)
        )
        doubts = warnings_of(run for case in both for run in case.timed)
        for part in times_a | times_b:
            old, new = times_a.get(part, Times()), times_b.get(part, Times())
            unlike = _differences(a[key], old, b[key], new) if old.blocks and new.blocks else []
            changes.append(Change(named.runs, named.params, part, old, new, unlike, doubts))
    return changes


def _side(runs: CaseRuns, renamed: Container[str]) -> _Side:
    identity, params = runs.identity(), dict(runs.case.params)
    if any(run.steps > 1 for run in runs.runs) and not printed_metrics(runs.runs):
        params.pop("steps", None)  # times are then per step, and a study may choose its own count
    copies = {"copies": runs.case.scaling == Scaling.COPIES}
    context = {**runs.runs[-1].provenance.circumstances, **copies}
    placed = {name: identity[name] for name in ("target", *LAYOUT_COLUMNS)}
    matched_by = {**apart(params, {*placed, *context}), **placed}
    return _Side(runs, runs.case.params, matched_by, context, identity["target"] in renamed)


def _telling(cases: Sequence[_Side]) -> Iterator[str]:
    """The parts of the context that alone tell two of one side's cases apart."""
    first: dict[str, _Side] = {}
    for case in cases:
        like = first.setdefault(case.key, case)
        yield from (name for name, value in case.context.items() if value != like.context[name])


def _pooled(cases: Sequence[_Side], telling: Sequence[str]) -> dict[str, _Side]:
    """Lone runs of one case pool as its blocks."""
    groups: dict[str, list[_Side]] = {}
    for case in cases:
        more = {name: case.context[name] for name in telling}
        case = replace(case, params={**case.params, **more}, matched_by={**case.matched_by, **more})
        groups.setdefault(case.key, []).append(case)
    return {
        key: replace(group[0], runs=CaseRuns([run for case in group for run in case.runs.runs]))
        for key, group in groups.items()
    }


def _times(case: CaseRuns, clock: Metric) -> Iterator[tuple[Part, Times]]:
    step = Part(PartKind.STEP, "median step" if clock == MEDIAN_STEP else "step", "step")
    run = Part(PartKind.RUN, "whole run", "run")
    metrics = {run if clock == WALL else step: clock} | {
        Part(PartKind.METRIC, metric.name, metric.per, metric.unit, metric.better): metric
        for metric in printed_metrics(case.runs)
    }
    for part, metric in metrics.items():
        values = [value for value in map(metric.of, case.timed) if not pd.isna(value)]
        yield part, Times(values, case.timed[0].arm if case.timed else None)

    for name, rows in kernels_of(case.with_kernels).groupby("kernel", sort=False):
        stepped = (rows["mean_step_s"] > 0).all()
        seconds = rows["mean_step_s" if stepped else "max_s"]
        times = Times(list(seconds[seconds > 0]), case.with_kernels[0].arm)
        yield Part(PartKind.KERNEL, name, "step" if stepped else "run"), times


def _differences(a: _Side, old: Times, b: _Side, new: Times) -> list[str]:
    """All that is known to differ between the two sides of a row."""
    before, after = ({**side.context, **side.matched_by} for side in (a, b))
    if old.arm and new.arm and not (old.arm.is_light and new.arm.is_light):
        before["profiler"], after["profiler"] = old.arm.name, new.arm.name
    unlike = [
        (name, before.get(name, "unset"), after.get(name, "unset"))
        for name in before | after
        if before.get(name) != after.get(name) and name != "environment"
    ]
    unlike += a.runs.runs[-1].provenance.unlike_settings(b.runs.runs[-1].provenance)
    return [f"{name} is {own} in A and {other} in B" for name, own, other in unlike]
