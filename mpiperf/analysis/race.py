"""Each variant against the first, block by block."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

import pandas as pd

from ..core import (
    CLOCKED,
    IDENTITY,
    MEAN_STEP,
    STEP,
    Arm,
    Better,
    CaseRuns,
    Method,
    Metric,
    Row,
    Run,
    Source,
    Status,
    paired,
    printed_metrics,
)
from ..stats.intervals import UNKNOWN, Interval, blocks_to_resolve, skewed_interval
from ..stats.judging import Ruling
from ..store.results import Results
from ..system.text import many
from . import fairness as fair
from .case_times import typical
from .evidence import Evidence

COLUMNS = [
    *IDENTITY,
    *("variant", "reference", "metric", "unit", "better", "decides", "method", "blocks", "status"),
    *("reason", "value", "reference_value", "percent", "ci_low", "ci_high", "verdict"),
    "blocks_to_resolve",
]


class Verdict(StrEnum):
    BETTER = auto()
    WORSE = auto()
    UNDECIDED = auto()
    UNKNOWN = auto()  # there is no interval


@dataclass(frozen=True)
class Heat:
    """One variant in one case, by one metric.

    percent: how much worse than the reference it is. Of a rate, that is in the time for its work.
    decides: the gates look at it.
    """

    of: CaseRuns
    arm: Arm
    reference: str
    metric: Metric
    decides: bool
    method: Method
    blocks: int
    status: Status
    reason: str
    value: float = math.nan
    reference_value: float = math.nan
    percent: Interval = UNKNOWN
    log_ratios: Sequence[float] = ()

    @property
    def metric_name(self) -> str:
        return STEP.name if self.metric == MEAN_STEP else self.metric.name

    @property
    def verdict(self) -> Verdict:
        if math.isnan(self.percent.low):
            return Verdict.UNKNOWN
        if self.percent.spans_zero:
            return Verdict.UNDECIDED
        return Verdict.WORSE if self.percent.low > 0 else Verdict.BETTER

    @property
    def blocks_to_resolve(self) -> float:
        undecided = self.verdict == Verdict.UNDECIDED
        return blocks_to_resolve(self.log_ratios) if undecided else math.nan

    def row(self) -> Row:
        row = {
            **vars(self),
            **self.of.identity(),
            "variant": self.arm.name,
            "metric": self.metric_name,
            "unit": self.metric.unit,
            "better": str(self.metric.better),
            "method": str(self.method),
            "status": str(self.status),
            **self.percent.percent_columns(),
            "verdict": str(self.verdict),
            "blocks_to_resolve": self.blocks_to_resolve,
        }
        return {column: row[column] for column in COLUMNS}


def heats(results: Results) -> list[Heat]:
    return [
        heat
        for case in results.cases
        for name in list(case.first.provenance.spec.get("variant", ()))[1:]
        for heat in heats_of(case, Arm(name))
    ]


def table(results: Results) -> pd.DataFrame:
    return pd.DataFrame([heat.row() for heat in results.once(heats)], columns=COLUMNS)


def heats_of(case: CaseRuns, arm: Arm) -> Iterator[Heat]:
    """By our own clock, and by each figure that the program printed."""
    asked, printed = case.runs[-1].decide_by, printed_metrics(case.runs)
    clock = fair.clock(case.runs, arm, asked)
    yield _heat(case, arm, clock, not asked or asked in CLOCKED)
    for metric in printed:
        yield _heat(case, arm, metric, asked in ("", metric.name))
    if asked not in ("", *CLOCKED, *(metric.name for metric in printed)):
        yield _heat(case, arm, Metric.kernel(asked), True)


def _heat(case: CaseRuns, arm: Arm, metric: Metric, decides: bool) -> Heat:
    own = [run for run in case.runs if run.arm == arm]
    why = next((run.why_launches for run in own[::-1] if run.why_launches), "")
    if metric.source == Source.CLOCK:
        # The last block may be the one that shows turns to be unfair.
        why = why or fair.why_launches(case.runs, arm, case.runs[-1].decide_by, False)
    method = Method.TURNS if metric == MEAN_STEP and not why else Method.LAUNCHES
    blocks = paired(case.runs, arm, method)
    costs, values = fair.costs(blocks, metric), fair.values(blocks, metric)
    reference = next(iter(case.first.provenance.spec["variant"]))
    named = (case, arm, reference, metric, decides, method, len(costs))
    figures = typical(values.own).estimate, typical(values.reference).estimate

    ended = [[run for run in case.runs if run.is_baseline][-1:], own[-1:]]
    if invalid := [run for last in ended for run in last if not run.is_valid]:
        return Heat(*named, *_invalid(invalid[-1], arm))
    if len(costs) < 2:
        reason = f"{many(len(values), 'block')} gave this figure, and an interval needs 2"
        if len(values) > 1:
            reason = "a figure that is not above zero has no ratio"
        return Heat(*named, Status.INVALID, reason, *figures)

    percent = skewed_interval(costs.log_ratios, own[-1].pilot_blocks).as_percent()
    reason = f"whole launches: {why}" if why else ""
    if method == Method.TURNS:
        evidence = Evidence(case.runs, arm)
        percent = evidence.stated(method)
        if evidence.ruling(method) == Ruling.DISPUTED:
            reason = f"turns, with a widened interval: {evidence.disagreement(method)}"
        # A turn's first steps refill the caches, and are not counted.
        figures = figures[1] * (1 + percent.estimate / 100), figures[1]
    return Heat(*named, Status.OK, reason, *figures, percent, list(costs.log_ratios))


def _invalid(run: Run, arm: Arm) -> tuple[Status, str]:
    return run.status, run.reason if run.arm == arm else f"{run.variant}: {run.reason}"


def is_time(metric: Metric) -> bool:
    """Whether better means faster."""
    if metric.better == Better.HIGHER:
        return metric.unit.lower().endswith(("/s", "/day", "flops"))
    return metric.unit in ("s", "ms", "us", "µs", "ns", "min", "h")
