"""What one switched launch says, from its table `switch`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core import Arm, Columns, Method, Run
from ..stats.switching import Slots, Switched, estimate

_COLUMNS = ("time_s", "tool_s", "direct_s", "object_s", "most_s", "kind", "stride")
_CPU_DOUBT_S = 0.002  # other threads' time is the difference of two clocks, read in turn


class SwitchedLaunch(NamedTuple):
    """estimate: None if the tool stayed on. inside: a share of the plain time, or NaN.

    per_call_s: the time inside the tool for each call that moves data or waits.
    step_s: the mean step with the tool on. other_cpu: the share of a core that other threads used.
    """

    block: int
    estimate: Switched | None
    inside: float
    per_call_s: float
    step_s: float
    other_cpu: float


# A run's file never changes, and the planner asks after every block.
_KNOWN: dict[str, SwitchedLaunch] = {}


def launches(runs: Sequence[Run], arm: Arm) -> list[SwitchedLaunch]:
    own = [run for run in runs if run.arm == arm and run.method == Method.SWITCH and run.is_valid]
    for run in own:
        if run.id not in _KNOWN:
            _KNOWN[run.id] = of_slots(run.block, run.tables["switch"])
    return [_KNOWN[run.id] for run in own]


def of_slots(block: int, slots: Columns) -> SwitchedLaunch:
    on, time_s = slots["on"], slots["time_s"]
    other_cpu = max(0.0, slots["other_cpu_s"].sum() - _CPU_DOUBT_S) / time_s.sum()
    known = 1.0 if slots["in_mpi"].all() else math.nan
    if not slots["steps"][0]:  # the tool stayed on, so no other side shows our own cost
        inside_s = (slots["tool_s"] + slots["object_s"] - slots["own_s"]).sum() * known
        share, per_call_s = inside_s / (time_s.sum() - inside_s), _each(inside_s, slots["calls"])
        return SwitchedLaunch(block, None, share, per_call_s, math.nan, other_cpu)

    paired = np.arange(len(on)) < len(on) // 2 * 2
    with_tool, without = (Slots(*(slots[c][paired & side] for c in _COLUMNS)) for side in (on, ~on))
    found = estimate(with_tool, without)
    inside = found.inside * known
    inside_s = inside * (without.time - without.tool - without.fixed).sum()
    per_call_s = _each(inside_s, slots["calls"][paired & on])
    step_s = with_tool.time.mean() / slots["steps"][0]
    return SwitchedLaunch(block, found, inside, per_call_s, step_s, other_cpu)


def _each(total_s: float, calls: np.ndarray) -> float:
    return total_s / calls.sum() if calls.sum() else math.nan
