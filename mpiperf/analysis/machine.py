"""The machine's constants at each layout, from the probes' table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core import Run
from ..core.case import Conditions

CONSTANTS = [
    *("memory_bytes_per_s", "flops_per_s", "latency_s"),
    *("message_bytes_per_s", "alltoall_s"),
]
ALLTOALL_BYTES = 1 << 20

# The probe that prices a call, by how its name begins. Receives and waits cost nothing more.
_PRICED_AS = {
    "alltoall": ("alltoall", "allgather", "gather", "scatter", "neighbor"),
    "allreduce": ("allreduce", "reduce", "bcast", "barrier", "scan", "exscan"),
    "exchange": (
        "send",
        "ssend",
        "bsend",
        "rsend",
        "psend",
        *(
            "put",
            "get",
            "accumulate",
            "rput",
            "rget",
            "raccumulate",
            "fetch_and_op",
            "compare_and_swap",
        ),
    ),
}


UNPROBED = pd.DataFrame(columns=["run", "probe", "bytes", "flops", "time_s"])


def by_conditions(
    runs: Sequence[Run], probes: pd.DataFrame
) -> dict[tuple[str, Conditions], pd.DataFrame]:
    """By study and conditions, each probe launch's operations with their slowest rank's time."""
    if probes.empty:
        return {}
    times = probes.groupby(["run", "probe", "bytes", "flops"], as_index=False)["time_s"].max()
    probed: dict[tuple[str, Conditions], list[str]] = {}
    for run in (run for run in runs if "machine" in run.tables):
        probed.setdefault((run.study, run.case.conditions), []).append(run.id)
    return {place: times[times["run"].isin(ids)] for place, ids in probed.items()}


def cost_s(operations: pd.DataFrame, probe: str, size: float) -> float:
    """One layout's time for an operation of `size` bytes; NaN if it was not probed.

    It is linear between the probed sizes, and in proportion beyond the largest.
    """
    curve = operations[operations["probe"] == probe].groupby("bytes")["time_s"].median()
    if curve.empty:
        return np.nan
    sizes = curve.index.to_numpy(float)
    return float(np.interp(size, sizes, curve.to_numpy(float)) * max(1.0, size / sizes[-1]))


def rates(operations: pd.DataFrame, probe: str, work: str) -> pd.Series:
    """Bytes or flops per second, in each probe launch."""
    rows = operations[operations["probe"] == probe]
    return rows[work] / rows["time_s"]


def of_layout(operations: pd.DataFrame) -> dict[str, float]:
    """Medians over the probe launches. Rates are those of one rank, with all ranks busy."""
    if operations.empty:
        return dict.fromkeys(CONSTANTS, np.nan)
    largest = operations.loc[operations["probe"] == "exchange", "bytes"].max()
    return {
        "memory_bytes_per_s": rates(operations, "memory", "bytes").median(),
        "flops_per_s": rates(operations, "compute", "flops").median(),
        "latency_s": cost_s(operations, "exchange", 0),
        "message_bytes_per_s": largest / cost_s(operations, "exchange", largest),
        "alltoall_s": cost_s(operations, "alltoall", ALLTOALL_BYTES),
    }


def communication_s(operations: pd.DataFrame, calls: pd.DataFrame) -> float:
    """Counted calls times their probed costs. `calls` has name, calls and bytes."""
    total = 0.0
    for name, count, size in calls[["name", "calls", "bytes"]].itertuples(index=False):
        stem = name.lower().removeprefix("mpi_")
        if stem.endswith("_init"):
            continue  # a persistent request is counted when it is started, as its plain call
        stems = (stem, stem.removeprefix("i"))  # a call that does not block costs the same
        for probe, beginnings in _PRICED_AS.items():
            if any(spelling.startswith(beginnings) for spelling in stems):
                total += count * cost_s(operations, probe, size / count)
    return total
