"""Each case's time, from its least disturbed arm."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ..store.format import BASELINE, SECOND_BASELINE, VALID
from .intervals import geometric_interval

IDENTITY = [
    *("study", "source", "case", "target", "params", "ranks", "nodes"),
    *("ranks_per_node", "emulated_nodes", "threads", "binding", "points"),
]

# The arms that disturb a program too little to matter, lightest first.
LIGHT_ARMS = (BASELINE, SECOND_BASELINE, "timers", "mpi", "timers+mpi")


def by_case(runs: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each case's identity, and its runs in the order in which they ran."""
    for _, study in runs.groupby("study", sort=False):
        for _, group in study.groupby("case"):
            first = group.iloc[0]
            yield (
                {name: first[name] for name in IDENTITY},
                group.sort_values("block", kind="stable"),
            )


def records_by_case(runs: pd.DataFrame) -> list[list[dict[str, Any]]]:
    """Each case's runs as `by_case` orders them, as dictionaries."""
    cases: dict[tuple[int, int], list[dict[str, Any]]] = {}
    for study, run in zip(pd.factorize(runs["study"])[0], runs.to_dict("records"), strict=True):
        cases.setdefault((study, run["case"]), []).append(run)
    return [sorted(cases[key], key=lambda run: run["block"]) for key in sorted(cases)]


def timing_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Of one case's runs, those that give its time: valid whole launches of the lightest arm."""
    plain = runs[runs["status"].isin(VALID) & (runs["method"] == "launches")]
    arms = list(plain["profiler"])
    lightest = next((arm for arm in (*LIGHT_ARMS, *arms) if arm in arms), None)
    return plain[plain["profiler"] == lightest]


def mean_step_s(runs: pd.DataFrame) -> pd.Series:
    """The slowest rank's mean step after step 0; the only step, if there is no other."""
    return (runs["loop_s"] / (runs["steps"] - 1)).fillna(runs["step_s"])


def circumstances(provenance: Mapping[str, Any]) -> dict[str, str]:
    """What tells two runs apart when their program, parameters and layout do not.

    Nodes of one kind are one machine, whatever their host names.
    """
    gpus = "".join(f", {gpu}" for gpu in dict.fromkeys(provenance["gpus"]))
    return {
        "machine": f"{provenance['cpus']} × {provenance['cpu']}{gpus}",
        "mpi": provenance["mpi_library"],
        "command": shlex.join(provenance["spec"].get("command", ())),
    }


def placement(case: Mapping[str, Any]) -> str:
    """Nodes × ranks on each. Nodes that are only parts of one host always say so."""
    if case["emulated_nodes"]:
        return f"{case['emulated_nodes']} × {case['ranks_per_node']} emulated on one host"
    return f"{case['nodes']} × {case['ranks_per_node']}"


def cases(runs: pd.DataFrame) -> pd.DataFrame:
    """One row for each case. Times are geometric means over blocks, with 95% intervals."""
    rows = []
    for identity, group in by_case(runs):
        timed, valid = timing_runs(group), group["status"].isin(VALID)
        row = identity | {"status": "ok", "reason": "", "runs": int(valid.sum())}
        if timed.empty:
            last = (group if valid.all() else group[~valid]).iloc[-1]
            row |= {"status": last["status"], "reason": last["reason"]}
        row |= {"blocks": len(timed), "profiler": next(iter(timed["profiler"]), "")}
        # Turns leave the median step as it is, so they add to its sample.
        same_arm = group[valid & group["profiler"].isin(timed["profiler"])]
        for name, sample in (("step", same_arm), ("wall", timed)):
            row |= geometric_interval(sample[f"{name}_s"].dropna()).columns(name, "_s")
        rows.append(row)
    return pd.DataFrame(rows)
