"""The pilot's further launches, which count a program's MPI calls and find its steps."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ...core import BASELINE, Arm, Method, Objection, Reason, Role, Status
from ...profilers import counts
from ...profilers.switch.loop import Loop, find_finer_loop, find_loop, slot_steps, step_times_s
from ...profilers.switch.preloads import SYNC_POINTS_FILE, Preloads, Switch
from ...profilers.switch.record import CallTrace, read_record
from ...profilers.toolset import Toolset, find_tools
from ...system.text import gist
from ..judge.outcome import Outcome
from ..judge.validity import judge
from ..plan.folder import Folder
from ..plan.history import History
from ..plan.pilot import Pilot
from ..plan.study import Study
from ..plan.trial import Trial
from .launch import Machine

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


def calibrate(machine: Machine, history: History, unmarked: bool, folder: Folder) -> Pilot:
    """Complete the pilot in `history`, which has had its first launch."""
    study, pilot, first = history.study, history.pilot, history.study.arms[0]

    def launch(name: str, arm: Arm, tools: Toolset, preloads: Preloads) -> Outcome:
        where, tools = folder.unfinished(history.case, "pilot"), replace(tools, preloads=preloads)
        case, renamed = history.case_for(arm), replace(arm, name=name)
        return machine.attempt(Trial.in_block(study, case, renamed, where, folder.tuning, tools))[0]

    recording = Preloads(records=unmarked and study.spec.method != Method.LAUNCHES)
    times_s, recorded = np.full(pilot.steps, pilot.step_s), {}
    if study.spec.profilers:
        counting = find_tools("mpi", {})
        counted = recorded[first] = launch("mpi", first, counting, recording)
        if counted.fault and recording.records:  # either library may be to blame
            recorded[first] = launch("sync-points", first, Toolset(), recording)
            counted = launch("counts", first, counting, Preloads())
        pilot = _with_counts(pilot, counted)
        times_s = times_s if pilot.mpi_calls is None else counted.records[0].main_loop_s()
    elif recording.records:
        for number, arm in enumerate(study.arms):
            recorded[arm] = launch(f"sync-points-{number}", arm, Toolset(), recording)
    if recording.records:
        pilot, times_s = _with_loops(pilot, recorded)
    return _with_slots(study, pilot, times_s, recorded[first]) if may_switch(study) else pilot


def _with_counts(pilot: Pilot, counted: Outcome) -> Pilot:
    if (verdict := judge(counted)).status == Status.OK:
        return replace(pilot, mpi_calls=dict(counts.totals(verdict.profiles[0])))
    if counted.records and not any(one.watched.world_size for one in counted.records):
        return replace(pilot, no_preload=Objection(Reason.NO_MPI))
    return pilot


def _with_slots(study: Study, pilot: Pilot, times_s: np.ndarray, recorded: Outcome) -> Pilot:
    """Add how many steps a tool stays on, or off, when it is switched."""
    missing = Toolset(preloads=Preloads(switch=Switch(0, 0))).why_unavailable(study.mpi, False)
    if missing and not pilot.no_preload:
        pilot = replace(pilot, no_preload=Objection(Reason.NO_PRELOAD, (missing,)))
    on_gpu = any(record.gpu for record in recorded.records)
    pilot = replace(pilot, slot_steps=slot_steps(times_s, on_gpu))
    record = _record(recorded) if recorded.trial.toolset.preloads.records else None
    return _with_finer_loop(pilot, record, times_s) if record else pilot


def _record(outcome: Outcome) -> CallTrace | None:
    return None if outcome.fault else read_record(outcome.trial.output / SYNC_POINTS_FILE)


def _with_finer_loop(pilot: Pilot, record: CallTrace, times_s: np.ndarray) -> Pilot:
    """Prefer sync points, where the ranks switch as one, unless a site gives far shorter slots."""
    if not (finer := find_finer_loop(record, pilot.loop(BASELINE))):
        return pilot
    finer_s = step_times_s(record, finer)
    steps = slot_steps(finer_s)
    coarse_s = pilot.slot_steps * times_s.mean() if pilot.slot_steps else math.inf
    if not steps or steps * finer_s.mean() > _FINER * coarse_s:
        return pilot
    return replace(pilot, finer_loop=finer, slot_steps=steps)


def _with_loops(pilot: Pilot, recorded: dict[Arm, Outcome]) -> tuple[Pilot, np.ndarray]:
    """The pilot with each arm's loop, and the time of each of the first arm's steps."""
    loops: dict[str, Loop] = {}
    times_s = none = np.empty(0)
    for arm, outcome in recorded.items():
        if not (record := _record(outcome)):
            why = Objection(Reason.THREADED_COLLECTIVES)
            if outcome.fault:
                why = Objection(Reason.CALIBRATION_FAILED, (gist(str(outcome.fault)),))
            return replace(pilot, no_steps=why, no_preload=why), none
        if not (loop := find_loop(record.sync_points)):
            return replace(pilot, no_steps=Objection(Reason.FEW_COLLECTIVES)), none
        loops[arm.name] = loop
        if arm == BASELINE:
            times_s = step_times_s(record, loop)

    if len({(loop.calls, loop.steps) for loop in loops.values()}) > 1:
        return replace(pilot, no_steps=Objection(Reason.UNLIKE_COLLECTIVES)), none
    step_s = usual_step_s(times_s) if loops[BASELINE.name].calls else float(times_s.mean())
    return replace(pilot, steps=len(times_s), step_s=step_s, loops=loops), times_s
