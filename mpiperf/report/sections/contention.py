"""Whether memory contention explains the layouts' times, judged on layouts that it did not see."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...models import machine
from ...models.contention import Fit, Observation, fit
from ...models.layouts import Point, Series, sweeps
from ...store.results import Results
from .. import words
from ..document import Figure, Section, Table
from ..sweeps import Evidence, identity, kind, layout_name, series_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ORDER = 24
_SHOWN_FITS = 8
_FEW_BLOCKS = 3
_SLOWER_CORES = 1.25
_NOTE = (
    "T = T_C + γ·T_M + T_comm. γ is the best memory bandwidth per rank over a layout's own, and "
    "T_comm is its MPI calls at their probed costs. The layouts with the least and the most γ fix "
    "T_C and T_M. Times are means over the blocks that all layouts have; their intervals take γ "
    "and T_comm as exact."
)

Row = dict[str, Any]


def build(results: Results) -> Section | None:
    found = list(sweeps(results.runs))
    if not found:
        return None
    evidence = Evidence(results)
    findings, tables, data = [], [], []
    figures: list[Figure] = []
    for series, name in zip(found, series_names(found), strict=True):
        for group in _same_work(series, evidence):
            model = fit([observed for _, observed in group])
            rows = list(_rows(model, group, series))
            data.append(_data(model, rows, series))
            if len(data) > _SHOWN_FITS:
                continue
            first = group[0][0].case
            ranks = f"{first['ranks']} ranks" if series.scaling == "strong" else ""
            title = ", ".join(filter(None, (first["target"], name, ranks, kind(series))))
            findings.append(f"{title}: {_finding(model)}{_arithmetic(group, evidence)}")
            if rows:
                tables.append(Table(title, [_cells(row) for row in rows]))
                caption = f"{title}. The model passes through the two layouts that fix it."
                draw = partial(_draw, rows, series.measure)
                figures.append(Figure(f"contention-{len(figures)}", caption, draw))
    if not data:
        return None
    return Section("Memory contention", findings, tables, figures, [_NOTE], {"contention": data})


def _same_work(series: Series, evidence: Evidence) -> list[list[tuple[Point, Observation]]]:
    """The probed layouts, in groups whose ranks each have the same work and threads."""
    groups: dict[tuple[int, int], list[tuple[Point, Observation]]] = {}
    for point in series.points:
        bandwidths = machine.rates(evidence.operations(point), "memory", "bytes").to_numpy(float)
        communication_s = evidence.communication_s(point, series)
        if communication_s is None or not len(bandwidths) or point.case["binding"] == "none":
            continue
        work = point.case["ranks"] if series.scaling == "strong" else 0
        observed = Observation(point.times, bandwidths, communication_s)
        groups.setdefault((work, point.case["threads"]), []).append((point, observed))
    return [group for group in groups.values() if len(group) > 1]


def _rows(model: Fit, group: Sequence[tuple[Point, Observation]], series: Series) -> Iterator[Row]:
    for (point, observed), prediction in zip(group, model.predictions, strict=False):
        # The model passes through a fitted layout, which is no evidence for it.
        error = prediction.error_percent if prediction.held_out else (np.nan,) * 3
        yield {
            "layout": layout_name(point, series),
            **identity(point),
            "gamma": prediction.gamma,
            "held_out": prediction.held_out,
            "communication_s": observed.communication_s,
            "measured_s": prediction.measured_s,
            "predicted_s": prediction.predicted_s,
            **dict(zip(("error_percent", "ci_low", "ci_high"), error, strict=True)),
        }


def _data(model: Fit, rows: Sequence[Row], series: Series) -> Row:
    return {
        "status": model.status,
        "reason": model.reason,
        "emulated": series.emulated,
        "compute_s": model.compute_s.estimate,
        "memory_s": model.memory_s.estimate,
        "blocks": model.blocks,
        "worst_percent": model.worst_percent,
        "cases": rows,
    }


def _finding(model: Fit) -> str:
    verb = model.status if "fit" in model.status else f"is {model.status}"
    text = f"the contention model {verb}: {model.reason}."
    if model.status in ("fits", "untested"):
        compute, memory = (
            words.plus_minus(words.seconds(part.estimate), words.seconds(part.half_width))
            for part in (model.compute_s, model.memory_s)
        )
        text += f" T_C is {compute} and T_M is {memory}."
    if not np.isnan(model.flat_percent):
        text += f" Assuming no contention misses by {model.flat_percent:.1f}%."
    if model.predictions and model.blocks < _FEW_BLOCKS:
        text += f" This rests on only {model.blocks} block(s)."
    return text


def _arithmetic(group: Sequence[tuple[Point, Observation]], evidence: Evidence) -> str:
    """The model takes T_C as fixed, so a slower core would pass for memory contention."""
    rates = [machine.of_layout(evidence.operations(point))["flops_per_s"] for point, _ in group]
    if (slowdown := max(rates) / min(rates)) < _SLOWER_CORES:
        return ""
    return (
        f" In-cache arithmetic also slows, by up to {slowdown:.1f}×, which the model leaves out: "
        "the cores share more than memory, or their clock drops."
    )


def _cells(row: Row) -> dict[str, str]:
    error = words.between(*(words.percent(row[k]) for k in ("error_percent", "ci_low", "ci_high")))
    held_out = row["held_out"]
    return {
        "nodes × ranks": row["layout"],
        "use": "held out" if held_out else "fitted",
        "γ": f"{row['gamma']:.2f}",
        "T_comm": words.seconds(row["communication_s"]) if row["communication_s"] else "",
        "measured": words.seconds(row["measured_s"]),
        "predicted": words.seconds(row["predicted_s"]) if held_out else "",
        "error": error if held_out else "",
    }


def _draw(rows: Sequence[Row], measure: str, axes: "Axes") -> None:
    scale, unit = (1e3, "ms") if max(row["measured_s"] for row in rows) < 1 else (1, "s")

    def points(chosen: Sequence[Row], key: str) -> tuple[list[float], list[float]]:
        return [row["gamma"] for row in chosen], [scale * row[key] for row in chosen]

    ordered = sorted(rows, key=lambda row: row["gamma"])
    axes.plot(*points(ordered, "predicted_s"), color="C7", label="model")
    for held_out, marker, label in ((False, "s", "fitted"), (True, "o", "held out")):
        if chosen := [row for row in rows if row["held_out"] == held_out]:
            axes.plot(*points(chosen, "measured_s"), marker, label=label)
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.set_xlabel("γ: best memory bandwidth per rank / this layout's")
    axes.set_ylabel(f"time of a {measure} ({unit})")
    axes.legend(loc="lower right")
