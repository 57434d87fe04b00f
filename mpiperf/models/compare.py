"""Two studies, case by case and kernel by kernel."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..store.format import VALID
from .cases import by_case, timing_runs
from .intervals import change_interval

COLUMNS = [
    *("target", "params", "ranks", "nodes", "emulated_nodes", "threads", "binding", "kind", "name"),
    *("a_s", "b_s", "a_blocks", "b_blocks", "percent", "ci_low", "ci_high"),
]
_MATCHED_BY = COLUMNS[:7]

Times = dict[tuple[str, str], np.ndarray]


def compare(
    runs_a: pd.DataFrame, kernels_a: pd.DataFrame, runs_b: pd.DataFrame, kernels_b: pd.DataFrame
) -> pd.DataFrame:
    """B's time against A's, in percent, for each case's step (or whole run) and kernels.

    What only one of them has gets a row with no percent.
    """
    a, b = _cases(runs_a, kernels_a), _cases(runs_b, kernels_b)
    if len(a) == len(b) == 1:
        # Two lone cases are compared whatever differs: that difference is the question.
        b = dict(zip(a, b.values(), strict=True))
    if not a.keys() & b.keys():
        raise InputError(
            "the two studies have no case in common: cases match when their program, "
            "parameters and layout are the same."
        )

    rows, nothing = [], np.empty(0)
    for key, (case, _) in (b | a).items():
        times_a, times_b = (side[key][1] if key in side else {} for side in (a, b))
        for kind, name in times_a | times_b:
            old, new = times_a.get((kind, name), nothing), times_b.get((kind, name), nothing)
            means = [np.exp(np.log(times).mean()) if len(times) else np.nan for times in (old, new)]
            identity = [case[column] for column in _MATCHED_BY]
            rows.append(
                [*identity, kind, name, *means, len(old), len(new), *change_interval(old, new)]
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def _cases(runs: pd.DataFrame, kernels: pd.DataFrame) -> dict[str, tuple[dict[str, Any], Times]]:
    """Each case, with the times of its blocks. Lone runs of one case pool as its blocks."""
    groups: dict[str, tuple[dict[str, Any], list[pd.DataFrame]]] = {}
    for case, group in by_case(runs):
        groups.setdefault(_key(case), (case, []))[1].append(group)
    return {
        key: (case, dict(_times(pd.concat(parts), kernels)))
        for key, (case, parts) in groups.items()
    }


def _key(case: Mapping[str, Any]) -> str:
    # Times are per step, and a study may have chosen its own count of steps.
    params = {name: value for name, value in case["params"].items() if name != "steps"}
    return json.dumps(
        [params, *(str(case[k]) for k in _MATCHED_BY if k != "params")], sort_keys=True
    )


def _times(
    runs: pd.DataFrame, kernels: pd.DataFrame
) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    timed = timing_runs(runs)
    # The mean step, not the median: a cost that comes now and then is a change too.
    per_step = (timed["loop_s"] / (timed["steps"] - 1)).dropna()
    if len(per_step):
        yield ("step", "step"), per_step.to_numpy()
    else:
        yield ("run", "whole run"), timed["wall_s"].to_numpy()

    with_kernels = timing_runs(runs[runs["status"].isin(VALID) & runs["run"].isin(kernels["run"])])
    own = kernels[kernels["run"].isin(with_kernels["run"])]
    for name, rows in own.groupby("kernel", sort=False):
        times = rows["mean_step_s"] if (rows["mean_step_s"] > 0).all() else rows["max_s"]
        yield ("kernel", name), times[times > 0].to_numpy(float)


def regressions(table: pd.DataFrame, limit_percent: float) -> pd.DataFrame:
    """The rows that fail a limit: surely slower by more, or with no interval to tell by.

    A kernel that only one study has is no failure: the step's own row covers it.
    """
    renamed = (table["kind"] == "kernel") & (table[["a_blocks", "b_blocks"]].min(axis=1) == 0)
    return table[(table["ci_low"] > limit_percent) | (table["ci_low"].isna() & ~renamed)]
