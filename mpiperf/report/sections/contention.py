"""Whether memory contention explains the layouts' times, judged on layouts that it did not see."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...analysis.contention_fit import TOLERANCE_PERCENT, Fit, Modelled, Quality
from ...analysis.contention_sweeps import Tested, contention, table
from ...analysis.old_series import Series
from ...store.results import Results
from .. import words
from ..document import Axes, Figure, Section, Table
from ..topics import Topic
from .layout_names import layout_name, series_names

_SHOWN_FITS = 8
_FEW_BLOCKS = 3
_SLOWER_CORES = 1.25
_NOTE = (
    "The model is T = T_C + γ·T_M + T_comm. The layouts with the least and the most γ fix T_C and "
    "T_M, and the others test them. Times are means over the blocks that all layouts have; their "
    "intervals take γ and T_comm as exact."
)
_TERMS = {
    "contention model": "It supposes that ranks on a node slow each other only by sharing the "
    "memory's bandwidth. If it fits, that is why some layouts are slower.",
    "ill-conditioned": "The layouts are too alike to fit the model.",
    "γ": "How many times less memory bandwidth a rank gets than in the layout that gives most.",
    "T_C": "The time that does not depend on memory bandwidth.",
    "T_M": "The time spent waiting for memory in the best layout.",
    "T_comm": "The time of the MPI calls, at the prices that short tests measured.",
}


def build(results: Results) -> Section | None:
    found = results.once(contention)
    if not found:
        return None
    every = list(dict.fromkeys(tested.series for tested in found))
    names = dict(zip(every, series_names(every), strict=True))
    findings, tables = [], []
    figures: list[Figure] = []
    for tested in found[:_SHOWN_FITS]:
        series, rows = tested.series, tested.layouts
        ranks = words.many(tested.ranks, "rank") if tested.ranks else ""
        title = " on ".join(filter(None, (names[series], ranks)))
        title += ", on emulated nodes" if series.emulated else ""
        findings.append(f"For {title}, {_finding(tested.model)}{_arithmetic(tested.slower_cores)}")
        if rows:
            tables.append(Table(title, [_cells(row, series) for row in rows]))
            caption = (
                f"For {title}. The line is drawn through the two fitted layouts. The nearer the "
                "others lie to it, the better memory contention explains the times."
            )
            draw = partial(_draw, tested.model.predictions, series.metric.per)
            figures.append(Figure(f"contention-{len(figures)}", caption, draw))
    notes = [*[_NOTE] * bool(tables), *words.first_of(_SHOWN_FITS, len(found), "Fits")]
    data = {"contention": [tested.row() for tested in found]}
    return Section("Memory contention", findings, tables, figures, notes, data, terms=_TERMS)


def _finding(model: Fit) -> str:
    verb = model.status if model.status in (Quality.FITS, Quality.MISSES) else f"is {model.status}"
    text = f"the contention model {verb}: {model.reason}."
    reach = max(
        (abs(b) for p in model.predictions if p.held_out for b in p.error_percent), default=0
    )
    if model.status == Quality.FITS and reach > TOLERANCE_PERCENT:
        text += f" But the errors' 95% intervals reach {reach:.1f}%."
    if model.status in (Quality.FITS, Quality.UNTESTED):
        compute, memory = (
            words.seconds_plus_minus(part.estimate, part.half_width)
            for part in (model.compute_s, model.memory_s)
        )
        text += (
            f" With the most bandwidth, memory takes {memory} (T_M) and the rest {compute} (T_C)."
        )
    if not np.isnan(model.flat_percent):
        text += f" A model with no contention misses by {model.flat_percent:.1f}%."
    if model.predictions and model.blocks < _FEW_BLOCKS:
        text += f" This rests on only {words.many(model.blocks, 'block')}."
    return text


def _arithmetic(slowdown: float) -> str:
    """The model takes T_C as fixed, so a slower core would pass for memory contention."""
    if slowdown < _SLOWER_CORES:
        return ""
    return (
        f" Arithmetic that needs no memory also slows, by up to {slowdown:.1f}×, which the model "
        "leaves out: the cores share more than memory, or their clock drops."
    )


def _cells(layout: Tested, series: Series) -> dict[str, str]:
    row, held_out = layout.modelled, layout.modelled.held_out
    return {
        "layout": layout_name(series, layout.point),
        "use": "held out" if held_out else "fitted",
        "γ": f"{row.gamma:.2f}",
        "T_comm": words.seconds(layout.communication_s) if layout.communication_s else "",
        "measured": words.seconds(row.measured_s),
        "predicted": words.seconds(row.predicted_s) if held_out else "",
        "error of the prediction": words.percents(layout.error_percent),
    }


def _draw(rows: Sequence[Modelled], measure: str, axes: Axes) -> None:
    scale, unit = words.time_unit(max(row.measured_s for row in rows))

    def points(chosen: Sequence[Modelled], key: str) -> tuple[list[float], list[float]]:
        return [row.gamma for row in chosen], [getattr(row, key) / scale for row in chosen]

    ordered = sorted(rows, key=lambda row: row.gamma)
    axes.plot(*points(ordered, "predicted_s"), color="C7", label="model")
    for held_out, marker, label in ((False, "s", "fitted"), (True, "o", "held out")):
        if chosen := [row for row in rows if row.held_out == held_out]:
            axes.plot(*points(chosen, "measured_s"), marker, label=label)
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.set_xlabel("γ: further right, a rank gets less memory bandwidth")
    axes.set_ylabel(f"time of a {measure} ({unit})")
    axes.figure.legend(loc="outside right upper")


topic = Topic(19.5, build, {"contention": table})
