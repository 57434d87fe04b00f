"""A case's first launches, which are not samples.

They fix the app's tuning and compiled code for every arm, warm the file cache, size the turns,
and count the MPI calls that a tool must see.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

from pydantic import TypeAdapter, ValidationError

from ...core import Case, Cause, InputError, Kind, Run
from ...profilers.toolset import Toolset
from ...system import owned
from ...system.atomic import write_json
from ..judge.outcome import Outcome
from ..judge.output import read_output, require_metrics
from ..judge.validity import judge
from ..plan.folder import Folder
from ..plan.history import History
from ..plan.pilot import MIN_TURNS, Pilot
from ..plan.study import Study
from ..plan.trial import Trial
from .calibrate import calibrate, may_switch, usual_step_s
from .launch import Machine
from .save import lone_run

_RUN_S = 3.0  # how long an app steps in a comparison when `steps` is not given
_SWITCHED_RUN_S = 1.5  # switching gains more from another launch than from a longer one
_APP_STEPS = 20
_MAX_STEPS = 100_000


def stored(folder: Folder, case: Case) -> Pilot | None:
    """None if there is none that can be used: the pilot is then measured again."""
    try:
        return TypeAdapter(Pilot).validate_json((folder.case(case) / "pilot.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def measure(
    machine: Machine, study: Study, case: Case, folder: Folder, earlier: Sequence[Run]
) -> Pilot | Outcome:
    """Make a case's pilot launches; or return the outcome, if the first one fails.

    earlier: the study's runs so far, of every case.
    """
    block = folder.unfinished(case, "pilot")
    brief = case
    if case.program.kind == Kind.APP:
        short = min(case.params["steps"], _APP_STEPS if study.compares else 1)
        brief = Pilot(short).applied_to(case)
    if case.coupling:  # it checks the lengths against the app's kernels, and loops nothing
        brief = replace(brief, coupling=replace(case.coupling, rounds=0))
    trial = Trial.in_block(study, brief, study.arms[0], block, folder.tuning, Toolset())
    (outcome,) = machine.attempt(trial)
    if outcome.fault:
        if outcome.fault.kind == Cause.CIRCULAR:
            raise InputError(f"{outcome.fault.details} Then give -o a new folder.")
        return replace(outcome, trial=replace(outcome.trial, case=case))

    if study.spec.metric and brief is case:  # a shortened run may print less
        run = lone_run(outcome, judge(outcome))
        require_metrics([read_output(run, study, block, None)], earlier)

    pilot = _of_steps(study, case, outcome) if study.compares else Pilot()
    if case.program.kind == Kind.APP and pilot.steps:
        # Runs that outlived their pilot's file fix the length of the rest.
        own = (run for run in earlier if run.case.key == case.key and run.is_baseline)
        pilot = replace(
            pilot, steps=next((run.times.steps for run in own if run.times.steps), pilot.steps)
        )
    if study.compares:
        unmarked = not pilot.steps and not any(record.regions() for record in outcome.records)
        pilot = calibrate(machine, History(study, case, pilot, [], 0), unmarked, folder)
    owned.remove_tree(block)
    keep(folder, case, pilot)
    return pilot


def keep(folder: Folder, case: Case, pilot: Pilot) -> None:
    owned.make_folder(folder.case(case))
    write_json(folder.case(case) / "pilot.json", asdict(pilot))


def _of_steps(study: Study, case: Case, outcome: Outcome) -> Pilot:
    first = outcome.records[0]
    times_s = first.main_loop_s()
    if not len(times_s):
        return Pilot()
    step_s = usual_step_s(times_s)
    exclusive = first.gpu.why_exclusive(len(study.arms)) if first.gpu else None
    pilot = Pilot(len(times_s), step_s, exclusive=exclusive, main_loop=first.main_loop)
    if case.program.kind != Kind.APP:
        return pilot
    spec = study.spec
    asked = {*spec.weak, *(name for _, own in spec.sweeps for name in own)}
    if "steps" in asked or any("steps" in variant.params for variant in spec.variant.values()):
        return replace(pilot, steps=case.params["steps"])
    run_s = _SWITCHED_RUN_S if may_switch(study) else _RUN_S
    least = 1 + MIN_TURNS * (3 if pilot.warm else 1)
    return replace(pilot, steps=min(_MAX_STEPS, max(least, math.ceil(run_s / step_s))))
