"""What each profiler costs, from the ratio of its time to the baseline's in the same block."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..store.format import BASELINE, SECOND_BASELINE, VALID
from .cases import IDENTITY, by_case
from .intervals import (
    Interval,
    blocks_to_resolve,
    is_skewed,
    mean_interval,
    percent_interval,
)

# An arm that uses more than this share of a core while asleep disturbs the arm that is awake.
BUSY_ASLEEP = 0.01

COLUMNS = [
    *IDENTITY,
    *("profiler", "status", "reason", "method", "basis", "blocks", "percent", "ci_low", "ci_high"),
    *("median_percent", "warm_excess_s", "blocks_to_resolve", "steps", "run_s", "mpi_calls_per_s"),
    *("startup_s", "startup_error_s", "shutdown_s", "shutdown_error_s"),
    *("total_percent", "total_error_percent", "memory_bytes", "output_bytes", "warnings"),
]


def overhead(runs: pd.DataFrame, turns: pd.DataFrame) -> pd.DataFrame:
    """One row for each case and profiler, the second baseline included.

    docs/statistics.md defines the columns. Only "ok" and "unverified" rows have numbers.
    """
    by_run = dict(list(turns.groupby("run")))
    rows = []
    for identity, group in by_case(runs):
        for profiler in group.iloc[0]["compared"]:
            rows.append(identity | {"profiler": profiler} | _arm(profiler, group, by_run))
    return pd.DataFrame(rows, columns=COLUMNS)


def pairs(runs: pd.DataFrame, profiler: str, method: str) -> pd.DataFrame:
    """One case's blocks in which both the arm and the baseline (columns `*_base`) are valid."""
    runs = runs[runs["method"] == method]
    disturbed = runs["block"].isin(runs["block"][runs["asleep_cpu_share"] > BUSY_ASLEEP])
    valid = runs[runs["status"].isin(VALID) & ~disturbed]
    arm, baseline = (valid[valid["profiler"] == name] for name in (profiler, BASELINE))
    return arm.merge(baseline, on="block", suffixes=("", "_base")).sort_values("block")


def log_ratios(paired: pd.DataFrame, turns: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For each block, ln(arm / baseline) of total and of median time, and the warm-step excess."""
    rows = []
    for pair in paired.itertuples():
        if pair.method == "launches":
            stepped = np.isfinite(pair.loop_s + pair.loop_s_base) and pair.steps == pair.steps_base
            total = pair.loop_s / pair.loop_s_base if stepped else pair.wall_s / pair.wall_s_base
            median = pair.step_s / pair.step_s_base
            rows.append((math.log(total), math.log(median), math.nan, stepped))
        elif pair.run in turns and pair.run_base in turns:
            both = turns[pair.run].merge(turns[pair.run_base], on=["turn", "steps", "warm_steps"])
            if both["steps"].sum():
                rows.append((*_compare_turns(both), True))
    return pd.DataFrame(rows, columns=["total", "median", "warm_excess_s", "stepped"])


def _compare_turns(both: pd.DataFrame) -> tuple[float, float, float]:
    timed = both[both["steps"] > 0]
    arm, base = timed["total_s_x"], timed["total_s_y"]
    warm_steps = both["warm_steps"].sum() or math.nan
    warm_excess_s = (both["warm_s_x"] - both["warm_s_y"]).sum() / warm_steps
    per_step_s = (arm - base).sum() / timed["steps"].sum()
    return math.log(arm.sum() / base.sum()), np.log(arm / base).median(), warm_excess_s - per_step_s


def _arm(profiler: str, runs: pd.DataFrame, turns: dict[str, pd.DataFrame]) -> dict[str, Any]:
    own = runs[runs["profiler"] == profiler]
    why_launches = next((reason for reason in own["why_launches"][::-1] if reason), "")
    method = "launches" if why_launches else "turns"
    ratios = log_ratios(pairs(runs, profiler, method), turns)
    row: dict[str, Any] = {"method": method, "blocks": len(ratios), "warnings": []}

    spoilt = own[~own["status"].isin(VALID)]
    given_up = len(spoilt) and spoilt["block"].max() == own["block"].max()
    if given_up or len(ratios) < 2:
        return row | _no_number(spoilt, runs, len(ratios))

    last = own.iloc[-1]
    per_step = percent_interval(ratios["total"], last["pilot_blocks"])
    unverified = own["reason"][own["status"] == "unverified"]
    reasons = [*unverified[:1], *([f"whole launches: {why_launches}"] if why_launches else [])]
    launches = pairs(runs, profiler, "launches")
    row |= {
        "status": "unverified" if len(unverified) else "ok",
        "reason": "; ".join(reasons),
        "basis": "steps" if ratios["stepped"].all() else "wall",
        "percent": per_step.estimate,
        "ci_low": per_step.low,
        "ci_high": per_step.high,
        "median_percent": 100 * math.expm1(ratios["median"].mean()),
        "warm_excess_s": ratios["warm_excess_s"].mean(),
        "steps": last["steps"],
    }
    if per_step.low <= 0 <= per_step.high:
        row["blocks_to_resolve"] = blocks_to_resolve(ratios["total"])
    row |= _whole_run(launches, per_step, row["basis"])
    row["warnings"] = [
        *dict.fromkeys(note for notes in own["notes"] for note in notes),
        *_warnings(profiler, per_step, ratios, log_ratios(launches, {}), last, len(spoilt)),
    ]
    return row


def _no_number(spoilt: pd.DataFrame, runs: pd.DataFrame, blocks: int) -> dict[str, str]:
    if len(spoilt):
        return {"status": spoilt.iloc[-1]["status"], "reason": spoilt.iloc[-1]["reason"]}
    baseline = runs[(runs["profiler"] == BASELINE) & ~runs["status"].isin(VALID)]
    if len(baseline):
        last = baseline.iloc[-1]
        return {"status": last["status"], "reason": f"the baseline: {last['reason']}"}
    return {"status": "invalid", "reason": f"{blocks} finished block(s); an interval needs 2"}


def _whole_run(launches: pd.DataFrame, per_step: Interval, basis: str) -> dict[str, float]:
    """Start-up, shutdown, memory and output from plain launches, and all costs together."""

    def added(name: str) -> Interval:
        return mean_interval((launches[name] - launches[f"{name}_base"]).dropna())

    startup, shutdown = added("startup_s"), added("shutdown_s")
    run_s, loop_s = launches["wall_s_base"].mean(), launches["loop_s_base"].mean()
    total, error = per_step.estimate, per_step.half_width
    if basis == "steps":
        total = (total * loop_s + 100 * (startup.estimate + shutdown.estimate)) / run_s
        ends_s = math.hypot(startup.half_width, shutdown.half_width)
        error = math.hypot(error * loop_s, 100 * ends_s) / run_s
    calls_per_rank = (launches["mpi_calls"].astype(float) / launches["ranks"]).mean()
    return {
        "startup_s": startup.estimate,
        "startup_error_s": startup.half_width,
        "shutdown_s": shutdown.estimate,
        "shutdown_error_s": shutdown.half_width,
        "total_percent": total,
        "total_error_percent": error,
        "run_s": run_s,
        "mpi_calls_per_s": calls_per_rank / (loop_s if basis == "steps" else run_s),
        "memory_bytes": added("memory_bytes").estimate,
        "output_bytes": launches["output_bytes"].mean(),
    }


def _warnings(
    profiler: str,
    per_step: Interval,
    ratios: pd.DataFrame,
    launch_ratios: pd.DataFrame,
    last: pd.Series,
    spoilt: int,
) -> Iterator[str]:
    if profiler == SECOND_BASELINE and (per_step.low > 0 or per_step.high < 0):
        yield (
            "The two baselines differ, as they will by chance in one study of twenty. "
            "Trust no overhead smaller than their difference."
        )
    elif per_step.high < 0:
        yield "It is faster than the baseline: by chance, or because the tool changes the program."
    if is_skewed(ratios["total"]):
        yield "The blocks' ratios are skewed, so the interval may cover less than 95% of the time."
    by_launches = percent_interval(launch_ratios["total"])
    if by_launches.low > per_step.high or by_launches.high < per_step.low:
        yield (
            f"Turns disagree with whole launches, which give {by_launches.estimate:+.1f}% "
            f"({by_launches.low:+.1f} to {by_launches.high:+.1f}%)."
        )
    reached = 100 * per_step.half_width / (100 + per_step.estimate)
    if last["precision"] and reached > last["precision"]:
        yield f"The precision asked for, ±{last['precision']:g}%, was not reached."
    if spoilt:
        yield f"{spoilt} run(s) failed or were invalid, and their blocks are left out."


def gate(table: pd.DataFrame, limit_percent: float) -> list[str]:
    """Why the `overhead` table fails a limit: an arm is surely above it, or has no number."""
    return [
        f"{row.profiler} costs at least {row.ci_low:.2f}%, above the limit of {limit_percent:g}%"
        if row.status in VALID
        else f"{row.profiler} has no number ({row.status})"
        for row in table[table["profiler"] != SECOND_BASELINE].itertuples()
        if row.status not in VALID or row.ci_low > limit_percent
    ]
