"""The time of each case, and its answers."""

from typing import Any

import pandas as pd

from ...models.cases import cases, timing_runs
from ...store.results import Results
from .. import words
from ..document import Section, Table

ORDER = 20


def build(results: Results) -> Section:
    rows: list[dict[str, Any]] = cases(results.runs).to_dict("records")
    labels = words.case_labels(rows)
    data: dict[str, Any] = {"cases": rows}
    if len(rows) == 1:
        labels = [_as_asked(results.runs.iloc[0])]
    tables = [Table("", [_cells(row, label) for row, label in zip(rows, labels, strict=True)])]
    findings = []

    if len(rows) == 1 and len(timed := timing_runs(results.runs)):
        only, last = rows[0], timed.iloc[-1]
        data |= {key: only[key] for key in ("target", "params", "ranks", "nodes", "wall_s")}
        data |= {key: last[key] for key in ("checks", "choices")}
        data |= {"step_s": only["step_s"]} if pd.notna(only["step_s"]) else {}
        data |= {"results": last["results"]} if last["results"] else {}
        findings.append(_finding(only))
        answers = [{"answer": k, "value": f"{v:.12g}"} for k, v in last["results"].items()]
        tables.append(Table("", answers))

    uncompared = results.valid[results.valid["compared"].map(len) == 0]
    notes = dict.fromkeys(note for notes in uncompared["notes"] for note in notes)
    return Section("Cases", findings, tables, notes=list(notes), data=data)


def _as_asked(run: pd.Series) -> str:
    """A lone case's program, with the parameters that were set; the JSON has them all."""
    asked = {"steps", *run["provenance"]["spec"].get("params", ())}
    return " ".join([run["target"], *(f"{k}={v}" for k, v in run["params"].items() if k in asked)])


def _time(row: dict[str, Any], name: str) -> str:
    return words.between(*(words.seconds(row[f"{name}{end}_s"]) for end in ("", "_low", "_high")))


def _finding(row: dict[str, Any]) -> str:
    what, name = ("A step", "step") if pd.notna(row["step_s"]) else ("A run", "wall")
    return f"{what} of {row['target']} on {row['ranks']} rank(s) takes {_time(row, name)}."


def _cells(row: dict[str, Any], label: str) -> dict[str, str]:
    return {
        "case": label,
        "nodes × ranks": words.placement(row),
        "status": row["status"],
        "valid runs": str(row["runs"]),
        "step": _time(row, "step"),
        "whole run": _time(row, "wall"),
    }
