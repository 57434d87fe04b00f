"""Steps predicted from lone kernels, by each model, beside the measured ones."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...models import coupling
from ...models.coupling import MODELS, Estimate
from ...models.from_runs import observe, read_cases
from ...models.intervals import geometric_interval
from ...models.observed import Observed, spread
from ...store.results import Results
from .. import words
from ..couplings import labels, values
from ..document import Figure, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ORDER = 14


def build(results: Results) -> list[Section]:
    if not any("coupling_times" in tables for tables in results.runs["tables"]):
        return []
    return sections(observe(results))


def table(results: Results, key: str) -> pd.DataFrame:
    """The rows under one key of the JSON."""
    return pd.DataFrame([row for found in build(results) for row in found.data.get(key, ())])


def of_tables(paths: Sequence[Path]) -> list[Section]:
    """The analysis of CSV tables, with any runs that are given beside them."""
    if found := sections(read_cases(paths)):
        return found
    raise InputError("the table has only whole steps, and so no coupling: use mpiperf predict.")


def sections(cases: Sequence[Observed]) -> list[Section]:
    estimates = coupling.estimates(cases)
    return [_predictions(estimates), *values([e.case for e in estimates])] if estimates else []


def _predictions(estimates: Sequence[Estimate]) -> Section:
    names = labels([estimate.case for estimate in estimates])
    groups = {
        "held-out": [e for e in estimates if e.case.held_out],
        "training": [e for e in estimates if not e.case.held_out and e.borrowed],
    }
    errors = [row for kind, group in groups.items() for row in _errors(kind, group)]
    rows = [_cells(e, name) for e, name in zip(estimates, names, strict=True)]
    figures = []
    if any(math.isfinite(estimate.case.step_s) for estimate in estimates):
        caption = "Each model's error in the time of a step. Held-out cases are marked *."
        draw = partial(_draw, estimates, names)
        figures.append(Figure("coupling-errors", caption, draw, 1.2 + 0.25 * len(names)))
    return Section(
        "Prediction from kernels",
        _findings(estimates, errors),
        [Table("", rows), Table("", [_error_cells(row) for row in errors])],
        figures,
        _notes(estimates, names),
        {"coupling": [_data(estimate) for estimate in estimates], "coupling_errors": errors},
    )


def _errors(kind: str, group: Sequence[Estimate]) -> list[dict[str, Any]]:
    rows = []
    for model in MODELS:
        sizes = [100 * abs(error) for e in group if math.isfinite(error := e.error(model))]
        if sizes:
            row = {"model": model, "held_out": kind == "held-out", "cases": len(sizes)}
            rows.append(row | {"mean_percent": np.mean(sizes), "worst_percent": max(sizes)})
    return rows


def _error_cells(row: dict[str, Any]) -> dict[str, str]:
    return {
        "tested on": "held-out cases" if row["held_out"] else "training cases, each left out",
        "model": row["model"].replace("_", " "),
        "cases": str(row["cases"]),
        "mean error": words.percent(row["mean_percent"], ""),
        "worst": words.percent(row["worst_percent"], ""),
    }


def _better(estimate: Estimate, model: str = "summation") -> str:
    """Which of coupling and a summation model is surely nearer; "" if the runs cannot say."""
    gain = coupling.advantage(estimate, model)
    return "coupling" if gain.low > 0 else model if gain.high < 0 else ""


def _cells(estimate: Estimate, name: str) -> dict[str, str]:
    case = estimate.case
    measured = geometric_interval(case.values("step_s"))
    cells = {
        "case": name,
        "role": "held out" if case.held_out else "training" if estimate.borrowed else "own chains",
        "measured step": words.between(*map(words.seconds, measured)),
    }
    for model in MODELS:
        error = words.percent(100 * estimate.error(model))
        time = words.seconds(estimate.times[model])
        cells[model.replace("_", " ")] = f"{time} ({error})" if error else time
    return cells | {"chain length": str(estimate.length or ""), "surely nearer": _better(estimate)}


def _data(estimate: Estimate) -> dict[str, Any]:
    case = estimate.case
    measured = geometric_interval(case.values("step_s"))
    return {
        **{key: getattr(case, key) for key in ("target", "params", "ranks", "ranks_per_node")},
        "machine": case.setting["machine"],
        "held_out": case.held_out,
        **dict(zip(("measured_s", "measured_low_s", "measured_high_s"), measured, strict=True)),
        **{f"{model}_s": time for model, time in estimate.times.items()},
        "length": estimate.length or None,
        "borrowed": estimate.borrowed,
    }


def _findings(estimates: Sequence[Estimate], errors: Sequence[dict[str, Any]]) -> list[str]:
    held_out = any(row["held_out"] and row["model"] == "coupling" for row in errors)
    by_model = {row["model"]: row for row in errors if row["held_out"] == held_out}
    if "coupling" not in by_model:
        return []
    row = by_model.pop("coupling")
    kind = "held-out case(s)" if held_out else "training case(s), each left out in turn,"
    others = ", ".join(
        f"{model.replace('_', ' ')} {other['mean_percent']:.1f}%"
        for model, other in by_model.items()
    )
    deviation = spread(estimate.case for estimate in estimates)
    findings = [
        f"Coupling predicts a step of {row['cases']} {kind} with a mean error of "
        f"{row['mean_percent']:.1f}% (worst {row['worst_percent']:.1f}%); {others}."
    ]
    if math.isfinite(deviation):
        findings[0] += f" Runs of one case differ by {100 * deviation:.1f}% (standard deviation)."
        tested = [e for e in estimates if e.borrowed and math.isfinite(e.error("coupling"))]
        for model in ("summation", "scaled_summation"):
            verdicts = [_better(estimate, model) for estimate in tested]
            findings.append(
                f"Against {model.replace('_', ' ')}, coupling is surely nearer in "
                f"{verdicts.count('coupling')} of {len(tested)} cases, and surely further in "
                f"{verdicts.count(model)}."
            )
    return findings


def _notes(estimates: Sequence[Estimate], names: Sequence[str]) -> list[str]:
    notes = [
        "Each prediction takes the case's lone kernels, and all else from other, training cases."
    ]
    if not all(estimate.borrowed for estimate in estimates):
        notes.append(
            '"Own chains": there was no other case to borrow from, so this tests the formula and '
            "predicts nothing."
        )
    for estimate, name in zip(estimates, names, strict=True):
        case, where = estimate.case, f"{name}: " if name else ""
        if math.isnan(estimate.times["coupling"]):
            notes.append(f"{where}no training case with these kernels has chains to lend.")
        if case.overflowed:
            chains = "+".join(min(case.overflowed, key=lambda chain: (len(chain), chain)))
            notes.append(
                f"{where}the numbers had overflowed or were NaN in {len(case.overflowed)} loop(s), "
                f"such as {chains}, so the times are suspect. "
                "Give the app a reset that puts its initial data back."
            )
        ratios = [s.own_step_s / s.step_s for s in case.samples if math.isfinite(s.own_step_s)]
        ratio = geometric_interval(ratios)
        if ratio.low > 1.05 or ratio.high < 0.95:
            notes.append(
                f"{where}the run's own steps took {words.percent(100 * ratio.estimate - 100)} "
                "against the steps timed among the loops, which are the ones predicted."
            )
    return notes


def _draw(estimates: Sequence[Estimate], names: Sequence[str], axes: "Axes") -> None:
    rows = range(len(estimates))
    axes.axvline(0, color="C7", linewidth=0.8)
    for model, marker in zip(MODELS, "osx+", strict=True):
        errors = [100 * estimate.error(model) for estimate in estimates]
        if np.isfinite(errors).any():
            axes.plot(errors, rows, marker, label=model.replace("_", " "), markersize=5)
    marked = [name + " *" * e.case.held_out for e, name in zip(estimates, names, strict=True)]
    axes.set_yticks(rows, marked)
    axes.invert_yaxis()
    axes.set_xlabel("predicted against measured (%)")
    axes.figure.legend(loc="outside upper center", ncols=4)
