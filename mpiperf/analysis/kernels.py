"""One case's time by kernel, and a profiler's entries summed over ranks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core import Run
from ..stats.intervals import mean_interval
from ..store.frames import kernels_of

PART = "part:"  # begins the name of a region that cuts across the kernels, such as all packing


def outermost(kernels: pd.DataFrame) -> pd.Series:
    """Which rows lie inside no other's kernel, so that their times may be added."""
    inside = kernels["parent"].isin(kernels["kernel"]) & (kernels["parent"] != kernels["kernel"])
    return ~inside & ~kernels["kernel"].astype(str).str.startswith(PART)


def summary(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each kernel, with means over the runs. Times are those of the rank waited for.

    share: the percentage that it takes `of` a step; or of the run, if no step has a kernel. Totals
    would not do for the first, since in the set-up and in step 0 ranks wait for each other's start.
    """
    groups = kernels_of(runs).groupby("kernel", sort=False)
    table = groups[["calls", "total_s", "critical_s", "imbalance"]].mean()
    per_step = [mean_interval(times.dropna()) for _, times in groups["critical_step_s"]]
    table = table.assign(
        parent=groups["parent"].first(),
        step_s=[interval.estimate for interval in per_step],
        error_s=[interval.half_width for interval in per_step],
    )
    table.loc[table["step_s"] == 0, ["step_s", "error_s"]] = float("nan")
    if table["step_s"].notna().any():
        share, whole = table["step_s"] / np.mean([run.times.mean_step_s for run in runs]), "step"
    else:
        share, whole = table["critical_s"] / np.mean([run.times.wall_s for run in runs]), "run"
    return table.assign(share=100 * share, of=whole).reset_index()


def totals(entries: pd.DataFrame) -> pd.DataFrame:
    known = entries.assign(
        **{c: entries[c].where(entries[c] >= 0).astype("Int64") for c in ("calls", "bytes")}
    )
    groups = known.groupby(["kind", "name"])
    table = groups[["calls", "time_s", "bytes"]].sum(min_count=1)
    table = table.assign(lower_bound=groups["lower_bound"].any()).reset_index()
    return table.rename(columns={"time_s": "total_s"}).sort_values("total_s", ascending=False)
