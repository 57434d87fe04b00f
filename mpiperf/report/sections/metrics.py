"""The figures that the programs printed, case by case."""

import pandas as pd

from ...analysis.case_times import Reading, readings
from ...core import IDENTITY, CaseRuns
from ...store.results import Results
from .. import words
from ..document import Section, Table
from ..topics import Topic

_COLUMNS = [*IDENTITY, "metric", "unit", "better", "blocks", "value", "value_low", "value_high"]


def table(results: Results) -> pd.DataFrame:
    return pd.DataFrame([one.row() for one in results.once(readings)], columns=_COLUMNS)


def build(results: Results) -> Section | None:
    found = results.once(readings)
    if not found:
        return None
    labelled = list(zip(found, words.labels(one.of for one in found), strict=True))
    warnings = [
        f"{one.metric.name} is missing from {words.many(lacking, 'run')} of {label or 'the case'}."
        for one, label in labelled
        if (lacking := len(one.of.timed) - one.blocks)
    ]
    cells: dict[CaseRuns, dict[str, str]] = {}
    for one, label in labelled:
        heading = f"{one.metric.name} ({one.metric.better} is better)"
        cells.setdefault(one.of, {"case": label})[heading] = _value(one)
    printed = words.listed([f"{one.metric.name} = {_value(one)}" for one in found])
    findings = [f"The program printed {printed}."] if len(results.cases) == 1 else []
    data = {"metrics": [one.row() for one in found]}
    return Section(
        "The program's own figures",
        findings,
        [Table("", list(cells.values()))],
        notes=["These are read from the program's output, and not timed by mpiperf."],
        data=data,
        warnings=warnings,
        general=True,
    )


def _value(reading: Reading) -> str:
    return words.figure_between(*reading.value, reading.metric.unit)


topic = Topic(21, build, {"metrics": table})
