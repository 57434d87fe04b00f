"""The planner's questions: how many ranks are worth it, what meets a deadline, what to run next."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...core import InputError, Params, Row, Scaling
from ...stats.curves import POINTS, RANKS
from ...stats.forecast import beyond
from ...stats.intervals import UNKNOWN, Interval
from ..grouping import scaling_of
from ..observed.case import Counted, Observed, Sample
from .answer import Prediction
from .model import predict
from .question import Question, pose

# Multiples of the largest measured count. The bands are calibrated up to the last.
_BEYOND = (1.5, 2, 3, 4)
_MOST_COUNTS = 24


@dataclass(frozen=True)
class Option:
    """One layout. efficiency: against the fewest ranks that were measured."""

    found: Prediction
    efficiency: Interval

    @property
    def time(self) -> Interval:
        """A whole run's, where that is known."""
        return self.found.wall or self.found.band

    @property
    def cost(self) -> float:
        """Whole nodes are paid for; ranks, where nothing says how many a node holds."""
        case = self.found.case
        return self.time.estimate * (case.stated["nodes"] or case.ranks)

    def row(self) -> Row:
        row = self.found.row()
        timed = ("step_", "wall_", "value", "node_hours", "rank_hours")
        kept = {key: value for key, value in row.items() if key.startswith(timed)}
        known = {"model": row["model"], "extrapolating": row["extrapolating"]}
        return {**self.found.case.stated, **kept, **self.efficiency.columns("efficiency"), **known}


@dataclass(frozen=True)
class LayoutPlan:
    """likely: the layout that meets the goals by its estimate. sure: by the bad end of its band."""

    options: Sequence[Option]
    efficiency: float | None
    deadline_s: float | None
    weak: bool
    likely: Option | None = None
    sure: Option | None = None

    @property
    def warnings(self) -> list[str]:
        cases = (case for option in self.options for case in option.found.cases)
        return list(dict.fromkeys(text for case in cases for text in case.warnings))

    def row(self) -> Row:
        return {
            "efficiency": self.efficiency,
            "deadline_s": self.deadline_s,
            "scaling": "weak" if self.weak else "strong",
            "likely": self.likely and self.likely.row(),
            "sure": self.sure and self.sure.row(),
            "warnings": self.warnings,
            "options": [option.row() for option in self.options],
        }


def plan(
    cases: Sequence[Observed],
    settings: Params,
    target: str,
    exponents: Params,
    efficiency: float | None,
    deadline_s: float | None,
) -> LayoutPlan:
    """With a deadline, the cheapest layout that meets both goals; else the one with most ranks."""
    if {RANKS, "nodes"} & {name.lower() for name in settings}:
        raise InputError("--efficiency and --deadline choose the ranks and nodes: give neither.")
    some_ranks = cases[0].ranks if cases else 1
    if cases and cases[0].counted == Counted.NODES:
        first = pose(cases, {**settings, "nodes": some_ranks}, None, target)
    else:
        first = pose(cases, settings, some_ranks, target)
    found, refusal = [], None
    for ranks, more in _layouts(first.alike, settings):
        try:
            question = pose(cases, {**settings, **more}, ranks, target).knowing(exponents)
            found.append(predict(question, tested=False))
        except InputError as error:
            refusal = refusal or error
    if len(found) < 2:
        raise refusal or InputError("the runs have one layout: measure at least 3 rank counts.")
    if deadline_s and (found[0].case.measure or (found[0].case.steps and not found[0].wall)):
        raise InputError("--deadline needs the time of a whole run: leave out --metric.")

    base = min(found, key=lambda one: (one.case.ranks, one.band.estimate))
    followed = [name for name in first.alike[0].params if name not in first.case.params]
    measured = [one for one in found if not one.extrapolating]
    scaling = first.alike[0].scaling or scaling_of(
        [one.case.ranks for one in measured],
        [one.band.estimate for one in measured],
        [] if first.case.points else [(case.ranks, case.params) for case in first.alike],
        followed,
    )
    if efficiency and not scaling:
        raise InputError(
            "more ranks never shortened the time, and nothing says whether the problem grew with "
            "them: add a column headed scaling, with strong or weak in each row."
        )
    weak = scaling != Scaling.STRONG
    options = [Option(one, _efficiency(one, base, weak) if scaling else UNKNOWN) for one in found]

    def best(end: Callable[[Interval], float], low: Callable[[Interval], float]) -> Option | None:
        good = [
            option
            for option in options
            if (not efficiency or low(option.efficiency) >= efficiency)
            and (not deadline_s or end(option.time) <= deadline_s)
        ]
        if deadline_s:
            return min(good, key=lambda option: option.cost, default=None)
        return max(good, key=lambda one: (one.found.case.ranks, -one.cost), default=None)

    # A case that ran once has no band, and its one time is all that is known.
    likely = best(lambda band: band.estimate, lambda band: band.estimate)
    sure = best(lambda b: float(np.fmax(b.high, b.estimate)), lambda b: float(np.fmin(b.low, b[0])))
    return LayoutPlan(options, efficiency, deadline_s, weak, likely, sure)


def _efficiency(one: Prediction, base: Prediction, weak: bool) -> Interval:
    if one is base:
        return Interval(1.0, 1.0, 1.0)
    ideal_s = base.band.estimate * (1 if weak else base.case.ranks / one.case.ranks)
    return Interval(ideal_s / one.band.estimate, ideal_s / one.band.high, ideal_s / one.band.low)


def _layouts(cases: Sequence[Observed], settings: Params) -> list[tuple[int | None, Params]]:
    """Those that were measured, others between them, and some beyond; in whole nodes."""
    counted, layouts = cases[0].counted, set()
    placed = counted == Counted.BOTH
    # A node that was only part full, because the job was small, is no choice of ranks per node.
    choices = {case.ranks_per_node for case in cases if case.nodes > 1}
    choices = choices | {max(case.ranks_per_node for case in cases)} if placed else {1}
    given = [value for name, value in settings.items() if name.lower() == "ranks_per_node"]
    for per_node in given or choices:
        own = [c for c in cases if not placed or c.ranks_per_node == min(c.ranks, per_node)]
        counts = sorted({case.ranks for case in own})
        between = [(low + high) / 2 for low, high in pairwise(counts) if len(counts) < _MOST_COUNTS]
        for count in (*between, *(factor * last for factor in _BEYOND for last in counts[-1:])):
            counts.append(round(count / per_node) * per_node if count > per_node else round(count))
        layouts |= {(count, min(count, per_node)) for count in counts}
    if counted == Counted.NODES:
        return [(None, {"nodes": nodes}) for nodes, _ in sorted(layouts)]
    return [(ranks, {"ranks_per_node": n} if placed else {}) for ranks, n in sorted(layouts)]


@dataclass(frozen=True)
class NextRun:
    """at: its place on the axes that change. width: the band's, from end to end, after it."""

    at: dict[str, int | float]
    width: float

    def row(self) -> Row:
        return {"at": self.at, "band_factor": self.width}


def next_run(question: Question, found: Prediction) -> NextRun | None:
    """Of the runs at most halfway to the case, the one that narrows its band most.

    Each is tried by adding it to the cases, with the time that is predicted for it.
    """
    if not found.extrapolating or question.count in question.axes or not found.answers[0].laws:
        return None
    name = "step_s" if found.step else "wall_s"
    # The whole time alone decides this: a run that was not made has no kernels and no counts.
    plain = [replace(case, shares={}, order=(), traffic=None) for case in found.cases]
    plain = [
        replace(case, samples=[Sample(**{name: value}) for value in case.values(name)])
        for case in plain
    ]
    question = replace(question, alike=plain)

    def width(cases: Sequence[Observed]) -> float:
        band = predict(replace(question, alike=cases), tested=False).band
        return band.high / band.low

    tried, before = [], width(plain)
    for case, at in _halfway(question, plain):
        with suppress(InputError):
            time_s = predict(replace(question, case=case), tested=False).band.estimate
            ran = replace(case, samples=[Sample(**{name: time_s})])
            narrowed = math.log(width([*plain, ran])) / math.log(before)
            tried.append(NextRun(at, (found.band.high / found.band.low) ** narrowed))
    best = min(tried, key=lambda run: run.width, default=None)
    return best if best and best.width < 0.98 * found.band.high / found.band.low else None


def _simple(factor: float) -> float:
    """The nearest of ..., 0.75, 1, 1.5, 2, 3, 4, 6, ..."""
    octave = 2.0 ** math.floor(math.log2(factor))
    return octave * round(2 * factor / octave) / 2


def _halfway(
    question: Question, cases: Sequence[Observed]
) -> Iterator[tuple[Observed, dict[str, int | float]]]:
    """Cases halfway out along all the axes that reach past the measured ones, or along one."""
    asked, point = question.case, question.place(question.case)
    reach = beyond(question.places(cases), point)
    moving = np.flatnonzero(reach)
    whole = (np.vstack([question.places(cases), point]) % 1 == 0).all(axis=0)
    for axes in dict.fromkeys([tuple(moving), *((axis,) for axis in moving)]):
        case, at = asked, {}
        for n in moving:
            axis, value = (
                question.axes[n],
                point[n] / math.exp(reach[n] * (0.5 if n in axes else 1)),
            )
            value = round(value) if whole[n] else float(f"{value:.3g}")
            if axis == RANKS:
                if n in axes:  # a decomposition is likelier to suit a simple multiple
                    edge = point[n] / math.exp(reach[n])
                    value = round(edge * _simple(value / edge))
                per_node = asked.ranks_per_node if asked.nodes > 1 else 1
                value = max(1, round(value / per_node)) * per_node
                full = min(value, asked.ranks_per_node) if asked.counted == Counted.BOTH else value
                nodes_only = asked.counted == Counted.NODES
                case = replace(case, ranks=value, ranks_per_node=1 if nodes_only else full)
                axis = "nodes" if nodes_only else axis
            elif axis == POINTS:
                case = replace(case, points=value)
            else:
                case = replace(case, params={**case.params, axis: value})
                axis += " (all sides multiplied)" if "x" in str(asked.params.get(axis)) else ""
            at[axis] = value
        place = question.place(case)
        if (place != point).any() and beyond(question.places(cases), place).any():
            yield case, at
