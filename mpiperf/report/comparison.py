"""The document for two studies side by side."""

from typing import Any

import pandas as pd

from . import words
from .document import Section, Table


def build(table: pd.DataFrame) -> Section:
    rows: list[dict[str, Any]] = table.to_dict("records")
    labels = words.case_labels([row | {"study": "", "case": 0} for row in rows])
    labelled = list(zip(rows, labels, strict=True))
    return Section(
        "B against A",
        findings=[_finding(row, label) for row, label in labelled if row["kind"] != "kernel"],
        tables=[Table("", [_cells(row, label) for row, label in labelled])],
        notes=[
            "Each interval is 95% on its own. The studies did not run interleaved, so a drift of "
            "the machine between them looks like a change."
        ],
        data={"compare": rows},
    )


def _change(row: dict[str, Any]) -> str:
    return words.between(*(words.percent(row[key]) for key in ("percent", "ci_low", "ci_high")))


def _finding(row: dict[str, Any], label: str) -> str:
    what = f"The {row['name']}" + (f" of {label}" if label else "")
    if pd.isna(row["ci_low"]):
        return (
            f"{what} has {row['a_blocks']} block(s) in A and {row['b_blocks']} in B: each needs 2."
        )
    verdict = (
        "slower"
        if row["ci_low"] > 0
        else "faster"
        if row["ci_high"] < 0
        else "not clearly different"
    )
    return f"{what} is {verdict} in B: {_change(row)}."


def _cells(row: dict[str, Any], label: str) -> dict[str, str]:
    return {
        "case": label,
        "part": row["name"],
        "A": words.seconds(row["a_s"]),
        "B": words.seconds(row["b_s"]),
        "change (95% interval)": _change(row),
        "blocks": f"{row['a_blocks']}, {row['b_blocks']}",
    }
