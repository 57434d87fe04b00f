"""Bring the measured cases to the length of the run that is asked about."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core import Better
from ...stats.forecast import Margins
from ...stats.growth import mean_step_factor
from ...stats.intervals import Interval
from ...stats.lengths import Extent, at_count
from ..observed.case import Observed, Sample, geometric_mean, size_of
from .caveats import Caveat, Concern
from .question import Question


class Lengthened(NamedTuple):
    """margins: what the change of length adds to a band."""

    question: Question
    margins: Margins = Margins(0.0, 0.0)
    caveats: Sequence[Caveat] = ()


def to_asked_length(question: Question) -> Lengthened:
    if question.case.steps:
        grown = _by_growth(question)
        return grown if grown.caveats else _by_sweep_of_steps(question)
    if question.count and question.count not in question.exponents:
        return _by_count(question)
    return Lengthened(question)


def _widest(bands: Sequence[Interval]) -> Margins:
    return Margins(
        max(math.log(band.estimate / band.low) for band in bands),
        max(math.log(band.high / band.estimate) for band in bands),
    )


def _by_growth(question: Question) -> Lengthened:
    """Where steps get slower or faster as a run goes on, its length changes its mean step."""
    wanted, cases, factors, growths = question.case.steps, [], [], []
    for case in question.alike:
        # A machine's drift gives a trend to some runs. The program's own is in most of them.
        growth = float(np.median([sample.growth for sample in case.samples]))
        samples = []
        for sample in case.samples:
            if growth and sample.steps not in (0, wanted):
                factors.append(factor := mean_step_factor(growth, sample.steps, wanted))
                growths.append(growth * sample.steps)
                sample = replace(sample, step_s=sample.step_s * factor.estimate)
                sample = replace(sample, own_step_s=sample.own_step_s * factor.estimate)
            samples.append(sample)
        cases.append(replace(case, samples=samples))
    if not factors:
        return Lengthened(question)
    change = max(growths, key=abs)
    caveat = Caveat(Concern.STEPS_GROW if change > 0 else Concern.STEPS_SHRINK, (abs(change),))
    return Lengthened(replace(question, alike=cases), _widest(factors), [caveat])


def _by_sweep_of_steps(question: Question) -> Lengthened:
    """Where a case ran at several lengths, its loop may hold a cost that is paid only once."""
    wanted, cases, bands = question.case.steps, [], []
    for case in question.alike:
        counts = np.array([sample.steps for sample in case.samples])
        if len(set(counts)) > 1 and counts.min() > 1 and not case.order:
            step_s = case.values("step_s")
            bands.append(band := at_count(counts, step_s, wanted, Extent.PER_STEP))
            factors = [band.estimate / geometric_mean(step_s[counts == n]) for n in counts]
            samples = [
                replace(one, step_s=one.step_s * factor, own_step_s=one.own_step_s * factor)
                for one, factor in zip(case.samples, factors, strict=True)
            ]
            case = replace(case, samples=samples)
        cases.append(case)
    if not bands:
        return Lengthened(question)
    return Lengthened(replace(question, alike=cases), _widest(bands))


def _by_count(question: Question) -> Lengthened:
    """Replace each sweep of the count of steps by one case that has the asked count."""
    name, asked = question.count, question.case
    wanted, others = size_of(asked.params[name]), np.array(question.axes) != question.count
    sweeps: dict[tuple, list[Observed]] = {}
    for case in (case for case in question.alike if not case.held_out):
        sweeps.setdefault((*question.place(case)[others], case.ranks_per_node), []).append(case)

    cases, bands = [case for case in question.alike if case.held_out], []
    for sweep in sweeps.values():
        if same := [case for case in sweep if size_of(case.params[name]) == wanted]:
            cases += same
        elif len({case.params[name] for case in sweep}) > 1:
            case, band = _refitted(sweep, name, asked)
            cases.append(case)
            bands.append(band)
        else:  # the count changes only with the other axes, so the curves must take it
            is_total = _extent(asked) == Extent.TOTAL
            return Lengthened(
                question.knowing({**question.exponents, name: 1}) if is_total else question
            )
    if not bands:
        return Lengthened(question)
    longest = max(size_of(case.params[name]) for case in question.alike)
    caveat = Caveat(Concern.MORE_STEPS, (name, wanted, wanted / longest))
    caveats = [caveat] if wanted > longest else []
    return Lengthened(replace(question, alike=cases), _widest(bands), caveats)


def _refitted(sweep: Sequence[Observed], name: str, asked: Observed) -> tuple[Observed, Interval]:
    """The sweep's case at the asked count, whose runs scatter as the longest measured ones did."""
    runs = [(size_of(case.params[name]), cost) for case in sweep for cost in case.values("wall_s")]
    counts, costs = np.array(runs).T
    band = at_count(counts, costs, size_of(asked.params[name]), _extent(asked))
    longest = max(sweep, key=lambda case: size_of(case.params[name]))
    scaled = longest.values("wall_s") * band.estimate / longest.mean("wall_s")
    case = replace(
        longest,
        params={**longest.params, name: asked.params[name]},
        samples=[Sample(wall_s=cost) for cost in scaled],
        traffic=None,
        warnings=list(dict.fromkeys(text for case in sweep for text in case.warnings)),
    )
    return case, band


def _extent(case: Observed) -> Extent:
    if not case.measure:
        return Extent.UNKNOWN if case.tabled else Extent.TOTAL
    return Extent.PER_STEP if case.measure.better == Better.HIGHER else Extent.UNKNOWN
