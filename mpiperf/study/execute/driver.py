"""The loop that every command runs: ask a strategy for a block, launch it, judge it, keep it."""

import random
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core import BASELINE, Arm, Case, Method
from ...rank.job import Turns
from ...system import processes
from ..judge.outcome import Outcome
from ..judge.validity import Verdict, judge
from ..plan.blocks import Block, preloads_for
from ..plan.history import History, StudySoFar
from ..plan.strategies import Strategy
from ..plan.trial import Trial
from .launch import Machine
from .save import discard


class Judged(NamedTuple):
    outcome: Outcome
    verdict: Verdict


class Workspace:
    """Where a block's trials run, and where their runs are kept."""

    def prepare(self, block: Block) -> bool:
        """Get ready for a block. False means that more is now known, so choose again."""
        return True

    def trial(self, case: Case, arm: Arm) -> Trial:
        raise NotImplementedError

    def keep(self, block: Block, judged: Sequence[Judged], began: float) -> None:
        """began: when the block did, by the machine's clock."""
        raise NotImplementedError


def drive(strategy: Strategy, so_far: StudySoFar, machine: Machine, workspace: Workspace) -> None:
    start = machine.now() - so_far.spent_s
    while block := strategy.next(so_far):
        if workspace.prepare(block):
            began, history = machine.now(), so_far.history(block.case)
            outcomes = _launch(_trials(block, history, workspace), machine)
            workspace.keep(block, judge_block(outcomes, history.pilot.mpi_calls), began)
        so_far.spent_s = machine.now() - start


def judge_block(outcomes: Sequence[Outcome], mpi_calls: Mapping[str, int] | None) -> list[Judged]:
    """The baseline comes first, since the others' answers are held to its own."""
    ordered = sorted(outcomes, key=lambda outcome: outcome.trial.arm != BASELINE)
    baseline = next((one for one in ordered if one.trial.arm == BASELINE), None)
    return [Judged(outcome, judge(outcome, baseline, mpi_calls)) for outcome in ordered]


def _trials(block: Block, history: History, workspace: Workspace) -> list[Trial]:
    """In a shuffled order."""
    pilot = history.pilot
    rng = random.Random(f"{history.study.seed} {block.case.key} {history.blocks}")
    arms = rng.sample(block.arms, len(block.arms))
    seed, token, driver = rng.getrandbits(32), uuid.uuid4().hex, processes.own_name()
    trials = []
    for index, arm in enumerate(arms):
        trial = workspace.trial(history.case_for(arm), arm)
        turns = Turns(token, index, len(arms), seed, pilot.turn_steps, pilot.warm, driver)
        preloads = preloads_for(history, block.method, arm, rng.getrandbits(32))
        trials.append(
            replace(
                trial,
                toolset=replace(trial.toolset, preloads=preloads),
                turns=turns if block.method == Method.TURNS else None,
                main_loop=pilot.main_loop,
            )
        )
    return trials


def _launch(trials: Sequence[Trial], machine: Machine) -> list[Outcome]:
    """Arms that take turns run together. If one of them fails, only the failures are kept."""
    if not trials[0].turns:
        return [outcome for trial in trials for outcome in machine.attempt(trial)]
    outcomes = machine.attempt(*trials)
    failed = {outcome.trial.arm: outcome for outcome in outcomes if outcome.fault}
    for trial in trials:
        if failed and trial.arm not in failed:
            discard(trial)
    return list(failed.values()) or outcomes
