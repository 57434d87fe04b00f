"""Each case's time, from its least disturbed arm."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ..store.format import BASELINE, SECOND_BASELINE, VALID
from .intervals import geometric_interval

IDENTITY = [
    *("study", "case", "target", "params", "ranks", "nodes"),
    *("ranks_per_node", "emulated_nodes", "threads", "binding", "points"),
]


def by_case(runs: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each case's identity, and its runs in the order in which they ran."""
    for _, study in runs.groupby("study", sort=False):
        for _, group in study.groupby("case"):
            first = group.iloc[0]
            yield {name: first[name] for name in IDENTITY}, group.sort_values("block")


def timing_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Of one case's runs, those that give its time: valid whole launches of the lightest arm."""
    plain = runs[runs["status"].isin(VALID) & (runs["method"] == "launches")]
    for arm in (BASELINE, SECOND_BASELINE, "timers", *plain["profiler"]):
        if len(chosen := plain[plain["profiler"] == arm]):
            return chosen
    return plain


def cases(runs: pd.DataFrame) -> pd.DataFrame:
    """One row for each case. Times are geometric means over blocks, with 95% intervals."""
    rows = []
    for identity, group in by_case(runs):
        timed, valid = timing_runs(group), group["status"].isin(VALID)
        row = identity | {"status": "ok", "reason": "", "runs": int(valid.sum())}
        if timed.empty:
            last = (group if valid.all() else group[~valid]).iloc[-1]
            row |= {"status": last["status"], "reason": last["reason"]}
        row["blocks"] = len(timed)
        # Turns leave the median step as it is, so they add to its sample.
        same_arm = group[valid & group["profiler"].isin(timed["profiler"])]
        for name, sample in (("step", same_arm), ("wall", timed)):
            interval = geometric_interval(sample[f"{name}_s"].dropna())
            row |= dict(
                zip((f"{name}_s", f"{name}_low_s", f"{name}_high_s"), interval, strict=True)
            )
        rows.append(row)
    return pd.DataFrame(rows)
