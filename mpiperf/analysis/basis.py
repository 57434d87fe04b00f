"""Whether a step stands for the runs of several cases, or only the whole run does."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from ..core import STEP, WALL, CaseRuns, Metric, Run, Scaling
from .observed.case import count_parameter, size_of

_SAME_COUNT, _SAME_RATIO, _SAME_LENGTH = 1.02, 1.15, 1.05  # the largest over the smallest


def clock_for(cases: Sequence[CaseRuns]) -> Metric:
    """The mean step, if it is the same piece of work in all these cases; else the whole run."""
    runs = [run for case in cases for run in case.timed]
    return WALL if has_unlike_steps(cases) else STEP.or_wall(runs)


def has_unlike_steps(cases: Sequence[CaseRuns]) -> bool:
    """Whether one problem takes a number of steps that its parameters don't account for.

    A solver may need more of them on more ranks; or the count that was asked for may be that of
    another loop than the one that took the time.
    """
    problems: dict[str, list[Run]] = defaultdict(list)
    for case in cases:
        count = count_parameter(case.case.params)
        params = {name: value for name, value in case.case.params.items() if name != count}
        is_weak = case.case.scaling == Scaling.WEAK and case.case.series is not None
        problem = (case.study, case.case.series) if is_weak else sorted(params.items())
        problems[repr((case.case.program.name, problem))] += [
            r for r in case.timed if r.times.steps
        ]
    return any(_are_unlike(runs) for runs in problems.values() if runs)


def _are_unlike(runs: Sequence[Run]) -> bool:
    """Runs of one case may differ by chance, so each case's median counts."""
    asked = [run.case.params.get(count_parameter(run.case.params), 1) for run in runs]
    table = pd.DataFrame(
        {
            "asked": map(size_of, asked),
            "steps": [run.times.steps for run in runs],
            "loop_s": [run.times.steps * run.times.mean_step_s for run in runs],
        }
    )
    table = table.groupby([f"{run.study} {run.case.number}" for run in runs]).median()
    if table["asked"].nunique() > 1:
        # Our steps may each hold several of the program's, and a few may fall outside the loop.
        fewest, most = (table["steps"] + slack for slack in (-2, 2))
        if (fewest / table["asked"]).max() > _SAME_RATIO * (most / table["asked"]).min():
            return True
    for _, own in table.groupby("asked"):
        # A loop that ends by the clock is as long on any layout, and its steps are what counts.
        ends_by_clock = own["loop_s"].max() <= _SAME_LENGTH * own["loop_s"].min()
        if own["steps"].max() > _SAME_COUNT * own["steps"].min() and not ends_by_clock:
            return True
    return False
