"""The time of a case, from the models that best reach cases that they have not seen.

No time of a held-out case, other than its lone kernels', reaches a prediction or its band.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ...core import InputError
from ...stats import curves
from ...stats.forecast import Forecast, Margins, beyond
from ...stats.intervals import Interval, student
from ..kernel_coupling import model as coupling
from ..observed.case import Counted, Observed, spread
from .answer import USEFUL_WIDTH, Answer, Prediction, log_rms
from .caveats import Caveat, Concern
from .length import Lengthened, to_asked_length
from .parts import Model, models
from .question import MIN_VALUES, Question, neighbours, same

_MAX_FOLDS = 12
_OUTWARD_FOLDS = 3
_EXACT = 1e-6


@threadpool_limits.wrap(1)  # the fits are small, and idle threads spin on a busy login node
def predict(question: Question, tested: bool = True) -> Prediction:
    """Unless it is `tested`, the errors on cases left out are found only if the band needs them."""
    stepped = any(math.isfinite(case.step_s) or case.order for case in question.alike)
    name = "step_s" if stepped else "wall_s"
    lengthened = to_asked_length(question)
    question = lengthened.question
    found = _widened(_time(question, name, tested), lengthened)
    caveats = [*question.caveats, *lengthened.caveats, *found.caveats]
    found = replace(found, caveats=[*caveats, *_missed(found), *_too_wide(found)])
    if not stepped:
        return replace(found, step=None, wall=found.step)
    return replace(found, wall=_wall(question, found))


def _widened(found: Prediction, lengthened: Lengthened) -> Prediction:
    """Add the doubt that comes of a run's being longer or shorter than the measured ones."""
    assert found.step
    if not any(lengthened.margins):
        return found
    own = np.nan_to_num(np.abs(np.log(np.array(found.step[1:]) / found.step.estimate)))
    band = _band(found.step.estimate, Margins(*np.hypot(own, lengthened.margins)))
    found = replace(found, step=band, extrapolating=found.extrapolating or bool(lengthened.caveats))
    if found.answers[0].model != "measured":
        return found
    answer = replace(found.answers[0], model="steps")
    return replace(found, answers=[answer], measured_s=math.nan, caveats=())


def _too_wide(found: Prediction) -> list[Caveat]:
    assert found.step
    if (width := found.step.high / found.step.low) > USEFUL_WIDTH:
        return [Caveat(Concern.TOO_WIDE, (width,))]
    return []


def _missed(found: Prediction) -> list[Caveat]:
    """Held-out cases may not change a prediction, but they can speak against it."""
    assert found.step
    time_s, low_s, high_s = found.step
    tests = found.answers[0].tests
    if outside := sum(not low_s <= time_s / (1 + error) <= high_s for error in tests):
        return [Caveat(Concern.HELD_OUT_MISSED, (outside, len(tests)))]
    return []


def _time(question: Question, name: str, tested: bool) -> Prediction:
    """A prediction of one field of the samples, as `step`."""
    training = [case for case in question.alike if not case.held_out and len(case.values(name))]
    known = same(question)
    if any(known is case for case in training):
        assert known
        return _measured(question, known, training, name)

    found = None
    if known and known.order and name == "step_s":
        found = _from_lone_kernels(question, known)
    found = found or _from_curves(question, neighbours(question, training), name, tested)
    return replace(found, measured_s=known.mean(name)) if known else found


def _band(time_s: float, margins: Margins) -> Interval:
    down, up = np.exp(np.minimum(margins, 50))
    return Interval(time_s, float(time_s / down), float(time_s * up))


def _measured(
    question: Question, case: Observed, training: Sequence[Observed], name: str
) -> Prediction:
    runs = len(case.values(name))
    basis = [case] if runs > 2 else training
    degrees, deviation = sum(len(one.values(name)) - 1 for one in basis), spread(basis, name)
    half = student(degrees) * deviation * math.sqrt(1 + 1 / runs) if degrees else math.nan
    return Prediction(
        question.case,
        _band(case.mean(name), Margins(half, half)),
        None,
        [Answer("measured", case.mean(name), ())],
        [case],
        deviation,
        case.mean(name),
        caveats=() if degrees else [Caveat(Concern.RAN_ONCE)],
    )


def _half_width(answer: Answer, cases: Sequence[Observed], name: str) -> float:
    """The model's own error, which a few cases can understate by luck, and a single run's."""
    deviation = np.nan_to_num(spread(cases, name))
    runs = np.mean([len(case.values(name)) for case in cases])
    model = max(log_rms(answer.errors), deviation / math.sqrt(runs))
    return student(len(answer.errors) - 1) * math.hypot(model, deviation)


def _from_lone_kernels(question: Question, case: Observed) -> Prediction | None:
    """For a case whose kernels were looped alone."""
    estimates = coupling.estimates([case, *coupling.kin(case, question.alike)])
    own, others = estimates[0], estimates[1:]
    held = [
        estimate
        for estimate in coupling.estimates(question.alike)
        if estimate.case.held_out and estimate.case.names == case.names
    ]
    answers = []
    for model in coupling.MODELS:
        errors = _finite([other.error(model) for other in others if other.borrowed])
        later = _finite([e for other in others if other.borrowed for e in other.later(model)])
        if math.isfinite(own.times[model]) and len(errors) >= MIN_VALUES:
            tests = _finite([estimate.error(model) for estimate in held])
            answers.append(Answer(model, own.times[model], errors, tests=tests, later=later))
    if not answers:
        return None

    cases = [other.case for other in others if math.isfinite(other.case.step_s)]
    # A plan is for a later run, whose steps do not share the lone kernels' moment.
    if all(len(answer.later) >= MIN_VALUES for answer in answers):
        answers.sort(key=lambda answer: float(np.abs(answer.later).mean()))
        half = student(len(answers[0].later) - 1) * log_rms(answers[0].later)
    else:
        answers.sort(key=lambda answer: log_rms(answer.errors))
        half = _half_width(answers[0], cases, "step_s")
    answers = [answers[0], *(replace(answer, weight=0.0) for answer in answers[1:])]
    reach = beyond(question.places(cases), question.place(case))
    caveats = _extrapolation(question, cases, reach)
    if case.overflowed:
        caveats.append(Caveat(Concern.OVERFLOWED))
    return Prediction(
        question.case,
        _band(answers[0].time_s, Margins(half, half)),
        None,
        answers,
        cases,
        spread(cases),
        extrapolating=bool(reach.any()),
        caveats=caveats,
    )


def _finite(values: Sequence[float]) -> list[float]:
    return [value for value in values if math.isfinite(value)]


def _from_curves(
    question: Question, cases: Sequence[Observed], name: str, tested: bool
) -> Prediction:
    asked, places, point = question.case, question.places(cases), question.place(question.case)
    reach = beyond(places, point)
    applicable = models(question, cases, name)
    held = _held_out_among(question, cases, name)

    answers, misses = [], []
    for label, model in applicable.items():
        errors = _left_out(question, cases, name, model) if tested or not reach.any() else []
        time_s, parts = model(cases)
        tests = [time_s(case) / case.mean(name) - 1 for case in held]
        laws = {part: str(forecast.curve) for part, forecast in parts.items()}
        if 0 < (own_s := time_s(asked)) < math.inf:
            answers.append(Answer(label, own_s, errors, laws, tests))
            competes = reach.any() and len(applicable) > 1
            outward = _outward(question, cases, name, model, reach) if competes else []
            misses.append(log_rms(outward or errors or [0.0]) + _EXACT)
    if not answers:
        raise InputError("the curves give no time at this case: measure cases nearer to it.")

    weights = np.array(misses) ** -2 / (np.array(misses) ** -2).sum()
    logs = np.log([answer.time_s for answer in answers])
    blend = float(weights @ logs)
    answers = [replace(one, weight=float(w)) for one, w in zip(answers, weights, strict=True)]
    answers.sort(key=lambda answer: -round(answer.weight, 6))

    times = np.array([case.mean(name) for case in cases])
    whole = Forecast(question.axes, places, times, exponents=question.exponents)
    apart = 2 * math.sqrt(weights @ (logs - blend) ** 2)
    runs = np.mean([len(case.values(name)) for case in cases])
    scatter = float(np.nan_to_num(spread(cases, name) / math.sqrt(runs)))
    margins = np.hypot(whole.margins(point, scatter), math.hypot(apart, _noise(cases, name)))
    if not reach.any():  # between the cases, their own errors tell more than other programs' do
        errors = list(answers[0].errors)
        # The first and the last were extrapolated to.
        inner = errors[1:-1] if len(errors) >= 2 + MIN_VALUES else errors
        own = student(len(inner)) * log_rms(inner)
        margins = margins.clip(max=math.hypot(own, _noise(cases, name)))
    band = _band(math.exp(blend), Margins(*margins))
    if name == "step_s" and asked.points > (most := max(case.points for case in cases)):
        # Small cases may be all overhead, which hides work in proportion to the points.
        linear_s = whole(question.place(replace(asked, points=most))) * asked.points / most
        band = band._replace(high=max(band.high, linear_s))
    caveats = _extrapolation(question, cases, reach)
    if len(cases) == MIN_VALUES:
        caveats.append(Caveat(Concern.FEW_CASES, (MIN_VALUES,)))
    return Prediction(
        asked,
        band,
        None,
        answers,
        cases,
        spread(cases, name),
        extrapolating=bool(reach.any()),
        caveats=caveats,
        trend_share=1 - whole.curve_share(point),
    )


def _noise(cases: Sequence[Observed], name: str) -> float:
    """What one run adds to a band, with the mean of the nearest case's that it starts from."""
    runs = [len(case.values(name)) for case in cases]
    if not (degrees := sum(runs) - len(runs)):
        return 0.0
    return student(degrees) * spread(cases, name) * math.sqrt(1 + 1 / np.mean(runs))


def _left_out(
    question: Question, cases: Sequence[Observed], name: str, model: Model
) -> list[float]:
    """The terms are chosen again without each case; else the choice would have seen it."""
    ordered = [cases[n] for n in np.lexsort(question.places(cases).T)]
    picks = np.linspace(0, len(cases) - 1, min(len(cases), _MAX_FOLDS)).round().astype(int)
    return [
        model([case for case in cases if case is not left])[0](left) / left.mean(name) - 1
        for left in (ordered[n] for n in picks)
    ]


def _outward(
    question: Question, cases: Sequence[Observed], name: str, model: Model, reach: np.ndarray
) -> list[float]:
    """The errors when it extrapolates the same way, from the inner cases to the outermost."""
    errors = []
    for axis in np.flatnonzero(reach):
        outward = np.sign(reach[axis]) * np.log(question.places(cases)[:, axis])
        levels = np.unique(outward)
        outermost = [case for case, at in zip(cases, outward, strict=True) if at == levels[-1]]
        # Two cases fix no more than one term, which says little of a model that has more.
        for edge in levels[2 if len(levels) > MIN_VALUES else 1 : -1][-_OUTWARD_FOLDS:]:
            time_s, _ = model([case for case, at in zip(cases, outward, strict=True) if at <= edge])
            errors += [time_s(case) / case.mean(name) - 1 for case in outermost]
    return errors


def _held_out_among(question: Question, cases: Sequence[Observed], name: str) -> list[Observed]:
    """The held-out cases that the same curves speak for."""
    places = question.places(cases)
    fixed = np.ptp(places, axis=0) == 0
    layouts = {(case.ranks, case.ranks_per_node) for case in cases}
    return [
        case
        for case in question.alike
        if case.held_out
        and len(case.values(name))
        and (question.place(case) == places[0])[fixed].all()
        and ((case.ranks, case.ranks_per_node) in layouts or case.ranks not in dict(layouts))
    ]


def _extrapolation(
    question: Question, cases: Sequence[Observed], reach: np.ndarray
) -> list[Caveat]:
    asked, caveats = question.case, []
    for axis, at, far in zip(question.axes, question.place(asked), reach, strict=True):
        if far:
            axis = "nodes" if axis == curves.RANKS and asked.counted == Counted.NODES else axis
            concern = Concern.ABOVE_TRAINING if far > 0 else Concern.BELOW_TRAINING
            caveats.append(Caveat(concern, (axis, at, math.exp(abs(far)))))
    if asked.nodes > 1 and all(case.nodes == 1 for case in cases):
        caveats.append(Caveat(Concern.ONE_NODE, (asked.ranks_per_node,)))
    largest = max(cases, key=lambda case: case.points / case.nodes)
    if curves.POINTS in question.axes and largest.caches and largest.order in largest.touched_bytes:
        level, cache = max(largest.caches.items())
        before = largest.touched_bytes[largest.order] * largest.ranks_per_node
        after = before * (asked.points / asked.nodes) / (largest.points / largest.nodes)
        if before <= cache < after:
            caveats.append(Caveat(Concern.OUTGROWS_CACHE, (after / 1e6, level, cache / 1e6)))
    return caveats


def _wall(question: Question, step: Prediction) -> Interval | None:
    """The whole launch: its steps, at their mean, and what comes before and after them."""
    # A coupling study predicts the step that it looped, which lacks the real steps' rare costs.
    samples = (sample for case in step.cases for sample in case.samples)
    ratios = _finite([sample.own_step_s / sample.step_s for sample in samples])
    if not (ratios and question.case.steps and step.step):
        return None
    try:
        outside = _time(question, "outside_s", False).step
    except InputError:
        return None
    assert outside
    steps = question.case.steps * float(np.median(ratios))
    return Interval(*(rest + steps * one for rest, one in zip(outside, step.step, strict=True)))
