"""What the sections on layouts share: names, one-host labels, and each layout's evidence."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..models import machine
from ..models.layouts import Point, Series
from ..store.results import Results
from . import words
from .document import Section

LAYOUT_KEYS = ("target", "case", "params", *machine.LAYOUT)


def layout_name(point: Point, series: Series) -> str:
    case = point.case
    name = words.placement(case)
    if any(other.case["threads"] > 1 for other in series.points):
        name += f", {case['threads']} thread(s)"
    if len({other.case["binding"] for other in series.points}) > 1:
        name += ", unbound" if case["binding"] == "none" else f", {case['binding']}"
    return name


def series_names(found: Sequence[Series]) -> list[str]:
    """What tells the problems apart; their layouts do not."""
    neutral = dict.fromkeys(machine.LAYOUT[1:])
    cases = [series.points[0].case | neutral for series in found]
    labels = words.case_labels(cases)
    if len({case["target"] for case in cases}) == 1:
        return labels
    # A title names the program already.
    return [
        " ".join(label.replace(str(c["target"]), "", 1).split())
        for c, label in zip(cases, labels, strict=True)
    ]


def kind(series: Series) -> str:
    """What was varied. It always says when one host stood in for several."""
    if series.scaling == "copies":
        what = "contention sweep of independent copies"
    elif len({point.case["ranks"] for point in series.points}) == 1:
        what = "partitioning"
    else:
        what = f"{series.scaling} scaling"
    if series.emulated:
        return f"{what} on emulated nodes of one host"
    several = any(point.case["nodes"] > 1 for point in series.points)
    return what if several else f"{what} on one host"


def identity(point: Point) -> dict[str, Any]:
    return {key: point.case[key] for key in LAYOUT_KEYS}


def as_table(section: Section | None) -> pd.DataFrame:
    """A section's JSON with a row for each case. A fit that has no cases keeps a row of its own."""
    (groups,) = section.data.values() if section else ([],)
    rows = [
        {key: value for key, value in (group | case).items() if key != "cases"}
        for group in groups
        for case in group["cases"] or [{}]
    ]
    return pd.DataFrame(rows)


class Evidence:
    """The tables that study/explain.py stored, by layout."""

    def __init__(self, results: Results) -> None:
        self._operations = machine.slowest(results.runs, results.table("machine"))
        self._useful, self._calls = results.table("useful"), results.table("communication")

    def operations(self, point: Point) -> pd.DataFrame:
        same = (self._operations[key] == point.case[key] for key in machine.LAYOUT)
        return self._operations[pd.concat(list(same), axis=1).all(axis=1)]

    def useful(self, point: Point) -> pd.DataFrame:
        return self._useful[self._useful["run"].isin(point.runs["run"])]

    def communication_s(self, point: Point, series: Series) -> float | None:
        """A rank's calls in one step or run, at their probed costs; None if none were counted."""
        useful, calls = self.useful(point), self._calls[self._calls["run"].isin(point.runs["run"])]
        if series.scaling == "copies" or point.case["ranks"] == 1:
            return 0.0  # what a rank sends to itself is a copy in memory
        if useful.empty:
            return None
        total_s = machine.communication_s(self.operations(point), calls) if len(calls) else 0.0
        steps = useful["steps"].iloc[0] if series.measure == "step" else 1
        return total_s / len(useful) / max(1, steps)
