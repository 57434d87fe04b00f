"""Time by kernel, from the region timers."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from ...models.cases import by_case, timing_runs
from ...models.intervals import mean_interval
from ...store.results import Results
from .. import words
from ..document import Figure, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ORDER = 30
_SHOWN_CASES = 6


def build(results: Results) -> Section | None:
    timed = results.valid[results.valid["run"].isin(results.kernels["run"])]
    found = [(case, timing_runs(runs)) for case, runs in by_case(timed)]
    found = [(case, runs) for case, runs in found if len(runs)]
    if not found:
        return None

    tables, figures, data = [], [], {}
    labels = words.case_labels([case for case, _ in found])
    for number, (label, (_, runs)) in enumerate(zip(labels[:_SHOWN_CASES], found, strict=False)):
        kernels = results.kernels[results.kernels["run"].isin(runs["run"])]
        table = _over_runs(kernels)
        tables.append(Table(label, [_cells(row) for _, row in table.iterrows()]))
        caption = f"Each kernel's share of the timed work, without nested kernels. {label}"
        shown = table.nlargest(20, "share").sort_index()
        figures.append(
            Figure(f"kernels-{number}", caption, partial(_draw, shown), 1 + 0.25 * len(shown))
        )
        if len(found) == 1:
            last = kernels[kernels["run"] == runs["run"].iloc[-1]]
            data["kernels"] = last.drop(columns="run").set_index("kernel").to_dict("index")

    notes = [
        "Calls and totals are of one run, summed over ranks. Imbalance is slowest rank / mean."
    ]
    if len(found) > _SHOWN_CASES:
        notes.append(f"These are the first {_SHOWN_CASES} of {len(found)} cases.")
    return Section("Time by kernel", tables=tables, figures=figures, notes=notes, data=data)


def _over_runs(kernels: pd.DataFrame) -> pd.DataFrame:
    groups = kernels.groupby("kernel", sort=False)
    table = groups[["calls", "total_s", "self_s", "max_s"]].mean()
    per_step = [mean_interval(times.dropna()) for _, times in groups["mean_step_s"]]
    return table.assign(
        share=100 * table["self_s"] / table["self_s"].sum(),
        step_s=[interval.estimate for interval in per_step],
        error_s=[interval.half_width for interval in per_step],
        parent=groups["parent"].first(),
        imbalance=groups["imbalance"].mean(),
    ).reset_index()


def _cells(row: pd.Series) -> dict[str, str]:
    return {
        "kernel": row["kernel"],
        "inside": row["parent"],
        "calls": words.count(row["calls"]),
        "total": words.seconds(row["total_s"]),
        "per step": words.plus_minus(words.seconds(row["step_s"]), words.seconds(row["error_s"])),
        "share": f"{row['share']:.1f}%",
        "imbalance": f"{row['imbalance']:.2f}",
    }


def _draw(table: pd.DataFrame, axes: "Axes") -> None:
    axes.barh(range(len(table)), table["share"])
    axes.set_yticks(range(len(table)), table["kernel"])
    axes.invert_yaxis()
    axes.set_xlabel("share of timed work (%)")
