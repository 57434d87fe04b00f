"""The document for two studies side by side."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...analysis.two_studies import Change, PartKind, in_common
from ...core import CaseRuns
from ...store.results import Results
from .. import plots, words
from ..document import Figure, Section, Table
from ..topics import Topic, is_benchmark

_FINDINGS = 12
_DRAWN = 30


def build(changes: Sequence[Change]) -> Section:
    rows = [change.row() for change in changes]
    labels = words.case_labels([row | {"study": "", "source": "", "case": 0} for row in rows])
    labelled = list(zip(changes, labels, strict=True))
    unlike = dict.fromkeys(text for change in changes for text in change.differences)
    findings = [_finding(*pair) for pair in labelled if pair[0].part.kind != PartKind.KERNEL]
    known = [pair for pair in labelled if math.isfinite(pair[0].percent.estimate)]
    draw = partial(
        plots.percent_rows,
        [", ".join(filter(None, (label, change.part.name))) for change, label in known[:_DRAWN]],
        [change.percent for change, _ in known[:_DRAWN]],
        "B worse than A (%)",
    )
    caption = "Right of 0, B is slower or worse. A line that crosses 0 leaves that open."
    figure = Figure("compare", caption, draw, plots.rows_in(len(known[:_DRAWN])))
    return Section(
        "B against A",
        findings=findings[:_FINDINGS],
        tables=[Table("", [_cells(*pair) for pair in labelled])],
        figures=[figure] if known else [],
        notes=[
            *words.first_of(_FINDINGS, len(findings), "Sentences"),
            *words.first_of(_DRAWN, len(known), "Rows in the figure"),
            "Each 95% interval holds by itself: among many, one in twenty will miss.",
        ],
        data={"compare": rows},
        warnings=[
            *dict.fromkeys(text for change in changes for text in change.warnings),
            *(f"The two differ: {text}." for text in unlike),
            "A and B ran at different times, so a drift in the machine's speed looks like a "
            "change. mpiperf race cancels that.",
        ],
    )


def of_two(results: Results) -> Section | None:
    """Where a report is of just two studies, and they have cases in common."""
    studies: dict[str, list[CaseRuns]] = {}
    for case in results.cases:
        studies.setdefault(case.study, []).append(case)
    if len(studies) != 2 or any(is_benchmark(run.tables) for run in results.all):
        return None
    if not (changes := in_common(*studies.values())):
        return None
    a, b = words.study_names([case.identity() for case in results.cases]).values()
    return replace(build(changes), title=f"{b} (B) against {a} (A)")


def _finding(change: Change, label: str) -> str:
    printed = change.part.kind == PartKind.METRIC
    what = f"The {'metric ' if printed else ''}{change.part.name}"
    what += f" of {label}" if label else ""
    times = f"{change.ratio.estimate:#.3g} times A's"
    if math.isnan(change.percent.low):
        a, b = len(change.a.blocks), len(change.b.blocks)
        if min(a, b) > 1:
            return f"{what} is not always above zero, and so has no ratio."
        guess = f" In B it is {times}, with no interval." if change.ratio.estimate > 0 else ""
        return f"{what} has {words.many(a, 'block')} in A and {b} in B: each needs 2.{guess}"
    worse, better = ("worse", "better") if printed else ("slower", "faster")
    verdict = worse if change.percent.estimate > 0 else better
    if change.percent.spans_zero:
        verdict = "not clearly different"
    return f"{what} is {verdict} in B: {words.percents(change.percent)}, or {times}."


def _cells(change: Change, label: str) -> dict[str, str]:
    return {
        "case": label,
        "part": change.part.name,
        "B worse by": words.percents(change.percent),
        "A": words.figure(change.a.mean_s, change.part.unit),
        "B": words.figure(change.b.mean_s, change.part.unit),
        "B / A": "" if math.isnan(change.ratio.estimate) else f"{change.ratio.estimate:#.3g}",
        "per": change.part.per,
        "blocks in A, B": f"{len(change.a.blocks)}, {len(change.b.blocks)}",
    }


topic = Topic(7, of_two)
