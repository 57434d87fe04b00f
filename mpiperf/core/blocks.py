"""The runs of one case: which give its time, and which blocks may be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from .arm import BASELINE, LIGHT_ARMS, Arm
from .case import Case
from .method import Method
from .run import Row, Run

# An arm that uses more than this share of a core while asleep disturbs the arm that is awake.
_BUSY_ASLEEP = 0.01

DEFAULT_BLOCKS = 10

Pair = tuple[Run, Run]  # an arm's run, and its reference's from the same block


@dataclass(frozen=True, eq=False)
class CaseRuns:
    """One case of one study, with its runs in the order in which they ran."""

    runs: Sequence[Run]

    @cached_property
    def first(self) -> Run:
        """The run that stands for the case. A later variant has a program of its own."""
        return next((run for run in self.runs if not run.arm.is_later_variant), self.runs[0])

    @property
    def case(self) -> Case:
        return self.first.case

    @property
    def study(self) -> str:
        return self.runs[0].study

    def identity(self) -> Row:
        return self.first.identity()

    @cached_property
    def timed(self) -> list[Run]:
        return timing_runs(self.runs)

    @cached_property
    def later_variants(self) -> list[Arm]:
        """The arms that race the first variant, whether or not they have run."""
        return Arm.of_variants(self.first.provenance.spec.get("variant", {}))[1:]

    @cached_property
    def variants(self) -> list[list[Run]]:
        """Each variant's runs, without any turns that are unfair to it; unraced, `timed`."""
        if not self.first.arm.variant:
            return [self.timed] if self.timed else []
        disturbed = {run.block for run in self.runs if is_busy_asleep(run)}
        unfair = {run.arm for run in self.runs if Method.TURNS in run.objections}
        valid = [run for run in self.runs if run.is_valid and run.block not in disturbed]
        valid = [run for run in valid if run.method == Method.LAUNCHES or run.arm not in unfair]
        arms = [BASELINE, *self.later_variants]
        return list(filter(None, ([run for run in valid if run.arm == arm] for arm in arms)))

    @cached_property
    def with_kernels(self) -> list[Run]:
        """The runs that give its kernels' times."""
        return timing_runs(run for run in self.runs if run.kernels)


def by_case(runs: Iterable[Run]) -> list[CaseRuns]:
    """Studies in the order in which they are met, and their cases by number."""
    studies: dict[str, dict[int, list[Run]]] = {}
    for run in sorted(runs := list(runs), key=lambda run: run.block):
        studies.setdefault(run.study, {}).setdefault(run.case.number, []).append(run)
    return [
        CaseRuns(own)
        for study in dict.fromkeys(run.study for run in runs)
        for _, own in sorted(studies[study].items())
    ]


def timing_runs(runs: Iterable[Run]) -> list[Run]:
    """Those that give a time: the valid whole launches of the lightest arm."""
    plain = [run for run in runs if run.is_valid and run.method == Method.LAUNCHES]
    plain = [run for run in plain if not run.arm.is_later_variant]
    arms = [run.arm for run in plain]
    lightest = next((arm for arm in (*LIGHT_ARMS, *arms) if arm in arms), None)
    return [run for run in plain if run.arm == lightest]


def widest(runs: Sequence[Run]) -> Run:
    """The last of those with the most ranks."""
    return max(reversed(runs), key=lambda run: run.case.layout.ranks)


def is_busy_asleep(run: Run) -> bool:
    return run.times.asleep_cpu_share > _BUSY_ASLEEP


def paired(runs: Sequence[Run], arm: Arm, method: Method, reference: Arm = BASELINE) -> list[Pair]:
    """An arm's usable blocks: it and its reference are valid, and no sleeping arm was busy."""
    runs = [run for run in runs if run.method == method]
    disturbed = {run.block for run in runs if is_busy_asleep(run)}
    valid = [run for run in runs if run.is_valid and run.block not in disturbed]
    own, base = ({run.block: run for run in valid if run.arm == one} for one in (arm, reference))
    return [(own[block], base[block]) for block in sorted(own.keys() & base.keys())]
