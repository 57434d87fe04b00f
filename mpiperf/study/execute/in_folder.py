"""Run or resume a study in its folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...core import Arm, Case, Cause, Method, Run, by_case
from ...store.load import readable_runs, run_files
from ...store.read import read_run
from ...store.study_file import as_last_read, read_study_file
from ...system import owned, processes
from ...system.text import many
from ..judge.output import Read, read_output, reference_for, require_metrics
from ..plan.blocks import Block
from ..plan.files.selection import with_view
from ..plan.folder import Folder
from ..plan.history import History, StudySoFar
from ..plan.pilot import Pilot
from ..plan.strategies import Strategy, strategy_for
from ..plan.study import Study
from ..plan.trial import Trial
from . import explain, guards
from . import pilot as pilots
from .calibrate import build_libraries
from .claim import claim, number_case
from .driver import Judged, Workspace, drive, judge_block
from .launch import Machine
from .reread import failed_a_dropped_check, reread
from .save import lone_run, save
from .walltime import OutOfTime, WallTime

_MANNERS = {Method.SWITCH: " switched on and off", Method.TURNS: " taking turns"}


@dataclass(frozen=True)
class Progress:
    """`left` and `left_s` are None until they can be estimated. `problems` are lines to show."""

    activity: str = ""
    done: int = 0
    left: int | None = None
    left_s: float | None = None
    problems: Sequence[str] = ()


def run_study(
    study: Study,
    path: Path,
    tell: Callable[[Progress], None],
    retry: bool = False,
    machine: Machine | None = None,
    strategy: Strategy | None = None,
) -> None:
    """With `retry`, arms that were given up get another chance."""
    study.launcher  # noqa: B018  (a missing launcher is refused before a folder is made)
    study, machine = with_view(study, path), machine or Machine()
    with claim(path, study) as folder:
        build_libraries(study)
        so_far = _resume(study, folder, machine, retry)
        histories = so_far.histories.values()
        if names := {arm.label for past in histories for arm in study.arms if past.given_up(arm)}:
            given_up = f"Given up earlier: {', '.join(sorted(names))}. --retry tries again."
            tell(Progress(problems=[given_up]))
        try:
            workspace = _StudyFolder(folder, so_far, machine, tell)
            drive(strategy or strategy_for(study.spec), so_far, machine, workspace)
        except OutOfTime as stop:
            tell(Progress(problems=[str(stop)]))


def _resume(study: Study, folder: Folder, machine: Machine, retry: bool) -> StudySoFar:
    so_far = StudySoFar(study, machine.memory_bytes())
    study_file, planned = read_study_file(folder.path), {case.key: case for case in study.cases}
    # Reports name a file that cannot be read, and its block is made up for.
    stored = by_case(as_last_read(run, study_file) for run in readable_runs(folder.path))
    for before, runs in zip(stored, reread(study, folder, stored), strict=True):
        case = planned.get(before.case.key, before.case)
        is_forgiven = retry or any(failed_a_dropped_check(run, study.spec) for run in before.runs)
        so_far.update(case, runs=runs, forgiven=folder.next_block(case) - 1 if is_forgiven else -1)
        so_far.spent_s += sum({run.block: run.block_s for run in runs}.values())
    for case in study.cases:
        if pilot := pilots.stored(folder, case):
            so_far.update(case, pilot=pilot, is_calibrated=True)
    guards.require_deciding_metric(study.spec, so_far.runs)
    return so_far


class _StudyFolder(Workspace):
    def __init__(
        self, folder: Folder, so_far: StudySoFar, machine: Machine, tell: Callable[[Progress], None]
    ) -> None:
        self.study, self.folder, self.so_far = so_far.study, folder, so_far
        self.machine, self.tell = machine, tell
        self.files, self.wall_time = guards.WatchedFiles(self.study), WallTime(machine)

    def prepare(self, block: Block) -> bool:
        histories, history = self.so_far.histories.values(), self.so_far.history(block.case)
        if history.case.number < 0:  # a strategy has proposed it
            history = self.so_far.update(block.case, case=number_case(self.folder, block.case))
        case = history.case
        if earlier := next((one.runs[0] for one in histories if one.runs), None):
            guards.require_same_machine(self.study, self.folder.path, earlier)
        self.files.require_same(case)
        self.wall_time.check(
            history.longest_block_s or max(one.longest_block_s for one in histories)
        )

        activity = f"case {case.number}: a first launch, to size the rest"
        if history.is_calibrated:
            runs = many(len(block.arms), "run") + _MANNERS.get(block.method, "")
            activity = f"case {case.number}, block {self.folder.next_block(case)}: {runs}"
        self.tell(
            Progress(activity, sum(one.blocks for one in histories), block.left, block.left_s)
        )
        if not history.is_calibrated:
            self._calibrate(case)
        return history.is_calibrated

    def trial(self, case: Case, arm: Arm) -> Trial:
        where = self.folder.unfinished(case, f"{self.folder.next_block(case):03}")
        return Trial.in_block(self.study, case, arm, where, self.folder.tuning)

    def keep(self, block: Block, judged: Sequence[Judged], began: float) -> None:
        history, where = self.so_far.history(block.case), judged[0].outcome.trial.spool.parent
        faults = {outcome.fault.kind for outcome, _ in judged if outcome.fault}
        if block.method == Method.TURNS and Cause.NOT_ADMITTED in faults:
            owned.remove_tree(where)
            self._admit_fewer(len(block.arms) - 1)
            return

        self.files.require_same(history.case)
        owned.make_folder(where)
        if block.explains:
            extend = partial(explain.extended, self.machine, self.folder, history.runs)
            judged = [Judged(outcome, extend(outcome, verdict)) for outcome, verdict in judged]
        took_s = self.machine.now() - began  # a budget and a wall time pay for those launches too
        with processes.uninterrupted():
            reads, finished = self._save(block, history, judged, took_s)
        new = list(map(read_run, run_files(finished)))
        self.so_far.update(block.case, runs=[*history.runs, *new])
        self._check(new, reads)
        if not history.runs:
            guards.require_deciding_metric(self.study.spec, self.so_far.runs)

    def _calibrate(self, case: Case) -> None:
        began = self.machine.now()
        found = pilots.measure(self.machine, self.study, case, self.folder, self.so_far.runs)
        if isinstance(found, Pilot):
            self.so_far.update(case, pilot=found, is_calibrated=True)
        else:  # the failed launch is the case's first block
            block = Block(case, Method.LAUNCHES, (found.trial.arm,))
            self.keep(block, judge_block([found], None), began)

    def _save(
        self, block: Block, history: History, judged: Sequence[Judged], took_s: float
    ) -> tuple[list[Read], Path]:
        """Write each run's file, and rename the block into place."""
        where, number = judged[0].outcome.trial.spool.parent, self.folder.next_block(history.case)
        mpi_calls = history.pilot.mpi_calls
        reads: list[Read] = []
        for outcome, verdict in judged:
            choice = block.choices.get(outcome.trial.arm)
            run = replace(
                lone_run(outcome, verdict),
                study=self.folder.study_id,
                block=number,
                block_s=took_s,
                objections=choice.objections if choice else {},
                mpi_calls=None if mpi_calls is None else sum(mpi_calls.values()),
            )
            reference = reference_for(run, [*history.runs, *(read.run for read in reads)])
            reads.append(read_output(run, self.study, where, reference))
            save(where / f"{run.arm.name}.h5", reads[-1].run, outcome, verdict)
        return reads, where.rename(self.folder.block(history.case, number))

    def _check(self, new: Sequence[Run], reads: Sequence[Read]) -> None:
        """The block is kept first, so that a corrected pattern costs no launch."""
        invalid = [run for run in new if not run.is_valid]
        if lines := [f"{run.arm.label} {run.status}: {run.reason}" for run in invalid]:
            self.tell(Progress(problems=lines))
        if missing := [problem for read in reads for problem in read.missing.values()]:
            require_metrics(reads, self.so_far.runs)
            self.tell(Progress(problems=missing))

    def _admit_fewer(self, launches: int) -> None:
        """The launcher's limit is no fault of an arm's, so the block is run again in groups."""
        for history in list(self.so_far.histories.values()):
            if history.is_calibrated:
                pilot = replace(history.pilot, admitted=launches)
                self.so_far.update(history.case, pilot=pilot)
                pilots.keep(self.folder, history.case, pilot)
        told = f"The launcher did not admit {launches + 1} jobs at once, so fewer will be resident."
        self.tell(Progress(problems=[told]))
