"""The coupling model's results as the rows of the JSON; docs/reference/api.md lists them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core import Row
from ...core.chains import Chain, windows
from ...stats.intervals import Interval, geometric_interval
from ..observed.case import Observed
from . import model as coupling
from .model import MODELS, Estimate


def _identity(case: Observed) -> Row:
    keys = ("target", "params", "ranks", "ranks_per_node")
    return {key: getattr(case, key) for key in keys} | {"machine": case.setting["machine"]}


def estimate_row(estimate: Estimate) -> Row:
    case = estimate.case
    measured = geometric_interval(case.values("step_s"))
    return {
        **_identity(case),
        "held_out": case.held_out,
        **measured.columns("measured", "_s"),
        **{f"{model}_s": time for model, time in estimate.times.items()},
        "length": estimate.length or None,
        "borrowed": estimate.borrowed,
    }


class ModelError(NamedTuple):
    model: str
    held_out: bool
    cases: int
    mean_percent: float
    worst_percent: float
    later_mean_percent: float
    later_worst_percent: float


def errors(estimates: Sequence[Estimate]) -> list[ModelError]:
    """Each model's error on the held-out cases, and on the training cases left out in turn."""
    found = []
    for held_out in (True, False):
        group = [e for e in estimates if e.case.held_out == held_out and e.borrowed]
        # The models are set side by side, so they must sit the same test.
        group = [e for e in group if math.isfinite(e.error("coupling"))] or group
        for model in MODELS:
            if sizes := [100 * abs(e.error(model)) for e in group if math.isfinite(e.error(model))]:
                mean = float(np.mean(sizes))
                later = [abs(100 * one) for e in group for one in e.later(model)]
                later = list(filter(math.isfinite, later)) or [math.nan]
                figures = (mean, max(sizes), float(np.mean(later)), max(later))
                found.append(ModelError(model, held_out, len(sizes), *figures))
    return found


def values(cases: Sequence[Observed]) -> Iterator[tuple[Observed, Chain, Interval]]:
    """Each chain of each case, with its C."""
    for case in cases:
        chains = (chain for length in case.lengths for chain in windows(case.order, length))
        yield from ((case, chain, coupling.value(case, chain)) for chain in dict.fromkeys(chains))


def value_row(case: Observed, chain: Chain, value: Interval) -> Row:
    touched = case.touched_bytes.get(chain, math.nan)
    return {
        **_identity(case),
        "chain": chain,
        **value.percent_columns("value"),
        "time_s": case.loops[chain],
        "touched_bytes": touched,
        "fits_in": case.fits_in(touched) or None,
        "mpi_share": case.mpi_share(chain),
    }
