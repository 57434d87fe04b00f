"""What each profiler costs."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...analysis.evidence import NAMES
from ...analysis.profiler_cost import Cost, costs, table
from ...core import CONTROL, Status
from ...store.results import Results
from ...system.text import gist
from .. import plots, words
from ..document import Figure, Section, Table
from ..topics import Topic

_DRAWN_ROWS = 60
_NAMED_RIVALS = 2
_NAMED_ARMS = 12
_WORTH_WAITING_S = 6 * 3600
_CAPTION = "The time that each profiler adds. Where a line crosses 0, the cost may be none."
_TERMS = {
    "overhead": "How much longer the program takes with the profiler than without it.",
    "surely cheaper than": "The profilers whose whole 95% interval lies above this one's.",
    "MPI calls/s": "On one rank. A profiler of MPI costs more, the more often it is called.",
    "own code": "The time measured inside the profiler itself. It is very precise, but leaves out "
    "side effects, such as pushing the program's data out of the caches.",
}


class _Labelled(NamedTuple):
    cost: Cost
    case: str

    @property
    def arm(self) -> str:
        return "noise floor" if self.cost.arm == CONTROL else self.cost.arm.name

    @property
    def name(self) -> str:
        return f"{self.arm} ({self.case})" if self.case else self.arm


def build(results: Results) -> Section | None:
    found = results.once(costs)
    if not found or len(results.valid) == len(results.runs) == 1:  # one file, picked from a study
        return None
    rows = table(results)
    is_control = rows["profiler"] == CONTROL.name
    data = {
        "overhead": rows[~is_control].to_dict("records"),
        "noise_floor": rows[is_control].to_dict("records"),
    }

    shown = list(map(_Labelled, found, words.labels(cost.of for cost in found)))
    shown = [one for one in shown if one.cost.arm != CONTROL or one.cost.status.is_valid]
    places = {case: number for number, case in enumerate(results.cases)}
    shown.sort(key=lambda one: (places[one.cost.of], *_cheapest_first(one.cost)))
    valid = [one for one in shown if one.cost.status.is_valid]
    tools = [one for one in valid if one.cost.arm != CONTROL]
    timed_inside = [one for one in tools if math.isfinite(one.cost.inside.estimate)]
    said = [_finding(one.cost, one.name) for one in valid]
    lacking = [_no_number(one.cost, one.name) for one in shown if not one.cost.status.is_valid]
    return Section(
        "Profiler overhead",
        findings=said if tools else lacking + said,
        tables=[
            Table("", [_step_cells(one) for one in shown]),
            Table(
                "Time in each profiler's own code", [_inside_cells(*one) for one in timed_inside]
            ),
            Table("Added to a whole run", [_run_cells(*one) for one in tools]),
        ],
        figures=[_figure(valid)] if valid else [],
        notes=[*_once(shown, _notes), *_unknown_ends(tools)],
        data=data,
        warnings=[*(lacking if tools else ()), *_once(shown, _warnings)],
        terms=_TERMS,
    )


def _figure(valid: Sequence[_Labelled]) -> Figure:
    drawn = valid[:_DRAWN_ROWS]
    draw = partial(
        plots.percent_rows,
        [one.name for one in drawn],
        [one.cost.percent for one in drawn],
        "added time (%)",
        hollow={row for row, one in enumerate(drawn) if one.cost.arm == CONTROL},
    )
    caption = " ".join([_CAPTION, *words.first_of(_DRAWN_ROWS, len(valid), "Rows")])
    return Figure("overhead", caption, draw, plots.rows_in(len(drawn)))


def _cheapest_first(cost: Cost) -> tuple[bool, bool, float]:
    valid = cost.status.is_valid
    return not valid, cost.arm == CONTROL, cost.percent.estimate if valid else 0


def _no_number(cost: Cost, name: str) -> str:
    return f"{name} has no number ({cost.status}): {gist(cost.reason)}."


def _finding(cost: Cost, name: str) -> str:
    if cost.arm == CONTROL:
        return f"The {name} is {words.percents(cost.percent)}."
    of_what = "of each step" if cost.stepped else "of the whole run"
    said = f"{name} costs {words.percents(cost.percent)} {of_what}"
    if not cost.percent.spans_zero:
        return f"{said}."
    needed_s = cost.seconds_to_resolve
    more = f" About {_duration(needed_s)} more would." if 0 < needed_s < _WORTH_WAITING_S else ""
    if cost.inside.low > 0:
        more += f" Its own code alone takes {_inside(cost)}."
    return f"{said}: too noisy to tell from zero.{more}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else words.many(seconds / 60, "minute")


def _step_cells(one: _Labelled) -> dict[str, str]:
    cost = one.cost
    cells = {
        "case": one.case,
        "profiler": one.arm,
        "overhead": words.percents(cost.percent),
        "status": "" if cost.status == Status.OK else str(cost.status),
    }
    if not cost.status.is_valid:
        return cells
    return cells | {
        "blocks": str(cost.blocks),
        "measured": f"by {NAMES[cost.method]}",
        "MPI calls/s": words.count(cost.whole.mpi_calls_per_s),
        "surely cheaper than": words.some(cost.cheaper_than, _NAMED_RIVALS),
    }


def _inside(cost: Cost) -> str:
    digits = 3 if cost.inside.half_width < 0.05 else 2
    return words.between(*(f"{bound:.{digits}f}%" for bound in cost.inside))


def _inside_cells(cost: Cost, label: str) -> dict[str, str]:
    return {
        "case": label,
        "profiler": cost.arm.name,
        "share of the time": _inside(cost),
        "for each MPI call": words.seconds(cost.added_per_call_s),
    }


def _run_cells(cost: Cost, label: str) -> dict[str, str]:
    whole = cost.whole
    total = words.percent(whole.total_percent), words.percent(whole.total_error_percent, "")
    steps = f"{cost.steps:,.0f} steps, " if cost.steps else ""
    return {
        "case": label,
        "profiler": cost.arm.name,
        "start-up": words.seconds_plus_minus(whole.startup_s, whole.startup_error_s, "+"),
        "shutdown": words.seconds_plus_minus(whole.shutdown_s, whole.shutdown_error_s, "+"),
        "all costs together": words.plus_minus(*total),
        "in a run of": steps + words.seconds(whole.run_s),
        "memory a rank": words.size(whole.memory_bytes, "+"),
        "files written": words.size(whole.output_bytes),
    }


def _asides(cost: Cost) -> set[str]:
    return {note for run in cost.of.runs for note in run.asides}


def _warnings(cost: Cost) -> Iterator[str]:
    if cost.status == Status.UNVERIFIED:
        yield "Nothing shows that it attached."
    asides = _asides(cost)
    yield from (remark for remark in cost.warnings if remark not in asides)


def _notes(cost: Cost) -> Iterator[str]:
    yield from filter(_asides(cost).__contains__, cost.warnings)
    if cost.status.is_valid and cost.reason:
        yield f"{cost.reason[0].upper()}{cost.reason[1:]}."
    step_s = cost.whole.run_s / cost.steps if cost.steps else 0
    if cost.arm != CONTROL and cost.warm_excess_s > 0.05 * step_s:
        excess = words.seconds(cost.warm_excess_s)
        yield f"The uncounted first step of each turn costs a further {excess}."


def _unknown_ends(tools: Sequence[_Labelled]) -> Iterator[str]:
    if any(math.isnan(one.cost.whole.total_percent) for one in tools):
        yield "Start-up and shutdown need two ordinary launches, and are blank with fewer."


def _once(shown: Sequence[_Labelled], remarks: Callable[[Cost], Iterator[str]]) -> list[str]:
    """Each remark once, with the profilers that it concerns."""
    concerned: dict[str, list[str]] = {}
    for one in shown:
        for remark in remarks(one.cost):
            concerned.setdefault(remark, []).append(one.name)
    return [
        remark if len(names) == len(shown) else f"{words.some(names, _NAMED_ARMS)}: {remark}"
        for remark, names in concerned.items()
    ]


topic = Topic(10, build, {"overhead": table})
