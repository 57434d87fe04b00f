"""An arm's time and its baseline's, block by block."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core import MEAN_STEP, Columns, Method, Pair, Run
from ..stats.intervals import Paired


class Compared(NamedTuple):
    """One block. median: ln(arm / baseline) of the typical step."""

    own_s: float
    baseline_s: float
    median: float
    warm_excess_s: float
    stepped: bool


def compare_blocks(blocks: Sequence[Pair]) -> list[Compared]:
    compared = []
    for arm, base in blocks:
        if arm.method == Method.LAUNCHES:
            metric = MEAN_STEP.or_wall((arm, base))
            if metric is MEAN_STEP and arm.times.steps != base.times.steps:
                compared.append(_compare_shared_steps(arm, base))
                continue
            median = math.log(arm.times.step_s / base.times.step_s)
            times = metric.of(arm), metric.of(base)
            compared.append(Compared(*times, median, math.nan, metric is MEAN_STEP))
        elif arm.turns and base.turns:
            compared += _compare_turns(arm.turns, base.turns)
    return compared


def _compare_shared_steps(arm: Run, base: Run) -> Compared:
    """A loop that ends by the clock takes its own number of steps, and later ones may be dearer."""
    shared = min(arm.times.steps, base.times.steps)
    own, usual = (run.read_steps_s()[int(shared > 1) : shared] for run in (arm, base))
    median = math.log(np.median(own) / np.median(usual))
    return Compared(own.mean(), usual.mean(), median, math.nan, True)


def totals(compared: Sequence[Compared]) -> Paired:
    return Paired([block.own_s for block in compared], [block.baseline_s for block in compared])


def _compare_turns(arm: Columns, base: Columns) -> Iterator[Compared]:
    """Only turns that both finished, with the same steps, are compared."""
    both = min(len(arm["turn"]), len(base["turn"]))
    arm, base = ({name: cells[:both] for name, cells in own.items()} for own in (arm, base))
    alike = arm["steps"] == base["steps"]
    timed = alike & (arm["steps"] > 0)
    if not timed.any():
        return
    own, usual = arm["total_s"][timed], base["total_s"][timed]
    warm_steps = arm["warm_steps"][alike].sum() or math.nan
    added_warm_s = (arm["warm_s"] - base["warm_s"])[alike].sum() / warm_steps
    added_s = (own - usual).sum() / arm["steps"][timed].sum()
    median = float(np.median(np.log(own / usual)))
    yield Compared(own.sum(), usual.sum(), median, added_warm_s - added_s, True)
