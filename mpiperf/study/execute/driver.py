"""Run a study's blocks until none is needed, or its time is spent."""

import random
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core import BASELINE, Case, Cause, InputError, Method, Run, RunError, find_metric
from ...launch.layout import memory_here
from ...rank.job import Turns
from ...stats.intervals import PILOT_BLOCKS
from ...store.reread import current_run
from ...store.results import readable_runs, run_files
from ...system import owned, processes
from ...system.text import many
from ..judge.outcome import Outcome
from ..judge.output import Read, read_output, reference_for, require_metrics
from ..judge.validity import judge
from ..plan.blocks import Block, next_block, preloads_for
from ..plan.files.selection import with_view
from ..plan.folder import Folder
from ..plan.history import Choice, History
from ..plan.pilot import Pilot
from ..plan.study import Study
from ..plan.trial import Trial
from . import explain, provenance
from . import pilot as pilots
from .calibrate import build_libraries
from .claim import claim
from .launch import attempt, launch, unavailable
from .reread import failed_a_dropped_check, reread
from .save import discard, lone_run, save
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


@dataclass
class _Track:
    """One case as it runs."""

    case: Case
    runs: list[Run]
    forgiven: int
    pilot: Pilot | None
    left: int = 1
    block_s: dict[Method, float] = field(default_factory=dict)  # the latest, by method

    @property
    def blocks(self) -> int:
        return len({run.block for run in self.runs})


def drive(study: Study, path: Path, tell: Callable[[Progress], None], retry: bool = False) -> None:
    """Run or resume a study. With `retry`, arms that were given up get another chance."""
    study.launcher  # noqa: B018  (a missing launcher is refused before a folder is made)
    study = with_view(study, path)
    if study.view.notes:
        tell(Progress(problems=study.view.notes))
    with claim(path, study) as folder:
        build_libraries(study)
        try:
            _Driver(study, folder, tell, retry).run()
        except OutOfTime as stop:
            tell(Progress(problems=[str(stop)]))


class _Driver:
    def __init__(
        self, study: Study, folder: Folder, tell: Callable[[Progress], None], retry: bool
    ) -> None:
        self.study, self.folder, self.tell = study, folder, tell
        self.memory_bytes, self.wall_time = memory_here(), WallTime()
        self.stamps = {file: _stamp(file) for case in study.cases for file in study.files(case)}
        self.tracks = [self._resume(case, retry) for case in study.cases]
        reread(study, [track.runs for track in self.tracks])
        self._require_kernel()
        spent = {(run.case.number, run.block): run.block_s for run in self._runs()}
        self.done = len(spent)
        self.began = time.monotonic() - sum(spent.values())

    def _resume(self, case: Case, retry: bool) -> _Track:
        # Reports name a file that cannot be read, and its block is made up for.
        runs = sorted(readable_runs(self.folder.case(case)), key=lambda run: run.block)
        retry = retry or any(failed_a_dropped_check(run, self.study.spec) for run in runs)
        forgiven = self.folder.next_block(case) - 1 if retry else -1
        known = pilots.stored(self.folder, case) if pilots.is_needed(self.study) else Pilot()
        track = _Track(case, runs, forgiven, known)
        track.block_s = {run.method: run.block_s for run in runs}
        return track

    def run(self) -> None:
        """Each sweep gives a block to the cases with the fewest, so a stop leaves none far behind.

        Its order is new each time, so that drift favours none.
        """
        active = [track for track in self.tracks if self._next(track)]
        histories = map(self._history, self.tracks)
        if names := {
            self.study.variant_of(a) or a.name
            for past in histories
            for a in self.study.arms
            if past.given_up(a)
        }:
            given_up = f"Given up earlier: {', '.join(sorted(names))}. --retry tries again."
            self.tell(Progress(problems=[given_up]))
        while active:
            fewest = min(track.blocks for track in active)
            behind = [track for track in active if track.blocks == fewest]
            active = [track for track in active if track.blocks > fewest]
            random.Random(f"{self.study.seed} {self.done}").shuffle(behind)
            # An app's first pilot fixes its algorithm for all sizes, so the largest goes first.
            behind.sort(key=lambda track: 0 if track.pilot else -track.case.points)
            active += [track for track in behind if self._advance(track)]

    def _runs(self) -> list[Run]:
        return [run for track in self.tracks for run in track.runs]

    def _history(self, track: _Track) -> History:
        pilot = track.pilot or Pilot()
        return History(self.study, track.case, pilot, track.runs, self.memory_bytes, track.forgiven)

    def _next(self, track: _Track) -> Block | None:
        block = next_block(self._history(track))
        track.left = block.left if block else 0
        return block

    def _advance(self, track: _Track) -> bool:
        """Run the case's next block. Returns False if it needs none, or none fits the time."""
        block = self._next(track)
        # A case's first block always runs: a study with no run could not even say what it lacks.
        if block is None or (track.runs and not self._has_time(track, block)):
            track.left = 0
            return False
        self._require_same_machine()
        self._require_same_files(track.case)
        known = track.block_s.values() or [s for t in self.tracks for s in t.block_s.values()]
        self.wall_time.check(max(known, default=0.0))
        began = time.monotonic()
        if track.pilot is None:
            self._report(f"case {track.case.number}: a first launch, to size the rest")
            flown = pilots.fly(self.study, track.case, self.folder, self._runs())
            if isinstance(flown, Outcome):
                unfinished = self.folder.unfinished(track.case, "pilot")
                self._commit(track, block, [flown], unfinished, time.monotonic() - began)
            else:
                track.pilot = flown
            return True

        number = self.folder.next_block(track.case)
        runs = many(len(block.arms), "run") + _MANNERS.get(block.method, "")
        self._report(f"case {track.case.number}, block {number}: {runs}")
        unfinished = self.folder.unfinished(track.case, f"{number:03}")
        outcomes = self._launch(self._history(track), block, number, unfinished)
        refused = any(o.fault and o.fault.kind == Cause.NOT_ADMITTED for o in outcomes)
        if refused and block.method == Method.TURNS:
            owned.remove_tree(unfinished)
            self._admit_fewer(len(block.arms) - 1)
            return True
        self._commit(track, block, outcomes, unfinished, time.monotonic() - began)
        return True

    def _admit_fewer(self, launches: int) -> None:
        """The launcher's limit is no fault of an arm's, so the block is run again in groups."""
        for track in self.tracks:
            if track.pilot:
                track.pilot = replace(track.pilot, admitted=launches)
                pilots.keep(self.folder, track.case, track.pilot)
        told = f"The launcher did not admit {launches + 1} jobs at once, so fewer will be resident."
        self.tell(Progress(problems=[told]))

    def _require_same_machine(self) -> None:
        """A case's time is a mean over its blocks, and is compared with the other cases'."""
        first = next((track.runs[0] for track in self.tracks if track.runs), None)
        if first is None:
            return
        earlier = first.provenance
        now = replace(provenance.machine(), spec=earlier.spec)
        if earlier.cpu != now.cpu:
            raise InputError(
                f"{self.folder.path} holds times from another processor ({earlier.cpu}) than this "
                f"node's ({now.cpu}). Resume on such a node, or give -o a new folder."
            )
        if self.study.spec.variant:  # one variant's [env] hides nothing from the others
            earlier, now = (
                replace(one, spec={"env": self.study.spec.env}) for one in (earlier, now)
            )
        if changed := earlier.unlike_settings(now):
            told = "; ".join(f"{name} was {old}, and is {new}" for name, old, new in changed)
            raise InputError(
                f"{self.folder.path} holds times from another environment: {told}. "
                "Undo the change to resume, or give -o a new folder."
            )

    def _require_kernel(self) -> None:
        """Only a run can tell whether the name to decide by is a kernel's."""
        if self.study.spec.decides_by_kernel and (valid := [r for r in self._runs() if r.is_valid]):
            try:
                find_metric(self.study.spec.decide_by, valid)
            except InputError as error:
                hint = "A figure that the program prints needs [metric.NAME], or --pattern."
                raise InputError(f"{error} {hint}") from None

    def _require_same_files(self, case: Case) -> None:
        for file in self.study.files(case):
            if _stamp(file) != self.stamps[file]:
                raise RunError(
                    f"{file} changed while the study ran. Earlier blocks are kept: "
                    "undo the change to resume, or give -o a new folder."
                )

    def _has_time(self, track: _Track, block: Block) -> bool:
        budget = self.study.spec.budget
        alike = [run for run in track.runs if run.method == block.method] or track.runs
        arms = sum(run.block == alike[-1].block for run in alike)
        expected_s = alike[-1].block_s / arms * len(block.arms)
        return not budget or time.monotonic() - self.began + expected_s <= budget

    def _launch(self, history: History, block: Block, number: int, where: Path) -> list[Outcome]:
        case, pilot, tuning = history.case, history.pilot, self.folder.tuning
        rng = random.Random(f"{self.study.seed} {case.number} {number}")
        arms = rng.sample(block.arms, len(block.arms))
        seed, token, driver = rng.getrandbits(32), uuid.uuid4(), processes.own_name()
        case = pilot.applied_to(case)
        trials = []
        for index, arm in enumerate(arms):
            turns = Turns(token.hex, index, len(arms), seed, pilot.turn_steps, pilot.warm, driver)
            taken = turns if block.method == Method.TURNS else None
            preloads = preloads_for(history, block.method, arm, rng.getrandbits(32))
            trial = Trial.in_block(self.study, case, arm, where, tuning, taken, preloads=preloads)
            trials.append(replace(trial, main_loop=pilot.main_loop))

        if block.method != Method.TURNS:
            return [attempt(trial) for trial in trials]

        outcomes = list(filter(None, map(unavailable, trials))) or launch(trials)
        failed = {outcome.trial.arm: outcome for outcome in outcomes if outcome.fault}
        for trial in trials:
            if failed and trial.arm not in failed:
                discard(trial)
        return list(failed.values()) or outcomes

    def _commit(
        self, track: _Track, block: Block, outcomes: list[Outcome], unfinished: Path, took_s: float
    ) -> None:
        spec, number = self.study.spec, self.folder.next_block(track.case)
        self._require_same_files(track.case)
        outcomes = sorted(outcomes, key=lambda outcome: outcome.trial.arm != BASELINE)
        baseline = next((o for o in outcomes if o.trial.arm == BASELINE), None)
        mpi_calls = track.pilot.mpi_calls if track.pilot else None

        owned.make_folder(unfinished)
        began = time.monotonic()
        verdicts = [
            explain.extended(judge(o, baseline, mpi_calls), o, self.folder, track.runs)
            for o in outcomes
        ]
        took_s += time.monotonic() - began  # a budget and a wall time pay for those launches too
        reads: list[Read] = []
        with processes.uninterrupted():
            for outcome, verdict in zip(outcomes, verdicts, strict=True):
                arm = outcome.trial.arm
                choice = (track.pilot and block.choices.get(arm)) or Choice(block.method)
                run = replace(
                    lone_run(outcome, verdict),
                    study=self.folder.study_id,
                    block=number,
                    block_s=took_s,
                    compared=[other.name for other in self.study.arms[1:] if spec.profilers],
                    why_launches=choice.why_launches,
                    why_not_switched=choice.why_not_switched,
                    precision=spec.precision or 0,
                    pilot_blocks=PILOT_BLOCKS if spec.precision else 0,
                    mpi_calls=None if mpi_calls is None else sum(mpi_calls.values()),
                )
                reference = reference_for(run, [*track.runs, *(read.run for read in reads)])
                reads.append(read_output(run, self.study, unfinished, reference))
                save(unfinished / f"{arm.name}.h5", reads[-1].run, outcome, verdict)
            finished = unfinished.rename(self.folder.block(track.case, number))

        new = [current_run(file) for file in run_files(finished)]
        track.runs += new
        track.block_s[block.method] = took_s
        track.left -= 1
        self.done += 1
        invalid = [run for run in new if not run.is_valid]
        if lines := [
            f"{run.variant or run.arm.name} {run.status}: {run.reason}" for run in invalid
        ]:
            self.tell(Progress(problems=lines))
        # The block is kept first, so that a mended pattern costs no launch.
        if missing := [problem for read in reads for problem in read.missing.values()]:
            require_metrics(reads, self._runs())
            self.tell(Progress(problems=missing))
        if track.blocks == 1:
            self._require_kernel()

    def _report(self, activity: str) -> None:
        known = [max(track.block_s.values()) for track in self.tracks if track.block_s]
        left = sum(track.left for track in self.tracks)
        budget = self.study.spec.budget
        if not known:
            # A pilot decides the method, and so the count; under a budget, the blocks' times do.
            counted = not budget and all(track.pilot for track in self.tracks)
            self.tell(Progress(activity, self.done, left if counted else None))
            return
        usual_s = sum(known) / len(known)
        left_s = sum(t.left * max(t.block_s.values(), default=usual_s) for t in self.tracks)
        if budget:
            left_s = max(0.0, min(left_s, budget - (time.monotonic() - self.began)))
            left = min(left, max(1, round(left_s / max(usual_s, 1e-3))))
        self.tell(Progress(activity, self.done, left, left_s))


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else None
