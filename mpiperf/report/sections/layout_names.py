"""The names that the sections on layouts share."""

from collections.abc import Sequence

from ...analysis.old_series import Point, Series
from .. import words

# The efficiencies of the POP centre of excellence, by their keys in `model.pop`.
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


def series_names(found: Sequence[Series]) -> list[str]:
    """Each problem by its program, and what else tells it from the others."""
    labels = words.problem_labels(series.points[0].of for series in found)
    if len({series.program for series in found}) > 1:
        return labels
    return [
        f"{series.program} ({label})" if label else series.program
        for series, label in zip(found, labels, strict=True)
    ]


def layout_name(series: Series, point: Point) -> str:
    name = words.placement(point.layout)
    if len({other.layout.binding for other in series.points}) == 1:
        return name
    return f"{name}, {words.label({'binding': point.layout.binding})}"
