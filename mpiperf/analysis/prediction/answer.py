"""A prediction, and each model's part in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core import Better, Row
from ...stats.intervals import Interval
from ..observed.case import Observed
from .caveats import Caveat

USEFUL_WIDTH = 10.0  # of a band, from end to end


@dataclass(frozen=True)
class Answer:
    """One model's time. `errors` are its relative errors on training cases, each left out in turn.

    laws: the curve of each part. tests: its errors on the cases that the study held out.
    later: its errors on runs made after those that it was given. weight: its share of the answer.
    """

    model: str
    time_s: float
    errors: Sequence[float]
    laws: Mapping[str, str] = field(default_factory=dict)
    tests: Sequence[float] = ()
    later: Sequence[float] = ()
    weight: float = 1.0

    def row(self) -> Row:
        keys = ("held_out_error_percent", "worst_error_percent", "test_error_percent")
        values = (*percents(self.errors), percents(self.tests)[0])
        row = {"model": self.model, **dict(zip(keys, values, strict=True))}
        return row | {"later_error_percent": percents(self.later)[0]}


def log_rms(errors: Sequence[float]) -> float:
    return math.sqrt(np.mean(np.log1p(np.clip(errors, -0.999, None)) ** 2))


def percents(errors: Sequence[float]) -> tuple[float, float]:
    """The mean and the worst of relative errors."""
    sizes = 100 * np.abs(errors)
    return (float(sizes.mean()), float(sizes.max())) if len(sizes) else (math.nan, math.nan)


def as_measured(case: Observed, cost: Interval) -> Interval:
    """A cost as the case's own figure, which may be a rate."""
    if case.measure and case.measure.better == Better.HIGHER:
        return Interval(1 / cost.estimate, 1 / cost.high, 1 / cost.low)
    return cost


@dataclass(frozen=True)
class Prediction:
    """Bands are 95%, and for a single run. `step` is None for a program with no step marks.

    answers: every model that applies, the weightiest first.
    trend_share: how far the time rests on the trend of the nearest cases, and not on a curve.
    """

    case: Observed
    step: Interval | None
    wall: Interval | None
    answers: Sequence[Answer]
    cases: Sequence[Observed]
    spread: float = math.nan
    measured_s: float = math.nan
    extrapolating: bool = False
    caveats: Sequence[Caveat] = ()
    trend_share: float = 0.0

    @property
    def band(self) -> Interval:
        """Of what the models predict: a step, if there are steps."""
        found = self.step or self.wall
        assert found
        return found

    def hours(self, of: str) -> Interval | None:
        """What a run costs in hours of "nodes" or of "ranks"."""
        count = self.case.stated[of]
        if self.case.measure or not (count and self.wall):
            return None
        return Interval(*(seconds * count / 3600 for seconds in self.wall))

    def row(self) -> Row:
        """The keys of the JSON."""
        case, best = self.case, self.answers[0]
        row: Row = {"target": case.target, "params": case.params, **case.stated}
        # A table's time stands under both names, since it may be of either.
        step, wall = self.wall if case.tabled else self.step, self.wall
        bands = {
            ("step", "_s"): None if case.measure else step,
            ("wall", "_s"): None if case.measure else wall,
            ("value", ""): as_measured(case, self.band),
            ("node_hours", ""): self.hours("nodes"),
            ("rank_hours", ""): self.hours("ranks"),
        }
        for (name, unit), band in bands.items():
            keys = (f"{name}{end}{unit}" for end in ("", "_low", "_high"))
            row |= dict(zip(keys, band or (None, None, None), strict=True))
        timed = "time" if case.tabled else "step" if self.step else "wall"
        return {
            **row,
            "metric": case.measure.name if case.measure else timed,
            "unit": case.measure.unit if case.measure else "s",
            "steps": case.steps or None,
            **best.row(),
            "measured_s": math.nan if case.measure else self.measured_s,
            "extrapolating": self.extrapolating,
            "useful": not self.band.high / self.band.low > USEFUL_WIDTH,
            "curves": best.laws,
            "trend_share": self.trend_share,
            "models": [
                answer.row()
                | {"time_s": None if case.measure else answer.time_s, "weight": answer.weight}
                for answer in self.answers
            ],
        }
