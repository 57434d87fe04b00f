"""The rate of each matrix product, beside the vendor's and the device's peak."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..store.results import Results
from .gpu import by_case_with
from .intervals import geometric_interval

PRODUCT = ["device", "precision", "transpose", "m", "n", "k", "calls"]


def by_case(results: Results) -> Iterator[tuple[dict[str, Any], dict[str, str], pd.DataFrame]]:
    """Each case of the benchmark, with what its set-up chose, and its `rates`."""
    for case, own in by_case_with(results, "gemm"):
        yield case, own.runs["choices"].iloc[-1], rates(own.table("gemm"))


def rows(
    case: dict[str, Any], choices: dict[str, str], table: pd.DataFrame
) -> list[dict[str, Any]]:
    """From `by_case`: the rows of the JSON."""
    return [case | row | {"name": choices[row["device"]]} for row in table.to_dict("records")]


def rates(table: pd.DataFrame) -> pd.DataFrame:
    """From the table `gemm`: a row for each product and kernel. A rate is the slowest rank's."""
    keys = [*PRODUCT, "kernel"]
    worst = ["time_s", "launch_s", "first_s", "error", "peak_flop_per_s"]
    runs = table.groupby(["run", *keys], sort=False)[[*worst, "ran_on"]].max()
    groups = runs.groupby(keys, sort=False)
    found = groups[["error", "peak_flop_per_s", "ran_on"]].max().reset_index()
    found[["time_s", "low_s", "high_s"]] = [geometric_interval(t) for _, t in groups["time_s"]]
    found[["launch_s", "first_s"]] = groups[["launch_s", "first_s"]].median().to_numpy()

    flop = 2.0 * found["m"] * found["n"] * found["k"]
    vendor_s = found["time_s"].where(found["kernel"] == "vendor")
    return found.assign(
        flop_per_s=flop / found["time_s"],
        flop_per_s_low=flop / found["high_s"],
        flop_per_s_high=flop / found["low_s"],
        unsynchronised_flop_per_s=(flop / found["launch_s"]).where(found["device"] == "gpu"),
        share_of_peak=flop / found["time_s"] / found["peak_flop_per_s"],
        times_vendor=found["time_s"]
        / vendor_s.groupby([found[c] for c in PRODUCT]).transform("max"),
        # Round-off in a sum of K random terms grows as √K.
        error_limit=8
        * np.sqrt(found["k"] + 1)
        * np.where(found["precision"] == "single", 2**-23, 2**-52),
    ).drop(columns=["low_s", "high_s"])


def name(row: pd.Series) -> str:
    size = row["m"] if row["m"] == row["n"] == row["k"] else f"{row['m']}x{row['n']}x{row['k']}"
    return f"{size} {row['transpose']} {row['precision']}"
