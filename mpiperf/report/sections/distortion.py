"""Which kernels pay for each tool, and whether the tool changes the shares that it measures."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...models.distortion import kernel_costs, mpi_shares
from ...models.overhead import overhead
from ...store.format import SECOND_BASELINE, VALID
from ...store.results import Results
from .. import words
from ..document import Figure, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ORDER = 42
_NAMED_KERNELS = 3
_DRAWN_CASES = 4
_DRAWN_KERNELS = 12
_ARM = ["study", "case", "profiler"]

Row = dict[str, Any]


def build(results: Results) -> Section | None:
    costs = overhead(results.runs, results.turns)
    if costs.empty:
        return None
    kernels = kernel_costs(results.runs, results.kernels, costs)
    shares = mpi_shares(results.runs, results.mpi, costs)
    cases = costs.drop_duplicates(["study", "case"]).to_dict("records")
    labels = {
        (case["study"], case["case"]): label
        for case, label in zip(cases, words.case_labels(cases), strict=True)
    }

    by_arm = [group for _, group in kernels.groupby(_ARM, sort=False)]
    tables = [
        Table("By the timers", [_kernel_cells(group, labels) for group in by_arm]),
        Table(
            "By the tool's own clock", [_mpi_cells(r, labels) for r in shares.to_dict("records")]
        ),
    ]
    findings = [_kernel_finding(group, labels) for group in by_arm if group["differs"].any()]
    findings += [_mpi_finding(row, labels) for row in shares.to_dict("records") if row["differs"]]
    notes = _untimed(results, costs)
    if by_arm or len(shares):
        notes.append(
            "Shifts are in percentage points. A tool's 95% intervals hold for all its kernels at "
            "once, so one tool in twenty differs by chance."
        )
    elif not notes:
        return None

    drawn = list(kernels.groupby(["study", "case"], sort=False))[:_DRAWN_CASES]
    figures = [
        Figure(
            f"kernel-costs-{number}",
            f"The time that each tool adds to each kernel. A dot marks a sure cost. {labels[case]}",
            partial(_draw, table),
            1.6 + 0.3 * table["profiler"].nunique(),
        )
        for number, (case, table) in enumerate(drawn)
    ]
    data = {"kernel_costs": kernels.to_dict("records"), "mpi_shares": shares.to_dict("records")}
    return Section("What the profilers distort", findings, tables, figures, notes, data)


def _name(row: Row | pd.Series, labels: dict[Any, str]) -> str:
    label = labels[row["study"], row["case"]]
    return f"{row['profiler']} ({label})" if label else row["profiler"]


def _points(row: Row | pd.Series) -> str:
    return words.between(*(f"{row[f'shift_{key}']:+.2f}" for key in ("points", "low", "high")))


def _most_shifted(kernels: pd.DataFrame) -> pd.Series:
    sure = kernels[kernels["differs"]] if kernels["differs"].any() else kernels
    return sure.loc[sure["shift_points"].abs().idxmax()]


def _kernel_cells(kernels: pd.DataFrame, labels: dict[Any, str]) -> dict[str, str]:
    worst = _most_shifted(kernels)
    paying = kernels[kernels["added_low_s"] > 0].sort_values("added_s", ascending=False)
    named = [
        f"{row.kernel} "
        + words.plus_minus(
            words.seconds(row.added_s, "+"), words.seconds(row.added_high_s - row.added_s)
        )
        for row in paying.head(_NAMED_KERNELS).itertuples()
    ]
    named += [f"and {len(paying) - len(named)} more"] * (len(paying) > len(named))
    reach = kernels[["shift_low", "shift_high"]].abs().max(axis=None)
    return {
        "profiler": _name(worst, labels),
        "against": worst["reference"],
        "blocks": f"{worst['blocks']} by {worst['method']}",
        f"kernels that pay, per {worst['per']}": ", ".join(named) or "none for sure",
        "kernels' shares": f"differ: {worst['kernel']} {_points(worst)}"
        if worst["differs"]
        else f"alike within {reach:.2f}",
    }


def _mpi_cells(row: Row, labels: dict[Any, str]) -> dict[str, str]:
    return {
        "profiler": _name(row, labels),
        "against": row["reference"],
        "blocks": f"{row['blocks']} by {row['method']}",
        "run in MPI": words.percent(row["share_percent"] + row["shift_points"], ""),
        "shift": _points(row),
        "differs": "yes" if row["differs"] else "not for sure",
    }


def _kernel_finding(kernels: pd.DataFrame, labels: dict[Any, str]) -> str:
    worst = _most_shifted(kernels)
    return (
        f"Under {_name(worst, labels)}, {worst['kernel']} takes "
        f"{worst['share_percent'] + worst['shift_points']:.1f}% of the time, against "
        f"{worst['share_percent']:.1f}% under {worst['reference']}."
    )


def _mpi_finding(row: Row, labels: dict[Any, str]) -> str:
    return (
        f"{_name(row, labels)} puts {row['share_percent'] + row['shift_points']:.1f}% of the run "
        f"in MPI, where {row['reference']} puts {row['share_percent']:.1f}%."
    )


def _untimed(results: Results, costs: pd.DataFrame) -> list[str]:
    """How to learn which kernels pay, if the program has kernels and some arms do not time them."""
    timed = set(results.runs["profiler"][results.runs["run"].isin(results.kernels["run"])])
    measured = costs["profiler"][costs["status"].isin(VALID)]
    untimed = [arm for arm in measured.unique() if arm not in timed and arm != SECOND_BASELINE]
    if not timed or not untimed:
        return []
    return [f"To see which kernels pay for a tool, join it with the timers: timers+{untimed[0]}."]


def _draw(kernels: pd.DataFrame, axes: "Axes") -> None:
    longest = kernels.groupby("kernel", sort=False)["time_s"].mean().nlargest(_DRAWN_KERNELS)
    names = [name for name in kernels["kernel"].unique() if name in longest]
    arms = list(kernels["profiler"].unique())
    kernels = kernels.assign(percent=100 * kernels["added_s"] / kernels["time_s"])
    percent, low_s = (
        kernels.pivot(index="profiler", columns="kernel", values=column).loc[arms, names]
        for column in ("percent", "added_low_s")
    )
    # One dear tool would otherwise wash out all the others.
    reach = max(percent.abs().stack().quantile(0.9), 1.0)
    image = axes.imshow(percent, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    axes.plot(*(low_s.to_numpy() > 0).nonzero()[::-1], "o", color="black", markeredgecolor="white")
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(arms)), arms)
    axes.figure.colorbar(image, label="added time (%)", extend="both")
