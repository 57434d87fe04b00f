"""How many ranks to put on a node."""

import math
from collections.abc import Iterator
from functools import partial

import pandas as pd

from ...analysis.partitioned import (
    NOTABLE_GAIN,
    Level,
    LinkSource,
    Obstacle,
    Partition,
    Sufferer,
    partitions,
)
from ...core import Method, Row
from ...stats.intervals import Interval
from ...store.results import Results
from ...system.text import gist
from .. import plots, words
from ..document import Figure, Section, Table
from ..topics import Topic

_SHOWN_FUNCTIONS, _NAMED_FUNCTIONS = 10, 3
_WIDE, _MUCH_UNTIMED = 0.1, 0.15
_OBSTACLES = {
    Obstacle.THREADS_CALL_MPI: "several of a rank's threads call MPI, so its computing cannot be "
    "told from its waiting",
    Obstacle.WAITS_OUTSIDE_MPI: "its ranks wait for each other outside MPI, as on shared memory or "
    "a file, so they cannot take turns",
}
_LINKS = {
    LinkSource.MEASURED: "as measured between two of the job's nodes",
    LinkSource.GIVEN: "as given",
    LinkSource.ASSUMED: "which is assumed: give yours with --link-gb-per-s and --latency-us",
}
_RANGES = "95% intervals under tokens; the other ranges also span a model's best and worst cases"
_TERMS = {
    "95% interval": "Only the times under tokens have one: 19 of 20 such ranges hold the true "
    "value. The other ranges also span a model's best and worst cases.",
    "tokens": "A rank must hold one to compute, and gives it up to wait in MPI. With fewer tokens "
    "than ranks, each rank gets the memory bandwidth of a node with so many ranks.",
}


def build(results: Results) -> list[Section]:
    return [_section(found) for found in results.once(partitions)]


def table(results: Results) -> pd.DataFrame:
    return pd.DataFrame([row for found in results.once(partitions) for row in _rows(found)])


def _rows(found: Partition) -> Iterator[Row]:
    for level in found.levels:
        yield {
            **found.of.identity(),
            **{key: getattr(level, key) for key in ("ranks_per_node", "nodes", "launches")},
            **level.computing.columns("computing"),
            "is_bound": level.is_bound,
            **level.measured.columns("measured"),
            **level.network.columns("network"),
            **level.time.columns("time"),
            **level.node_hours.columns("node_hours"),
        }


def _section(found: Partition) -> Section:
    title, data = "How many ranks to put on a node", {"partition": list(_rows(found))}
    if not found.has_figure:
        return Section(title, [f"There is no figure: {_why_no_figure(found)}."], data=data)

    functions = [
        {"name": one.name, "share": one.share, "ranks_per_node": count, **time.columns("measured")}
        for one in found.functions
        for count, time in one.times.items()
    ]
    return Section(
        title,
        [*_choice(found), *_sufferers(found), *_what_is_modelled(found)],
        [
            Table("", list(map(_cells, found.levels)), _RANGES),
            Table(
                "Each function's time under tokens, relative to a full node",
                list(map(_function_cells, found.functions[:_SHOWN_FUNCTIONS])),
            ),
        ],
        [_figure(found)],
        [
            "All figures are relative to the job on full nodes, without start-up. They cover the "
            "part of the run that the launches reached, with ranks spread evenly over each node."
        ],
        data | {"partition_functions": functions, "partition_link": found.link._asdict()},
        warnings=list(_warnings(found)),
        terms=_TERMS,
    )


def _why_no_figure(found: Partition) -> str:
    if obstacle := next(filter(None, found.obstacles.values()), None):
        return _OBSTACLES[obstacle]
    if failed := [run for run in found.of.runs if not run.is_valid]:
        under = "with tokens" if failed[-1].method == Method.TOKENS else "as the job is"
        return f"a launch {under} gave nothing ({gist(failed[-1].reason)})"
    return (
        "too little of the same work between two MPI calls was timed. The program must compute "
        "between repeated calls; if those are far apart, repeat the command with a larger --budget"
    )


def _timed(found: Partition) -> list[Level]:
    return [level for level in found.levels[1:] if math.isfinite(level.computing.low)]


def _on_a_node(level: Level) -> str:
    return f"{words.many(level.ranks_per_node, 'rank')} on a node"


def _choice(found: Partition) -> Iterator[str]:
    full, levels = found.levels[0], _timed(found)
    fastest = min(levels, key=lambda level: level.time.estimate)
    cheapest = min(levels, key=lambda level: level.node_hours.estimate)
    outcome = (
        f"{words.factors(fastest.time)} the time, and {words.factors(fastest.node_hours)} the "
        "node-hours"
    )
    if fastest.time.high < 1:
        change = f"{_on_a_node(fastest)} in place of {full.ranks_per_node}"
        yield f"With {change}, the job would take {outcome}."
    else:
        verdict = f"Keep {_on_a_node(full)}: fewer are not significantly faster."
        if fastest.time.low < NOTABLE_GAIN:
            verdict = f"It is undecided whether fewer than {_on_a_node(full)} would be faster."
        yield f"{verdict} The best, {_on_a_node(fastest)}, would take {outcome}."
    if fastest.measured.half_width > _WIDE or found.untimed[fastest.ranks_per_node] > _MUCH_UNTIMED:
        yield "To narrow that, repeat the command with a larger --budget."
    if cheapest.node_hours.high < 1:
        yield f"{_on_a_node(cheapest)} would also take the fewest node-hours."


def _sufferers(found: Partition) -> Iterator[str]:
    level = _timed(found)[-1]
    times = {one.name: one.times[level.ranks_per_node] for one in found.functions}
    sure = [f"{name} {words.factors(time)}" for name, time in times.items() if time.high < 1]
    if sure and level.measured.high < 1:
        yield (
            f"These suffer most from sharing. With {_on_a_node(level)}, their times would be: "
            f"{words.listed(sure[:_NAMED_FUNCTIONS])}."
        )


def _what_is_modelled(found: Partition) -> Iterator[str]:
    levels, size = _timed(found), words.size(found.touched_bytes)
    from_s, until_s = map(words.seconds, found.covered_s)
    text = (
        f"The computing was measured from {from_s} to {until_s} into the job, by letting only so "
        "many ranks compute at once."
    )
    if found.late_gain < 1:
        text += (
            " It is only an upper bound: a core of this node gets faster once the others have been "
            "idle for a while, as on a virtual machine whose vCPUs share cores."
        )
    elif bounds := [str(level.ranks_per_node) for level in levels if level.is_bound]:
        text += (
            f" At {words.listed(bounds)} on a node it is only an upper bound: each rank's {size} "
            "of data may also gain from a larger share of the cache."
        )
    elif any(one.computing.estimate < NOTABLE_GAIN * one.measured.estimate for one in levels):
        text += (
            " That is only an upper bound, so the further gain from the cache and the clock is "
            f"modelled, by a test on each rank's {size} of data."
        )
    yield text
    link = found.link
    yield (
        f"Messages between nodes are modelled, on links of {words.rate(link.bytes_per_s)} and "
        f"{words.seconds(link.latency_s)}, {_LINKS[link.source]}."
    )


def _warnings(found: Partition) -> Iterator[str]:
    timed = _timed(found)
    if missing := [str(one.ranks_per_node) for one in found.levels[1:] if one not in timed]:
        yield (
            f"There was too little time for {words.listed(missing)} on a node: repeat the command "
            "with a larger --budget."
        )
    if (untimed := max(found.untimed[one.ranks_per_node] for one in timed)) > _MUCH_UNTIMED:
        yield (
            f"About {100 * untimed:.0f}% of the job's computing comes too seldom or too late to be "
            "timed, and only the intervals allow for it."
        )
    if any("gpu" in run.tables for run in found.of.runs):
        yield "Ranks that take turns also have a GPU to themselves, which these figures include."


def _cells(level: Level) -> dict[str, str]:
    def cell(ratio: Interval) -> str:
        return words.factor(ratio.estimate) if ratio.low == ratio.high else words.factors(ratio)

    return {
        "ranks on a node": str(level.ranks_per_node),
        "nodes": str(level.nodes),
        "computing": ("≤ " if level.is_bound else "") + cell(level.computing),
        "time": cell(level.time),
        "node-hours": words.factor(level.node_hours.estimate),
        "messages between nodes": words.percent(100 * level.network.estimate, sign=""),
        "computing under tokens": cell(level.measured),
    }


def _function_cells(function: Sufferer) -> dict[str, str]:
    return {
        "function": function.name,
        "share of computing": words.percent(100 * function.share, sign=""),
        **{f"{count} on a node": words.factors(time) for count, time in function.times.items()},
    }


def _figure(found: Partition) -> Figure:
    rows = {
        f"{_on_a_node(level)}: {name}": Interval(*(100 * (bound - 1) for bound in ratio))
        for level in _timed(found)
        for name, ratio in (("computing", level.computing), ("with messages", level.time))
    }
    draw = partial(plots.percent_rows, list(rows), list(rows.values()), "change in time (%)")
    caption = "The same ranks on more nodes, against full nodes. Left of 0 is faster."
    return Figure("partition", caption, draw, plots.rows_in(len(rows)))


topic = Topic(7, build, {"partition": table})
