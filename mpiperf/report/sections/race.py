"""The verdict of a race."""

import math
import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from ...analysis import fairness as fair
from ...analysis.evidence import NAMES
from ...analysis.race import Heat, Verdict, heats, is_time, table
from ...core import MEAN_STEP, WALL, Better, Method, Run
from ...stats.intervals import precision_of
from ...store.results import Results
from ...system.text import gist
from .. import plots, words
from ..document import Figure, Section, Table
from ..topics import Topic

_FINDINGS = 12
_DRAWN = 40
_NAMED_VARIANTS = 4
_HOPELESS_BLOCKS = 1000


def build(results: Results) -> Section | None:
    found = results.once(heats)
    if not found:
        return None
    labelled = list(zip(found, words.labels(heat.of for heat in found), strict=True))
    deciding = [pair for pair in labelled if pair[0].decides]
    drawn = [pair for pair in labelled if pair[0].verdict != Verdict.UNKNOWN]
    findings = [_finding(*pair) for pair in deciding[:_FINDINGS]]
    lacking = [_finding(*pair) for pair in deciding if pair[0].verdict == Verdict.UNKNOWN]
    if len(lacking) < len(deciding):
        findings = [finding for finding in findings if finding not in lacking]
    described = _described(results.all)
    if 0 < len(described) <= _NAMED_VARIANTS:
        findings.append(f"{words.listed([f'{name} is {what}' for name, what in described])}.")
    return Section(
        "Which variant is better",
        findings=findings,
        tables=[
            Table("", [_cells(*pair) for pair in labelled]),
            Table("The variants", [{"variant": name, "is": what} for name, what in described]),
        ],
        figures=[_figure(drawn[:_DRAWN])] if drawn else [],
        notes=[
            *words.first_of(_FINDINGS, len(deciding), "Sentences"),
            *words.first_of(_DRAWN, len(drawn), "Rows of the figure"),
            *_notes(found),
        ],
        data={"variants": [heat.row() for heat in found]},
        warnings=[
            *(text for text in lacking if text not in findings),
            *dict.fromkeys(_warnings(found)),
        ],
    )


def _by(heat: Heat) -> str:
    return {WALL: "whole run", MEAN_STEP: "mean step"}.get(heat.metric, heat.metric.name)


def _verdict(heat: Heat) -> str:
    speeds = {Verdict.BETTER: "faster", Verdict.WORSE: "slower"} if is_time(heat.metric) else {}
    return speeds.get(heat.verdict, str(heat.verdict))


def _finding(heat: Heat, label: str) -> str:
    where, name = f"At {label}: " if label else "", heat.arm.name
    if heat.verdict == Verdict.UNKNOWN:
        cause = gist(heat.reason).rstrip(":")
        return f"{where}{name} has no verdict by {_by(heat)}: {cause}."
    change = words.percents(heat.percent)
    if heat.verdict != Verdict.UNDECIDED:
        return f"{where}{name} is {_verdict(heat)} than {heat.reference}, by {_by(heat)}: {change}."
    more = ""
    if (needed := heat.blocks_to_resolve) < _HOPELESS_BLOCKS:
        more = f" If that difference is real, about {words.many(needed, 'block')} would show it."
    return (
        f"{where}{name} cannot be told from {heat.reference}, by {_by(heat)}: {change}, so the "
        f"race is undecided.{more}"
    )


def _cells(heat: Heat, label: str) -> dict[str, str]:
    return {
        "case": label,
        "variant": heat.arm.name,
        "judged by": _by(heat),
        f"worse than {heat.reference} by": words.percents(heat.percent),
        "verdict": _verdict(heat) if heat.status.is_valid else str(heat.status),
        "its figure": words.figure(heat.value, heat.metric.unit),
        f"that of {heat.reference}": words.figure(heat.reference_value, heat.metric.unit),
        "blocks": str(heat.blocks),
        "measured": f"by {NAMES[heat.method]}",
    }


def _described(runs: Sequence[Run]) -> list[tuple[str, str]]:
    """Each variant, with what it changes."""
    rows: dict[tuple[str, str], None] = {}
    for spec in {run.study: run.provenance.spec for run in runs}.values():
        for name, own in spec.get("variant", {}).items():
            settings = {**own.get("params", {}), **own.get("env", {})}
            changes = [*(f"{k}={v}" for k, v in settings.items()), *own.get("command", ())]
            what = f"`{shlex.join(changes)}`" if changes else "the program as it is"
            if inputs := own.get("inputs"):
                what = f"{what if changes else 'the program'} with {words.listed(inputs)}"
            rows[name, what] = None
    return list(rows)


def _notes(found: Sequence[Heat]) -> list[str]:
    notes = [note for heat in found for run in heat.of.runs for note in run.asides]
    for heat in found:
        if heat.status.is_valid and heat.reason:
            notes.append(f"{heat.arm.name} is compared by {heat.reason}.")
        if heat.method == Method.TURNS:
            notes.append("Steps leave out start-up and shutdown. --metric wall counts those too.")
        elif heat.metric == WALL and heat.status.is_valid:
            unlike = fair.unlike(heat.of.runs, heat.arm)
            notes.append("A whole run includes start-up and shutdown.")
            if unlike and unlike.value not in heat.reason:
                notes.append(f"Steps are not compared, since {unlike.value}.")
        if heat.metric.better == Better.HIGHER:
            notes.append(
                f"More {heat.metric.name} is better, so its percent is the first's figure over "
                "the variant's: half the rate is +100%."
            )
    if sum(math.isfinite(heat.percent.low) for heat in found) > 1:
        notes.append("Each 95% interval holds by itself: among many, one in twenty will miss.")
    return list(dict.fromkeys(notes))


def _warnings(found: Sequence[Heat]) -> Iterator[str]:
    for heat in found:
        own = [run for run in heat.of.runs if run.arm == heat.arm]
        if heat.status.is_valid and (invalid := sum(not run.is_valid for run in own)):
            yield f"{heat.arm.name}: {words.many(invalid, 'run')} gave no sample."
        if heat.decides and own and 0 < own[-1].precision < precision_of(heat.percent):
            yield f"The precision asked for, ±{own[-1].precision:g}%, was not reached."


def _figure(drawn: Sequence[tuple[Heat, str]]) -> Figure:
    references = {heat.reference for heat, _ in drawn}
    first = references.pop() if len(references) == 1 else "the first variant"
    draw = partial(
        plots.percent_rows,
        [", ".join(filter(None, (label, heat.arm.name, _by(heat)))) for heat, label in drawn],
        [heat.percent for heat, _ in drawn],
        "worse by (%)",
    )
    caption = (
        f"Each variant against {first}. Left of 0 is better, and right of it worse. A line that "
        "crosses 0 leaves the race undecided."
    )
    return Figure("variants", caption, draw, plots.rows_in(len(drawn)))


topic = Topic(8, build, {"variants": table})
