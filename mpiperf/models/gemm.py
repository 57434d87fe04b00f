"""The rate of each matrix product, beside the vendor's and the device's peak."""

import numpy as np
import pandas as pd

from .intervals import geometric_interval

PRODUCT = ["device", "precision", "transpose", "m", "n", "k", "calls"]


def rates(table: pd.DataFrame) -> pd.DataFrame:
    """From the table `gemm`: a row for each product and kernel. A rate is the slowest rank's."""
    keys = [*PRODUCT, "kernel"]
    worst = ["time_s", "launch_s", "first_s", "error", "peak_flop_per_s"]
    runs = table.groupby(["run", *keys], sort=False)[[*worst, "ran_on"]].max()
    groups = runs.groupby(keys, sort=False)
    rows = groups[["error", "peak_flop_per_s", "ran_on"]].max().reset_index()
    rows[["time_s", "low_s", "high_s"]] = [geometric_interval(t) for _, t in groups["time_s"]]
    rows[["launch_s", "first_s"]] = groups[["launch_s", "first_s"]].median().to_numpy()

    flop = 2.0 * rows["m"] * rows["n"] * rows["k"]
    vendor_s = rows["time_s"].where(rows["kernel"] == "vendor")
    return rows.assign(
        flop_per_s=flop / rows["time_s"],
        flop_per_s_low=flop / rows["high_s"],
        flop_per_s_high=flop / rows["low_s"],
        unsynchronised_flop_per_s=(flop / rows["launch_s"]).where(rows["device"] == "gpu"),
        share_of_peak=flop / rows["time_s"] / rows["peak_flop_per_s"],
        times_vendor=rows["time_s"] / vendor_s.groupby([rows[c] for c in PRODUCT]).transform("max"),
        # Round-off in a sum of K random terms grows as √K.
        error_limit=8
        * np.sqrt(rows["k"] + 1)
        * np.where(rows["precision"] == "single", 2**-23, 2**-52),
    ).drop(columns=["low_s", "high_s"])


def name(row: pd.Series) -> str:
    size = row["m"] if row["m"] == row["n"] == row["k"] else f"{row['m']}x{row['n']}x{row['k']}"
    return f"{size} {row['transpose']} {row['precision']}"
