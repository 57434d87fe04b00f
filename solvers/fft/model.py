"""Where a distributed FFT's step goes, and which part decides between two variants.

It needs runs whose app marked the regions `part:fft`, `part:packing` and so on.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mpiperf import Results, intervals

PART = "part:"
PARTS = ("fft", "packing", "exchange", "waiting", "pointwise", "other")
FACTORS = ("fft", "engine", "exchange", "process_grid")

Case = dict[str, Any]


def breakdown(results: Results) -> pd.DataFrame:
    """One row for each case: the mean step and its parts, each with its 95% half-width."""
    rows = []
    for case, blocks in results.once(_samples):
        sharpest = _sharpest(blocks)
        row = case | {"blocks": len(sharpest)}
        for name, seconds in sharpest.items():
            interval = intervals.mean_interval(seconds)
            row |= {f"{name}_s": interval.estimate, f"{name}_error_s": interval.half_width}
        rows.append(row)
    return pd.DataFrame(rows)


def comparisons(results: Results) -> pd.DataFrame:
    """One row for each two variants of one problem and layout, from the blocks that both have.

    Two variants differ in one factor, or in both algorithm and engine. `percent` is the slower's
    step against the faster's, and each part's column is what it adds to the slower. `decided_by`
    lists the parts that may be the largest cause; it is empty if the steps are not told apart.
    """
    groups: dict[str, list[tuple[Case, pd.DataFrame]]] = {}
    for case, blocks in results.once(_samples):
        groups.setdefault(repr(problem(case) | {"case": None}), []).append((case, blocks))

    rows = []
    for group in groups.values():
        for (a, a_blocks), (b, b_blocks) in combinations(group, 2):
            factors = [name for name in FACTORS if a["params"].get(name) != b["params"].get(name)]
            a_blocks, b_blocks = map(_sharpest, a_blocks.align(b_blocks, join="inner"))
            if a_blocks.empty or not (len(factors) == 1 or factors == ["fft", "engine"]):
                continue
            if np.log(b_blocks["step"] / a_blocks["step"]).mean() < 0:
                a, b, a_blocks, b_blocks = b, a, b_blocks, a_blocks
            pair = {"faster": variant(a), "slower": variant(b), "factors": factors}
            rows.append(problem(a) | pair | _difference(a_blocks, b_blocks))
    return pd.DataFrame(rows).drop(columns="case", errors="ignore")


def variant(case: Mapping[str, Any]) -> dict[str, Any]:
    return {name: case["params"][name] for name in FACTORS if name in case["params"]}


def problem(case: Case) -> Case:
    """A case without its variant."""
    return case | {"params": {k: v for k, v in case["params"].items() if k not in FACTORS}}


def _samples(results: Results) -> list[tuple[Case, pd.DataFrame]]:
    """Each variant, and by block its step and parts: means over ranks, so that they add up."""
    kernels, names = results.kernels, [PART + name for name in PARTS]
    marked = kernels[kernels["kernel"].isin(names)].dropna(subset="mean_step_s")
    if marked.empty:
        return []
    whole = kernels[~kernels["kernel"].isin(names)].groupby("run")["mean_step_s"].sum()
    runs = results.runs["run"]
    split = runs[runs.isin(marked["run"]) & runs.isin(whole.index[whole > 0])]
    found = []
    for case, own in results.select(split).by_variant():
        times = pd.DataFrame([_mean_step(own, run) for run in own.runs.itertuples()])
        parts = times.reindex(columns=names).fillna(0.0).set_axis(list(PARTS), axis=1)
        step = times.drop(columns=names, errors="ignore").sum(axis=1)
        parts["other"] = step - parts.sum(axis=1)
        parts.insert(0, "step", step)
        keys = [own.runs[key].to_numpy() for key in ("method", "block")]
        found.append((case, parts.groupby(keys).mean()))
    return found


def _sharpest(blocks: pd.DataFrame) -> pd.DataFrame:
    by_turns = blocks.index.get_level_values(0) == "turns"
    return blocks[by_turns] if by_turns.any() else blocks


def _mean_step(results: Results, run: Any) -> pd.Series:
    """Each region's time in a step."""
    if run.method != "turns":
        kernels = results.kernels
        return kernels[kernels["run"] == run.run].set_index("kernel")["mean_step_s"]
    # A turn's first step refills the caches, which the other variants have just used.
    samples = pd.concat(results.samples(run.run))
    counted = samples[samples["counted"].astype(bool)].groupby("kernel")["time_s"]
    return counted.sum().drop("") / counted.size()[""]


def _difference(faster: pd.DataFrame, slower: pd.DataFrame) -> dict[str, Any]:
    step = intervals.Paired(slower["step"], faster["step"]).percent()
    added = (slower - faster)[list(PARTS)]
    ranked = added.mean().sort_values(ascending=False)
    largest = added[ranked.index[0]]
    causes = [
        name
        for name, seconds in ranked.items()
        if seconds > 0 and not intervals.Paired(largest, added[name]).difference().low > 0
    ]
    return {
        "blocks": len(added),
        **dict(zip(("percent", "ci_low", "ci_high"), step, strict=True)),
        **{f"{name}_s": ranked[name] for name in PARTS},
        "decided_by": causes if step.low > 0 else [],
    }
