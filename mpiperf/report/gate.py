"""Whether a finished study counts as a success, for its exit code."""

from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.case_times import case_times
from ..analysis.profiler_cost import costs
from ..analysis.race import heats
from ..core import CaseRuns, Role, Status
from ..stats.intervals import Interval
from ..store.results import Results
from . import words
from .sections.metrics import readings
from .sections.unfinished import short_budgets


class _Entrant(NamedTuple):
    """A profiler or a variant in one case, with the percent that it adds."""

    name: str
    of: CaseRuns
    status: Status
    percent: Interval
    against: str = ""


def failures(
    results: Results, fail_above: float | None, require_below: float | None = None
) -> list[str]:
    """A case, an arm or a metric with no number fails, unless a tool is merely absent.

    Under a gate, so do an absent tool and a case that has not run.
    """
    entrants, gated = _entrants(results), (fail_above, require_below) != (None, None)
    if entrants and (short := short_budgets(results)):
        return short
    broken = [time for time in results.once(case_times) if time.status != Status.OK]
    reasons = [f"case {time.of.case.number} is {time.status}" for time in broken]
    if gated or not reasons:
        where = " in case {}" if len(results.cases) > 1 else ""
        reasons += [
            reason + where.format(entrant.of.case.number)
            for entrant in entrants
            if gated or entrant.status != Status.UNAVAILABLE
            for reason in _against(entrant, fail_above, require_below)
        ]
    reasons += [
        f"case {one.of.case.number} has no {one.metric.name}"
        for one in results.once(readings)
        if one.of.timed and not one.blocks
    ]
    if gated and results.unrun:
        reasons.append(f"{words.many(len(results.unrun), 'case')} did not run")
    return list(dict.fromkeys(reasons))


def _entrants(results: Results) -> list[_Entrant]:
    tools = [cost for cost in results.once(costs) if cost.arm.role == Role.CONTENDER]
    return [_Entrant(cost.arm.name, cost.of, cost.status, cost.percent) for cost in tools] + [
        _Entrant(
            heat.arm.name,
            heat.of,
            heat.status,
            heat.percent,
            f" more than {heat.reference} by {heat.metric_name}",
        )
        for heat in results.once(heats)
        if heat.decides
    ]


def _against(one: _Entrant, fail_above: float | None, require_below: float | None) -> Iterator[str]:
    if not one.status.is_valid:
        yield f"{one.name} has no number ({one.status})"
        return
    _, low, high = one.percent
    limits = [limit for limit in (fail_above, require_below) if limit is not None]
    if passed := [limit for limit in limits if low > limit]:
        yield (
            f"{one.name} costs at least {low:.2f}%{one.against}, "
            f"above the limit of {max(passed):g}%"
        )
    elif require_below is not None and not high < require_below:
        yield (
            f"{one.name} costs {low:.2f}% to {high:.2f}%{one.against}, which is undecided: it "
            f"needs more blocks to be shown below {require_below:g}%"
        )
