"""Where each tool's cost falls, whether it changes the picture, and which tools fit a budget.

Every figure is a difference between two arms in the same block, and the sample is the block.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..store.format import BASELINE, SECOND_BASELINE, VALID
from .cases import by_case
from .intervals import Interval, mean_interval
from .overhead import pairs

DEFAULT_BUDGET_PERCENT = 5.0

_WHO = ["study", "case", "profiler", "reference", "method", "blocks"]
_SHIFT = ["share_percent", "shift_points", "shift_low", "shift_high", "differs"]
KERNEL_COLUMNS = [
    *_WHO,
    "kernel",
    "per",
    "time_s",
    "added_s",
    "added_low_s",
    "added_high_s",
    *_SHIFT,
]
MPI_COLUMNS = [*_WHO, *_SHIFT]
ADVICE_COLUMNS = [
    *("study", "case", "profiler", "budget_percent", "verdict"),
    *("percent", "ci_low", "ci_high", "shortest_run_s"),
]


def kernel_costs(runs: pd.DataFrame, kernels: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """For each arm with timers and each kernel: the time added, and the shift in its share.

    `costs` is the `overhead` table. An arm's intervals hold for all its kernels at once, at 95%:
    one of thirty plain intervals would miss by chance, and blame that kernel.
    """
    rows = []
    for who, paired in _against_lightest(runs, kernels, costs, "timers", ("turns", "launches")):
        stepped = bool(paired["loop_s"].notna().all() and paired["loop_s_base"].notna().all())
        (time, share), (usual, usual_share) = (
            _kernel_times(paired, kernels, suffix, stepped) for suffix in ("", "_base")
        )
        # A kernel that some block lacks cannot be paired.
        names = [name for name in usual.dropna(axis=1) if name in time.dropna(axis=1)]
        names = [name for name in names if usual[name].any()]
        for name in names:
            added = _joint_interval(time[name] - usual[name], len(names))
            shift = _joint_interval(share[name] - usual_share[name], len(names))
            rows.append(
                who
                | {
                    "kernel": name,
                    "per": "step" if stepped else "run",
                    "time_s": usual[name].mean(),
                }
                | dict(zip(("added_s", "added_low_s", "added_high_s"), added, strict=True))
                | _shift(usual_share[name].mean(), shift)
            )
    return pd.DataFrame(rows, columns=KERNEL_COLUMNS)


def mpi_shares(runs: pd.DataFrame, mpi: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """For each MPI tool: the share of the run that it puts in MPI, less the lightest tool's.

    Only plain launches serve, since a tool's clock runs on while its arm sleeps.
    """
    by_run = {
        run: calls.groupby("name")[["calls", "time_s"]].sum() for run, calls in mpi.groupby("run")
    }
    rows = []
    for who, paired in _against_lightest(runs, mpi, costs, "mpi", ("launches",)):
        shares = []
        for pair in paired.itertuples():
            usual, own = by_run[pair.run_base], by_run[pair.run]
            # Calls that are rarer than steps are the set-up's, and wait mostly for other ranks.
            names = usual.index[usual["calls"] >= pair.steps_base]
            if len(names):
                # A tool's totals include the set-up. Its own start and end would only dilute them.
                run_s = pair.wall_s_base + pair.loop_s - pair.loop_s_base
                run_s = run_s if math.isfinite(run_s) else pair.wall_s
                own_s, usual_s = own["time_s"].reindex(names).sum(), usual["time_s"][names].sum()
                shares.append((own_s / run_s / pair.ranks, usual_s / pair.wall_s_base / pair.ranks))
        if len(shares) > 1:
            share, usual_share = 100 * np.array(shares).T
            rows.append(who | _shift(usual_share.mean(), mean_interval(share - usual_share)))
    return pd.DataFrame(rows, columns=MPI_COLUMNS)


def advice(runs: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """Each measured arm against its study's budget, cheapest first.

    verdict: "fits" if its whole interval is within the budget, "exceeds" if wholly beyond it, else
        "undecided"; or "unverified", since a tool that is not attached would fit any budget.
    shortest_run_s: from this length of run on, start-up and shutdown fit the budget too.
    """
    stated = runs.reindex(columns=["study", "overhead_budget"]).dropna()
    budgets = dict(zip(stated["study"], stated["overhead_budget"], strict=True))
    rows = []
    for row in _measured(costs).sort_values("ci_high").to_dict("records"):
        budget = budgets.get(row["study"], DEFAULT_BUDGET_PERCENT)
        verdict, shortest_s = "exceeds" if row["ci_low"] > budget else "undecided", math.nan
        if row["status"] != "ok" and verdict != "exceeds":
            verdict = "unverified"
        elif row["ci_high"] <= budget:
            verdict = "fits"
            ends_s = row["startup_s"] + row["shutdown_s"] if row["basis"] == "steps" else math.nan
            spare = (budget - max(row["percent"], 0)) / 100
            shortest_s = np.maximum(ends_s, 0) / spare if spare else math.nan
        rows.append(
            row | {"budget_percent": budget, "verdict": verdict, "shortest_run_s": shortest_s}
        )
    return pd.DataFrame(rows, columns=ADVICE_COLUMNS)


def _measured(costs: pd.DataFrame) -> pd.DataFrame:
    return costs[costs["status"].isin(VALID) & (costs["profiler"] != SECOND_BASELINE)]


def _against_lightest(
    runs: pd.DataFrame,
    data: pd.DataFrame,
    costs: pd.DataFrame,
    usual: str,
    methods: tuple[str, ...],
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each arm that has rows in `data`, paired by block with the lightest such arm.

    That is `usual` where it ran: among cheap arms, the lowest estimate would be chosen by noise.
    """
    costs = _measured(costs)
    for identity, group in by_case(runs):
        where = {key: identity[key] for key in ("study", "case")}
        own = costs[(costs["study"] == where["study"]) & (costs["case"] == where["case"])]
        arms = own[own["profiler"].isin(group["profiler"][group["run"].isin(data["run"])])]
        if len(arms) < 2:
            continue
        by_cost = list(arms.sort_values("percent")["profiler"])
        lightest = min(by_cost, key=lambda arm: (arm != usual, usual not in arm.split("+")))
        others = group[group["profiler"] != BASELINE]
        others = others.assign(profiler=others["profiler"].replace(lightest, BASELINE))
        for arm in arms["profiler"][arms["profiler"] != lightest]:
            for method in methods:
                paired = pairs(others, arm, method)
                paired = paired[
                    paired["run"].isin(data["run"]) & paired["run_base"].isin(data["run"])
                ]
                if len(paired) > 1:
                    who = {"profiler": arm, "reference": lightest, "method": method}
                    yield where | who | {"blocks": len(paired)}, paired
                    break


def _kernel_times(
    paired: pd.DataFrame, kernels: pd.DataFrame, suffix: str, stepped: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Blocks by kernels: the mean rank's time in a step (or a run), and its percentage."""
    run, ranks, loop_s, steps = (
        paired[name + suffix].to_numpy() for name in ("run", "ranks", "loop_s", "steps")
    )
    own = kernels[kernels["run"].isin(run)]

    def by_block(column: str) -> pd.DataFrame:
        table = own.pivot(index="run", columns="kernel", values=column).astype(float)
        return table.loc[run, own["kernel"].unique()].reset_index(drop=True)

    if stepped:
        time, whole_s = by_block("mean_step_s"), loop_s / (steps - 1)
    else:
        time, whole_s = (
            by_block("total_s").div(ranks, axis=0),
            by_block("self_s").sum(axis=1) / ranks,
        )
    return time, 100 * time.div(whole_s, axis=0)


def _joint_interval(differences: pd.Series, comparisons: int) -> Interval:
    """Student's t with Bonferroni's correction."""
    blocks, mean = len(differences), float(differences.mean())
    reach = stdtrit(blocks - 1, 1 - 0.025 / comparisons) * differences.std() / math.sqrt(blocks)
    return Interval(mean, mean - reach, mean + reach)


def _shift(share: float, shift: Interval) -> dict[str, Any]:
    return dict(zip(_SHIFT, (share, *shift, bool(shift.low > 0 or shift.high < 0)), strict=True))
