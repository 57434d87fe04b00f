"""What each profiler costs, from the ratio of its time to the baseline's in the same block."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from ..core import (
    BASELINE,
    CONTROL,
    DEFAULT_BLOCKS,
    IDENTITY,
    Arm,
    CaseRuns,
    Method,
    Row,
    Run,
    Status,
    paired,
)
from ..stats.intervals import (
    UNKNOWN,
    Interval,
    blocks_to_resolve,
    is_skewed,
    mean_interval,
    precision_of,
)
from ..stats.judging import Ruling
from ..store.results import Results
from ..system.text import many
from .evidence import NAMES, Evidence, Ratios

_BRIEF_LOOP_S = 0.1

COLUMNS = [
    *IDENTITY,
    *("profiler", "status", "reason", "method", "basis", "blocks", "percent", "ci_low", "ci_high"),
    *("median_percent", "warm_excess_s", "blocks_to_resolve", "steps", "run_s", "mpi_calls_per_s"),
    *("startup_s", "startup_error_s", "shutdown_s", "shutdown_error_s"),
    *("total_percent", "total_error_percent", "memory_bytes", "output_bytes", "warnings"),
    *("inside_percent", "inside_low", "inside_high", "added_per_call_s", "cheaper_than"),
]


@dataclass(frozen=True)
class WholeRun:
    """What an arm adds to a plain launch of `run_s`, and all its costs together."""

    startup_s: float = math.nan
    startup_error_s: float = math.nan
    shutdown_s: float = math.nan
    shutdown_error_s: float = math.nan
    total_percent: float = math.nan
    total_error_percent: float = math.nan
    run_s: float = math.nan
    mpi_calls_per_s: float = math.nan
    memory_bytes: float = math.nan
    output_bytes: float = math.nan


@dataclass(frozen=True)
class Cost:
    """One arm in one case. Only a valid one has figures: see docs/reference/statistics.md.

    stepped: `percent` is of a step, not of the whole run.
    """

    of: CaseRuns
    arm: Arm
    method: Method
    blocks: int
    status: Status
    reason: str
    stepped: bool = False
    percent: Interval = UNKNOWN
    median_percent: float = math.nan
    warm_excess_s: float = math.nan
    blocks_to_resolve: float = math.nan
    steps: float = math.nan
    whole: WholeRun = WholeRun()
    warnings: Sequence[str] = ()
    inside: Interval = UNKNOWN
    added_per_call_s: float = math.nan
    cheaper_than: Sequence[str] = ()

    @property
    def seconds_to_resolve(self) -> float:
        """About how much longer the study would need to tell this cost from zero."""
        own = [run for run in self.of.runs if run.arm == self.arm and run.method == self.method]
        return (self.blocks_to_resolve - self.blocks) * _mean(run.block_s for run in own)

    @property
    def is_provisional(self) -> bool:
        """Whether its study stopped short of the blocks or the precision, with time to spare."""
        last = self.of.runs[-1]
        blocks, budget_s = (last.provenance.spec.get(key) for key in ("blocks", "budget"))
        ended = (
            self.blocks >= (blocks or (math.inf if last.precision else DEFAULT_BLOCKS)),
            self.blocks >= last.pilot_blocks and precision_of(self.percent) <= last.precision,
            budget_s is not None,
        )
        return not any(ended)

    def row(self) -> Row:
        basis = "steps" if self.stepped else "wall"
        return {
            **vars(self),
            **self.of.identity(),
            "profiler": self.arm.name,
            "status": str(self.status),
            "method": str(self.method),
            "basis": basis if self.status.is_valid else math.nan,
            **self.percent.percent_columns(),
            **vars(self.whole),
            "warnings": list(self.warnings),
            **dict(zip(("inside_percent", "inside_low", "inside_high"), self.inside, strict=True)),
            "cheaper_than": list(self.cheaper_than),
        }


def costs(results: Results) -> list[Cost]:
    """Of each arm in each case, the control included."""
    found: list[Cost] = []
    for case in results.cases:
        found += _ranked([_cost(case, Arm.named(name)) for name in case.runs[0].compared])
    return found


def measured(found: Iterable[Cost]) -> list[Cost]:
    """The contenders that have a number."""
    return [cost for cost in found if cost.status.is_valid and cost.arm != CONTROL]


def table(results: Results) -> pd.DataFrame:
    return pd.DataFrame([cost.row() for cost in results.once(costs)], columns=COLUMNS)


def _mean(values: Iterable[float | None]) -> float:
    return mean_interval(_known(values)).estimate


def _interval(values: Iterable[float | None]) -> Interval:
    """A lone value has no error bar, and is not stated."""
    return mean_interval(known) if len(known := _known(values)) > 1 else UNKNOWN


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


def _cost(case: CaseRuns, arm: Arm) -> Cost:
    evidence = Evidence(case.runs, arm)
    method, why = evidence.standing()
    figure, own = evidence.figure(method), evidence.own
    blocks, percent = len(figure.log_ratios), evidence.stated(method)
    invalid = [run for run in own if not run.is_valid]
    if math.isnan(percent.low) or evidence.given_up:
        plainly = [run for run in invalid if run.method == Method.LAUNCHES] or invalid
        return Cost(case, arm, method, blocks, *_no_number(plainly, case.runs, blocks))

    valid = [run for run in own if run.is_valid and run.method in (method, Method.LAUNCHES)]
    timed = [run for run in valid if run.method != Method.SWITCH] or valid
    doubts = [run.reason for run in valid if run.status == Status.UNVERIFIED][:1]
    compared = [] if method == Method.SWITCH else evidence.compared(method)
    stepped = all(block.stepped for block in compared)
    inside = _interval(100 * one.inside for one in evidence.switched)
    return Cost(
        case,
        arm,
        method,
        blocks,
        Status.UNVERIFIED if doubts else Status.OK,
        "; ".join([*doubts, f"{NAMES[method]}: {why}"] if why else doubts),
        stepped,
        percent,
        100 * math.expm1(_mean(block.median for block in compared)),
        _mean(block.warm_excess_s for block in compared),
        blocks_to_resolve(figure.log_ratios) if percent.spans_zero else math.nan,
        timed[-1].steps,
        _whole_run(evidence, percent, stepped),
        [
            *dict.fromkeys(note for run in valid for note in run.notes),
            *_warnings(evidence, method, timed[-1], figure),
        ],
        inside,
        _mean(one.per_call_s for one in evidence.switched),
    )


def _ranked(found: Sequence[Cost]) -> Iterator[Cost]:
    """Intervals that do not even touch differ for sure, however many tools are compared."""
    for cost in found:
        rivals = [c for c in measured(found) if c.stepped == cost.stepped and cost.arm != CONTROL]
        rivals.sort(key=lambda rival: rival.percent.estimate)
        dearer = [c.arm.name for c in rivals if c.percent.low > cost.percent.high]
        yield replace(cost, cheaper_than=dearer)


def _no_number(invalid: Sequence[Run], runs: Sequence[Run], blocks: int) -> tuple[Status, str]:
    if invalid:
        return invalid[-1].status, invalid[-1].reason
    for run in runs[::-1]:
        if run.arm == BASELINE and not run.is_valid:
            return run.status, f"the baseline: {run.reason}"
    return Status.INVALID, f"{many(blocks, 'finished block')}; an interval needs 2"


def _whole_run(evidence: Evidence, percent: Interval, stepped: bool) -> WholeRun:
    launches = paired(evidence.runs, evidence.arm, Method.LAUNCHES)
    startup = _interval(arm.startup_s - base.startup_s for arm, base in launches)
    shutdown = _interval(arm.shutdown_s - base.shutdown_s for arm, base in launches)
    run_s = _mean(base.wall_s for _, base in launches)
    loop_s = _mean(base.loop_s for _, base in launches)
    total, error = percent.estimate, percent.half_width
    if stepped and launches and math.isnan(loop_s):  # only the switched launches had steps
        whole, stepped = evidence.figure(Method.LAUNCHES).percent, False
        total, error = whole.estimate, whole.half_width
    elif stepped:
        total = (total * loop_s + 100 * (startup.estimate + shutdown.estimate)) / run_s
        ends_s = math.hypot(startup.half_width, shutdown.half_width)
        error = math.hypot(error * loop_s, 100 * ends_s) / run_s
    calls = _mean(arm.mpi_calls and arm.mpi_calls / arm.case.layout.ranks for arm, _ in launches)
    return WholeRun(
        startup.estimate,
        startup.half_width,
        shutdown.estimate,
        shutdown.half_width,
        total,
        error,
        run_s,
        calls / (loop_s if stepped else run_s),
        _mean(arm.memory_bytes - base.memory_bytes for arm, base in launches),
        _mean(arm.output_bytes for arm, _ in launches),
    )


def _warnings(evidence: Evidence, method: Method, last: Run, figure: Ratios) -> Iterator[str]:
    percent = evidence.stated(method)
    if last.arm == CONTROL and not percent.spans_zero:
        yield (
            "The two baselines differ, as they will by chance in one study of twenty. "
            "Trust no overhead smaller than their difference."
        )
    elif percent.high < 0:
        yield "It is faster than the baseline: by chance, or because the tool changes the program."
    if last.loop_s < _BRIEF_LOOP_S:
        yield "The step loop is so brief that one interruption can outweigh a cost: use more steps."
    if is_skewed(figure.log_ratios):
        yield "The blocks' ratios are skewed, so the interval may cover less than 95% of the time."
    judged = evidence.by_whole_launches
    if method != Method.LAUNCHES and not judged.overlaps(figure.percent):
        given = f"{judged.estimate:+.1f}% ({judged.low:+.1f} to {judged.high:+.1f}%)"
        meaning = "not far enough from this figure to rule it out"
        if evidence.ruling(method) == Ruling.DISPUTED:
            meaning = "too few to say which figure is right, so the interval takes in both"
        yield f"Whole launches give {given}: {meaning}."
    if 0 < last.precision < precision_of(percent):
        yield f"The precision asked for, ±{last.precision:g}%, was not reached."
    if invalid := sum(not run.is_valid for run in evidence.own):
        yield f"{many(invalid, 'run')} gave no sample, so the figure rests on fewer blocks."
