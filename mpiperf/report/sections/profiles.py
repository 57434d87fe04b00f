"""What each tool showed, from a plain launch: sleeping would inflate its totals."""

import pandas as pd

from ...store.results import Results
from .. import words
from ..document import Section, Table

ORDER = 40
_SHOWN_ROWS = 8
_SHOWN_PROFILES = 12


def build(results: Results) -> Section | None:
    runs = results.valid
    runs = runs[(runs["method"] == "launches") & runs["run"].isin(results.profile["run"])]
    runs = runs.drop_duplicates(["study", "case", "profiler"], keep="last")
    if runs.empty:
        return None

    tables, data = [], {}
    shown = runs.to_dict("records")[:_SHOWN_PROFILES]
    for run, label in zip(shown, words.case_labels(shown), strict=True):
        totals = _totals(results.profile[results.profile["run"] == run["run"]])
        rows = [_cells(row) for _, row in totals.head(_SHOWN_ROWS).iterrows()]
        tables.append(Table(f"{run['profiler']} {label}".strip(), rows))
        calls = totals[totals["kind"] == "mpi"].set_index("name")
        if len(calls) and not label and ("mpi" not in data or "mpi" in run["profiler"].split("+")):
            data["mpi"] = calls[["calls", "total_s", "bytes", "lower_bound"]].to_dict("index")
    notes = [f"The {_SHOWN_ROWS} largest entries of each, summed over ranks."]
    return Section("What the profilers showed", tables=tables, notes=notes, data=data)


def _totals(entries: pd.DataFrame) -> pd.DataFrame:
    known = entries.assign(
        **{c: entries[c].where(entries[c] >= 0).astype("Int64") for c in ("calls", "bytes")}
    )
    groups = known.groupby(["kind", "name"])
    totals = groups[["calls", "time_s", "bytes"]].sum(min_count=1)
    totals = totals.assign(lower_bound=groups["lower_bound"].any()).reset_index()
    return totals.rename(columns={"time_s": "total_s"}).sort_values("total_s", ascending=False)


def _cells(row: pd.Series) -> dict[str, str]:
    return {
        "name": row["name"],
        "calls": ("≥ " if row["lower_bound"] else "") + words.count(row["calls"]),
        "time": words.seconds(row["total_s"]),
        "bytes": words.size(row["bytes"]),
    }
