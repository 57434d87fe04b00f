"""What a case's pilot and finished runs say about the method that each arm can have."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...analysis import fairness as fair
from ...analysis.evidence import Evidence
from ...core import BASELINE, CONTROL, Arm, Case, Method, Role, Run, paired
from ...rank.supervisor.link import MAX_ARMS
from .pilot import MIN_TURNS, Pilot
from .study import Study

_USABLE_MEMORY = 0.8
_SHARPEST_FIRST = (Method.SWITCH, Method.TURNS, Method.LAUNCHES)


class Choice(NamedTuple):
    """The reasons are stored with the arm's runs: those that its runs alone could not tell."""

    method: Method
    why_not_switched: str = ""
    why_launches: str = ""


@dataclass(frozen=True)
class History:
    """forgiven: the blocks up to this number do not count against an arm that failed in them."""

    study: Study
    case: Case
    pilot: Pilot
    runs: Sequence[Run]
    memory_bytes: int
    forgiven: int = -1

    @cached_property
    def evidence(self) -> dict[Arm, Evidence]:
        return {arm: Evidence(self.runs, arm, self.forgiven) for arm in self.study.arms}

    def given_up(self, arm: Arm) -> bool:
        return self.evidence[arm].given_up

    def finished(self, arm: Arm, method: Method) -> int:
        """The arm's usable blocks."""
        if method == Method.SWITCH:
            return len(self.evidence[arm].switched)
        return len(paired(self.runs, arm, method, self.study.arms[0]))

    def resident_arms(self) -> int:
        """How many arms a node can hold at once."""
        limits = (self.pilot.admitted, self.study.allocation.resident_jobs)
        return min(MAX_ARMS, self._fitting_in_memory(), *(n for n in limits if n is not None))

    def _fitting_in_memory(self) -> int:
        sizes = [run.memory_bytes for run in self.runs if run.memory_bytes > 0]
        each = max(sizes, default=1) * self.case.layout.ranks_per_host
        return int(_USABLE_MEMORY * self.memory_bytes / each)

    @cached_property
    def choices(self) -> dict[Arm, Choice]:
        """Of each arm that is still tried. The control goes by the sharpest method in use."""
        arms = [arm for arm in self.study.arms if not self.given_up(arm)]
        choices = {arm: self._choose(arm) for arm in arms if arm.role == Role.CONTENDER}
        if CONTROL in arms and choices:
            used = {choice.method for choice in choices.values()}
            choices[CONTROL] = self._choose(CONTROL, min(used, key=_SHARPEST_FIRST.index))
        return choices

    def _choose(self, arm: Arm, sharpest: Method = Method.SWITCH) -> Choice:
        evidence, against, not_switched = self.evidence[arm], "", ""
        # An arm's number is from launches once any of its runs says so.
        if earlier := next((run.why_launches for run in evidence.own if run.why_launches), ""):
            return Choice(Method.LAUNCHES, why_launches=earlier)
        if self.pilot.slot_steps is not None:
            not_switched = self._why_not_switched(arm, sharpest)
            if not not_switched and not (against := evidence.objection(Method.SWITCH)):
                return Choice(Method.SWITCH)
        if why := self._why_no_turns(arm, sharpest):
            return Choice(Method.LAUNCHES, not_switched, against or why)
        doubted = evidence.objection(Method.TURNS)
        if doubted and self.study.spec.variant:
            return Choice(Method.LAUNCHES, why_launches=doubted)
        return Choice(Method.LAUNCHES if doubted else Method.TURNS, not_switched)

    def _why_not_switched(self, arm: Arm, sharpest: Method) -> str:
        pilot, toolset, own = self.pilot, self.study.toolsets[arm], self.evidence[arm].own
        earlier = next((run.why_not_switched for run in own if run.why_not_switched), "")
        reasons = (
            (earlier, earlier),
            (toolset.background or not toolset.switchable, "the tool cannot be turned off and on"),
            (pilot.no_preload, pilot.no_preload),
            (not pilot.steps and not pilot.finer_loop, pilot.no_steps),
            (not pilot.slot_steps, f"{pilot.steps} steps are too few to switch between"),
            (sharpest != Method.SWITCH, "no tool is switched"),
        )
        return next((reason for applies, reason in reasons if applies), "")

    def _why_no_turns(self, arm: Arm, sharpest: Method) -> str:
        pilot, spec, toolset = self.pilot, self.study.spec, self.study.toolsets[arm]
        own = self.evidence[arm].own
        plain = [run for run in own if run.is_valid and run.method == Method.LAUNCHES]
        stepless = not pilot.loops and any(not run.steps for run in plain)
        unfair = ""
        if spec.variant and arm != BASELINE:
            unfair = fair.why_launches(self.runs, arm, spec.decide_by, bool(spec.metric))
        reasons = (
            (spec.method == Method.LAUNCHES, "that method was asked for"),
            (not pilot.steps or stepless, pilot.no_steps),
            # Nothing shows that two variants' stretches correspond.
            (
                pilot.irregular and spec.variant,
                f"{pilot.no_steps}, and its collective calls do not repeat",
            ),
            (unfair, unfair),
            (not pilot.turn_steps, f"{pilot.steps} steps are too few for {MIN_TURNS} turns"),
            (pilot.exclusive, pilot.exclusive),
            (self._fitting_in_memory() < 2, "two runs do not fit in memory together"),
            (self.resident_arms() < 2, "the launcher runs only one job on a node at a time"),
            (toolset.background, "the tool keeps working while its program sleeps"),
            (sharpest == Method.LAUNCHES, "no tool can take turns"),
        )
        return next((reason for applies, reason in reasons if applies), "")

    def is_timed_inside(self, arm: Arm) -> bool:
        """With no steps to switch at, a tool is still timed from within, in launches of its own."""
        toolset = self.study.toolsets[arm]
        possible = self.pilot.slot_steps == 0 and not self.pilot.no_preload
        breaks = self.evidence[arm].is_broken_by(Method.SWITCH)
        return possible and toolset.switchable and toolset.in_mpi and not breaks
