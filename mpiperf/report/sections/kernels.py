"""Time by kernel, from the region timers."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...models.cases import by_case, timing_runs
from ...models.intervals import mean_interval
from ...store.results import Results
from .. import words
from ..document import Figure, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ORDER = 30
_SHOWN_CASES = 4
_DRAWN_CASES = 24
_COLOURED_KERNELS = 7


def build(results: Results) -> Section | None:
    timed = results.valid[results.valid["run"].isin(results.kernels["run"])]
    found = [(case, timing_runs(runs)) for case, runs in by_case(timed)]
    found = [(case, runs) for case, runs in found if len(runs)]
    if not found:
        return None

    labels = words.case_labels([case for case, _ in found])[:_DRAWN_CASES]
    rows = [
        results.kernels[results.kernels["run"].isin(runs["run"])]
        for _, runs in found[:_DRAWN_CASES]
    ]
    by_case_label = list(zip(labels, map(_over_runs, rows), strict=True))
    tables = [
        Table(label, [_cells(row) for _, row in table.iterrows()])
        for label, table in by_case_label[:_SHOWN_CASES]
    ]

    data = {}
    if len(found) == 1:
        last = rows[0][rows[0]["run"] == found[0][1]["run"].iloc[-1]]
        data["kernels"] = last.drop(columns="run").set_index("kernel").to_dict("index")
        shown = by_case_label[0][1].nlargest(20, "share").sort_index()
        draw, bars = partial(_draw_one, shown), len(shown)
    else:
        draw, bars = partial(_draw_many, by_case_label), 2 + len(labels)
    caption = "Each kernel's share of the timed work, without the kernels inside it."
    figure = Figure("kernels", caption, draw, 1 + 0.25 * bars)

    notes = [
        "Calls and totals are of one run, summed over ranks. Imbalance is slowest rank / mean."
    ]
    if len(found) > _SHOWN_CASES:
        notes.append(f"The tables are of the first {_SHOWN_CASES} of {len(found)} cases.")
    return Section("Time by kernel", tables=tables, figures=[figure], notes=notes, data=data)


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


def _draw_one(table: pd.DataFrame, axes: "Axes") -> None:
    axes.barh(range(len(table)), table["share"])
    axes.set_yticks(range(len(table)), table["kernel"])
    axes.invert_yaxis()
    axes.set_xlabel("share of timed work (%)")


def _draw_many(cases: list[tuple[str, pd.DataFrame]], axes: "Axes") -> None:
    shares = pd.DataFrame([table.set_index("kernel")["share"] for _, table in cases]).fillna(0)
    largest = shares.sum().nlargest(_COLOURED_KERNELS).index
    parts = [(name, shares[name]) for name in shares if name in largest]
    if len(parts) < shares.shape[1]:
        parts.append(("others", shares.drop(columns=largest).sum(axis=1)))
    left = np.zeros(len(cases))
    bars: list[Any] = []
    for _, share in parts:
        bars.append(axes.barh(range(len(cases)), share, left=left, edgecolor="white"))
        left += share.to_numpy()
    axes.set_yticks(range(len(cases)), [label for label, _ in cases])
    axes.set(xlabel="share of timed work (%)", xlim=(0, 100), ylim=(len(cases) - 0.5, -0.5))
    axes.figure.legend(bars, [name for name, _ in parts], loc="outside upper center", ncols=4)
