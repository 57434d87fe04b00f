"""What it is fair to compare two variants by. The planner and the verdict both ask here."""

import math
from collections.abc import Sequence
from enum import Enum

from ..core import MEAN_STEP, MEDIAN_STEP, STEP, WALL, Arm, Method, Metric, Pair, Run, paired
from ..stats.intervals import Paired
from ..stats.judging import Ruling
from .evidence import Evidence
from .paired_blocks import compare_blocks, totals

# Of the reference's whole run. A smaller difference outside the steps leaves them the fair figure.
_OUTSIDE_SHARE = 0.02
# Turns come with few whole launches, whose interval is wide. This much in each needs none.
_PLAIN_SHARE = 0.25


class Unlike(Enum):
    """Why a step of one variant does not stand for a step of the other."""

    NO_STEPS = "the program has no step marks"
    COUNTS = "the variants take different numbers of steps"
    LOOPS = "the variants have several step loops"
    OUTSIDE = "the variants differ outside their steps too"


def unlike(runs: Sequence[Run], arm: Arm) -> Unlike | None:
    launches = paired(runs, arm, Method.LAUNCHES)
    every = [run for pair in launches for run in pair]
    if any(run.steps < MEAN_STEP.least_steps for run in every):
        return Unlike.NO_STEPS
    if any(own.steps != base.steps for own, base in launches):
        return Unlike.COUNTS
    if any(run.loops > 1 for run in every):
        return Unlike.LOOPS
    outside = Paired(*([run.wall_s - run.loop_s for run in side] for side in _sides(launches)))
    if len(outside) < 2:
        return None
    run_s, added = max(base.wall_s for _, base in launches), outside.own - outside.reference
    _, low, high = outside.difference()
    surely = max(low, -high) > _OUTSIDE_SHARE * run_s
    plainly = max(added.min(), -added.max()) > _PLAIN_SHARE * run_s
    return Unlike.OUTSIDE if surely or plainly else None


def clock(runs: Sequence[Run], arm: Arm, asked: str) -> Metric:
    """Which of our own times stands for the variant."""
    if asked in (STEP.name, MEAN_STEP.name):
        return MEAN_STEP
    if asked == MEDIAN_STEP.name:
        return MEDIAN_STEP
    return WALL if asked == WALL.name or unlike(runs, arm) else MEAN_STEP


def why_launches(runs: Sequence[Run], arm: Arm, asked: str, prints: bool) -> str:
    """Why a variant cannot take turns with the first; "" if it can."""
    by_step = asked in (STEP.name, MEAN_STEP.name)
    # A metric that is added later makes do with the launches that there are.
    if not by_step and (asked or prints) and not paired(runs, arm, Method.TURNS):
        return f"{asked or 'a figure that the program prints'} is taken only from whole launches"
    if (why := unlike(runs, arm)) and (not by_step or why in (Unlike.NO_STEPS, Unlike.COUNTS)):
        return why.value
    evidence = Evidence(runs, arm)
    overruled = evidence.ruling(Method.TURNS) == Ruling.OVERRULED
    return evidence.disagreement(Method.TURNS) if overruled else ""


def values(blocks: Sequence[Pair], metric: Metric) -> Paired:
    """The variant's figure and its reference's, in each block that has both."""
    whole = [pair for pair in blocks if all(math.isfinite(metric.of(run)) for run in pair)]
    return Paired(*(list(map(metric.of, side)) for side in _sides(whole)))


def costs(blocks: Sequence[Pair], metric: Metric) -> Paired:
    """The same, such that less is better; nothing if a figure is not positive, and has no ratio."""
    if any(own.method != Method.LAUNCHES for own, _ in blocks):
        return totals(compare_blocks(blocks))
    found = values(blocks, metric)
    if (found.own <= 0).any() or (found.reference <= 0).any():
        return Paired([], [])
    return Paired(*(list(map(metric.as_cost, side)) for side in (found.own, found.reference)))


def _sides(blocks: Sequence[Pair]) -> tuple[list[Run], list[Run]]:
    return [own for own, _ in blocks], [base for _, base in blocks]
