"""What a study has not done: cases that never ran, and blocks that its budget had no room for."""

import math
import re
from dataclasses import asdict

from ...analysis.profiler_cost import costs
from ...analysis.race import heats
from ...core import CONTROL, CaseRuns, Method
from ...store.results import Results
from .. import words
from ..document import Section, Table
from ..topics import Topic

_SLACK = 1.25
_STORED_LAYOUT = re.compile(
    r"(?P<nodes>\d+) (?P<emulated>emulated)?[^×]*× (?P<ranks>\d+) rank\(s\)"
    r"( × (?P<threads>\d+) threads)?, \w+"
)


def short_budgets(results: Results) -> list[str]:
    """A clause for each study whose budget ended before some case had an interval."""
    compared = [(one.of, one.blocks) for one in results.once(costs) if one.arm != CONTROL]
    compared += [(one.of, one.blocks) for one in results.once(heats) if one.decides]
    plain = [(case, len(case.timed)) for case in results.cases if not case.first.compares]
    studies = {
        case.study: budget
        for case, blocks in (*compared, *plain)
        if blocks < 2 and all(run.is_valid for run in case.runs)
        if (budget := (spec := case.first.provenance.spec).get("budget"))
        and spec.get("blocks") != 1
    }
    clauses = []
    for study, budget in studies.items():
        needed_s = _SLACK * sum(_two_blocks_s(c) for c in results.cases if c.study == study)
        # With much of its budget left, the study was stopped by something else.
        if _SLACK * needed_s > budget:
            needed_s = max(needed_s, _SLACK * budget)
            clauses.append(
                f"the budget of {budget:g} s is too short for the two blocks that an interval "
                f"needs: give at least {math.ceil(needed_s):,} s"
            )
    return clauses


def _two_blocks_s(case: CaseRuns) -> float:
    """A comparison begins with a pilot, and a sharp method with a block of whole launches."""
    first, whole = case.first, any(run.why_launches for run in case.runs)
    sharper = any(run.method != Method.LAUNCHES for run in case.runs) or not whole
    before = (2 if sharper else 1) if first.compares else 0
    return (before + 2) * max(run.block_s for run in case.runs)


def build(results: Results) -> Section | None:
    warnings = [f"{clause[0].upper()}{clause[1:]}." for clause in short_budgets(results)]
    if results.unrun:
        warnings.append(
            f"The study is unfinished, with {words.many(len(results.unrun), 'case')} not yet run: "
            "the same command resumes it."
        )
    cells = [
        {
            "study": case.source if len({one.source for one in results.unrun}) > 1 else "",
            "no.": str(case.case),
            "case": " ".join(f"{name}={value}" for name, value in case.params.items()),
            "layout": _in_words(case.layout),
        }
        for case in results.unrun
    ]
    data = {"unrun": list(map(asdict, results.unrun))} if results.unrun else {}
    section = Section("Cases not run", tables=[Table("", cells)], data=data, warnings=warnings)
    return section if warnings else None


def _in_words(layout: str) -> str:
    """A study's plan keeps a layout only as `Layout.stored` gives it."""
    if not (stored := _STORED_LAYOUT.fullmatch(layout)):
        return layout
    nodes = words.many(int(stored["nodes"]), "emulated node" if stored["emulated"] else "node")
    threads = f" of {stored['threads']} threads" if stored["threads"] else ""
    each = "" if stored["nodes"] == "1" else "each of "
    return f"{words.many(int(stored['ranks']), 'rank')}{threads} on {each}{nodes}"


topic = Topic(5, build)
