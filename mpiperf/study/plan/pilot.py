"""What a case's first launches showed, and the length of turn that follows from it."""

from dataclasses import dataclass, field, replace

from ...core import BASELINE, Arm, Case, Kind, Objection, Reason
from ...profilers.switch.loop import Loop

TURN_S = 0.025
WARM_BELOW_S = 0.1  # longer steps refill the caches themselves
MIN_TURNS = 10


@dataclass(frozen=True)
class Pilot:
    """steps: those of each run from now on. mpi_calls: by name, summed over ranks.

    loops: by arm, the steps between an unmarked program's sync points. The first's serves all.
    slot_steps: for switching; 0 if the steps are too few, and None if no tool is to be switched.
    finer_loop: the steps of a switched run, if its sync points are too far apart.
    no_steps: why there are none. no_preload: why our libraries cannot be used.
    admitted: the most launches that the launcher was found to run at once.
    """

    steps: int = 0
    step_s: float = 0.0
    mpi_calls: dict[str, int] | None = None
    exclusive: Objection | None = None  # why two of the program cannot be resident at once
    loops: dict[str, Loop] = field(default_factory=dict)
    slot_steps: int | None = None
    no_steps: Objection = Objection(Reason.NO_MARKS)  # noqa: RUF009  (it is frozen)
    no_preload: Objection | None = None
    admitted: int | None = None
    finer_loop: Loop | None = None
    main_loop: int = 0  # of the marked loops, the one that takes the time

    def loop(self, arm: Arm) -> Loop | None:
        return self.loops.get(arm.name) or self.loops.get(BASELINE.name)

    @property
    def irregular(self) -> bool:
        """Its "steps" do unlike work: they serve for comparing, and have no time worth stating."""
        return any(not loop.calls for loop in self.loops.values())

    @property
    def warm(self) -> bool:
        return self.step_s < WARM_BELOW_S

    @property
    def turn_steps(self) -> int:
        """The mean length of a turn, shortened if the run is short; 0 if it is too short."""
        least = 3 if self.warm else 1
        wanted = max(least, round(TURN_S / max(self.step_s, 1e-7)))
        fitting = min(wanted, (self.steps - 1) // MIN_TURNS)
        return fitting if fitting >= least else 0

    def applied_to(self, case: Case) -> Case:
        """An app takes the count of steps that the pilot chose."""
        if case.program.kind != Kind.APP or not self.steps:
            return case
        return replace(case, params={**case.params, "steps": self.steps})
