"""Each profiler against its study's overhead budget."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
import pandas as pd

from ..core import Status
from ..store.results import Results
from .profiler_cost import Cost, costs, measured

DEFAULT_BUDGET_PERCENT = 5.0
COLUMNS = [
    *("study", "case", "profiler", "budget_percent", "verdict"),
    *("percent", "ci_low", "ci_high", "shortest_run_s", "provisional"),
]


class Standing(StrEnum):
    FITS = auto()  # its whole interval is within the budget
    UNDECIDED = auto()
    UNVERIFIED = auto()  # a tool that is not attached would fit any budget
    EXCEEDS = auto()


@dataclass(frozen=True)
class Advice:
    """shortest_run_s: from this length of run on, start-up and shutdown fit the budget too."""

    cost: Cost
    budget_percent: float
    standing: Standing
    shortest_run_s: float = math.nan


def advice(results: Results) -> list[Advice]:
    """Cheapest first."""
    return list(map(_advise, sorted(measured(results.once(costs)), key=lambda c: c.percent.high)))


def table(results: Results) -> pd.DataFrame:
    found = results.once(advice)
    rows = [
        one.cost.row()
        | vars(one)
        | {"verdict": str(one.standing), "provisional": one.cost.is_provisional}
        for one in found
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _advise(cost: Cost) -> Advice:
    budget = cost.of.runs[-1].overhead_budget or DEFAULT_BUDGET_PERCENT
    if cost.percent.low > budget:
        return Advice(cost, budget, Standing.EXCEEDS)
    if cost.status != Status.OK:
        return Advice(cost, budget, Standing.UNVERIFIED)
    if cost.percent.high > budget:
        return Advice(cost, budget, Standing.UNDECIDED)
    ends_s = cost.whole.startup_s + cost.whole.shutdown_s if cost.stepped else math.nan
    spare = (budget - max(cost.percent.estimate, 0)) / 100
    return Advice(cost, budget, Standing.FITS, np.maximum(ends_s, 0) / spare if spare else math.nan)
