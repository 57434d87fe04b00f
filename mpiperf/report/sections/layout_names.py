"""What the sections on layouts share: the series, and their names."""

from collections.abc import Iterable, Sequence

import pandas as pd

from ...analysis.scaling import over_layouts
from ...analysis.series import Point, Series
from ...core import Binding, Row
from ...store.results import Results
from .. import words
from ..topics import program_cases

# The efficiencies of the POP centre of excellence, by their keys in `layout_sweeps.pop`.
EFFICIENCIES = {
    "parallel": "parallel efficiency",
    "load_balance": "load balance",
    "communication": "communication efficiency",
}
EFFICIENCY_TERMS = {
    "parallel efficiency": "The share of all ranks' time that is spent computing. It is the load "
    "balance times the communication efficiency.",
    "communication efficiency": "The share of the run that the busiest rank spends computing. The "
    "rest is MPI time that even work would not remove.",
}


def layout_series(results: Results) -> list[Series]:
    return over_layouts(program_cases(results))


def row_per_case(groups: Iterable[Row]) -> pd.DataFrame:
    """A row for each of a group's `cases`. A group that has none keeps a row of its own."""
    rows = [group | case for group in groups for case in group["cases"] or [{}]]
    return pd.DataFrame(rows).drop(columns="cases", errors="ignore")


def layout_key(series: Series, point: Point) -> str:
    """As the JSON and the exported tables have it: nodes × ranks on each."""
    layout = point.layout
    name = f"{layout.emulated_nodes or layout.nodes} × {layout.ranks_per_node}"
    name += " emulated on one host" if layout.emulated_nodes else ""
    if any(other.layout.threads > 1 for other in series.points):
        name += f" with {words.many(layout.threads, 'thread')}"
    if len({other.layout.binding for other in series.points}) > 1:
        name += ", unbound" if layout.binding == Binding.NONE else f", {layout.binding}"
    return name


def series_names(found: Sequence[Series]) -> list[str]:
    """Each problem by its program, and what else tells it from the others."""
    labels = words.problem_labels(series.points[0].of for series in found)
    if len({series.base.target for series in found}) > 1:
        return labels
    return [
        f"{series.base.target} ({label})" if label else series.base.target
        for series, label in zip(found, labels, strict=True)
    ]


def layout_name(series: Series, point: Point) -> str:
    name = words.placement(point.layout)
    if len({other.layout.binding for other in series.points}) == 1:
        return name
    return f"{name}, {words.label({'binding': point.layout.binding})}"
