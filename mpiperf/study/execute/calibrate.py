"""The pilot's further launches, which count a program's MPI calls and find its steps."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core import BASELINE, Arm, Case, Method, Role, Status
from ...profilers import counts
from ...profilers.switch.loop import Loop, find_finer_loop, find_loop, slot_steps, step_times_s
from ...profilers.switch.preloads import SEAMS_FILE, Preloads, Switch
from ...profilers.switch.record import CallTrace, read_record
from ...profilers.toolset import Toolset, find_tools
from ..judge.outcome import Outcome
from ..judge.validity import judge
from ..plan.pilot import Pilot
from ..plan.study import Study
from ..plan.trial import Trial
from .launch import attempt

_FINER = 0.4


def may_switch(study: Study) -> bool:
    tools = [tools for arm, tools in study.toolsets.items() if arm.role == Role.CONTENDER]
    asked = study.spec.method not in (Method.TURNS, Method.LAUNCHES) and bool(study.spec.profilers)
    return asked and any(toolset.switchable for toolset in tools)


def usual_step_s(times_s: np.ndarray) -> float:
    return float(np.quantile(times_s, 0.25))  # noise only adds


def build_libraries(study: Study) -> None:
    """Side by side, and before a budget's clock starts: only the first study on an MPI compiles."""
    needed = [find_tools("mpi", {})] if study.spec.profilers else []
    if needed and may_switch(study):
        needed.append(Toolset(preloads=Preloads(records=True, switch=Switch(0, 0))))
    with ThreadPoolExecutor() as compilers:
        # What cannot be built is named by the run that needs it.
        list(compilers.map(lambda toolset: toolset.why_unavailable(study.mpi, False), needed))


def scout(
    study: Study, case: Case, pilot: Pilot, unmarked: bool, block: Path, tuning: Path
) -> Pilot:
    def launched(name: str, of: Case, toolset: Toolset, preloads: Preloads) -> Outcome:
        return attempt(Trial.in_block(study, of, Arm(name), block, tuning, None, toolset, preloads))

    preloads = Preloads(records=unmarked and study.spec.method != Method.LAUNCHES)
    times_s = np.full(pilot.steps, pilot.step_s)
    recorded = {}
    if study.spec.profilers:
        counting = find_tools("mpi", {})
        counted = recorded[BASELINE.name] = launched("mpi", case, counting, preloads)
        if counted.fault and preloads.records:  # either library may be to blame
            recorded[BASELINE.name] = launched("seams", case, Toolset(), preloads)
            counted = launched("counts", case, counting, Preloads())
        if (verdict := judge(counted)).status == Status.OK:
            pilot = replace(pilot, mpi_calls=dict(counts.totals(verdict.profiles[0])))
            times_s = counted.records[0].main_loop_s()
        elif counted.records and not any(one.watched.world_size for one in counted.records):
            pilot = replace(pilot, no_preload="the program was not seen to start MPI")
    elif preloads.records:
        for number, (name, variant) in enumerate({BASELINE.name: case, **case.rivals}.items()):
            recorded[name] = launched(f"seams-{number}", variant, Toolset(), preloads)

    if preloads.records:
        pilot, times_s = _with_loops(pilot, recorded)
    if not may_switch(study):
        return pilot
    missing = Toolset(preloads=Preloads(switch=Switch(0, 0))).why_unavailable(study.mpi, False)
    no_preload = pilot.no_preload or (missing and f"mpiperf's library is unavailable: {missing}")
    on_gpu = any(one.gpu for outcome in recorded.values() for one in outcome.records)
    pilot = replace(pilot, slot_steps=slot_steps(times_s, on_gpu), no_preload=no_preload)
    record = _record(recorded[BASELINE.name]) if preloads.records else None
    return _with_finer_loop(pilot, record, times_s) if record else pilot


def _record(outcome: Outcome) -> CallTrace | None:
    return None if outcome.fault else read_record(outcome.trial.output / SEAMS_FILE)


def _with_finer_loop(pilot: Pilot, record: CallTrace, times_s: np.ndarray) -> Pilot:
    """Seams serve unless a site gives far shorter slots: at a seam, the ranks switch as one."""
    if not (finer := find_finer_loop(record, pilot.loop(BASELINE))):
        return pilot
    finer_s = step_times_s(record, finer)
    steps = slot_steps(finer_s)
    coarse_s = pilot.slot_steps * times_s.mean() if pilot.slot_steps else math.inf
    if not steps or steps * finer_s.mean() > _FINER * coarse_s:
        return pilot
    return replace(pilot, finer_loop=finer, slot_steps=steps)


def _with_loops(pilot: Pilot, recorded: dict[str, Outcome]) -> tuple[Pilot, np.ndarray]:
    """And the time of each of the first program's steps."""
    loops: dict[str, Loop] = {}
    times_s = none = np.empty(0)
    for name, outcome in recorded.items():
        if not (record := _record(outcome)):
            why = "several of its threads make collective calls"
            if outcome.fault:
                why = f"it does not run under mpiperf's library: {outcome.fault}".splitlines()[0]
            why = why.rstrip(".")
            return replace(pilot, no_steps=f"{pilot.no_steps}, and {why}", no_preload=why), none
        if not (loop := find_loop(record.seams)):
            why = "too few collective calls to find its steps by"
            return replace(pilot, no_steps=f"{pilot.no_steps}, and {why}"), none
        loops[name] = loop
        if name == BASELINE.name:
            times_s = step_times_s(record, loop)

    if len({(loop.calls, loop.steps) for loop in loops.values()}) > 1:
        return replace(pilot, no_steps="the variants' collective calls do not correspond"), none
    step_s = usual_step_s(times_s) if loops[BASELINE.name].calls else float(times_s.mean())
    return replace(pilot, steps=len(times_s), step_s=step_s, loops=loops), times_s
