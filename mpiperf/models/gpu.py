"""A GPU run's host and device times, side by side."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from ..store.results import Results
from .cases import by_case, timing_runs


def by_case_with(results: Results, table: str) -> Iterator[tuple[dict[str, Any], Results]]:
    """Each case whose runs stored `table`, with the runs that give its times."""
    having = results.valid[results.valid["tables"].map(lambda names: table in names).astype(bool)]
    for case, runs in by_case(having):
        if len(timed := timing_runs(runs)):
            yield case, replace(results, runs=timed)


def clocks(kernels: pd.DataFrame) -> pd.DataFrame:
    """From the table `gpu_kernels`: for each kernel, the mean over ranks and runs."""
    columns = ["calls", "host_s", "device_s", "first_s"]
    return kernels.groupby("kernel", sort=False)[columns].mean().reset_index()


def step_clocks(steps: pd.DataFrame) -> dict[str, float]:
    """From the table `gpu_steps`: the median step by each clock, and the first step."""
    slowest = steps.groupby(["run", "step"])[["host_s", "device_s"]].max()
    return {
        "calls": slowest.index.get_level_values("step").nunique(),
        "host_s": slowest["host_s"].median(),
        "device_s": slowest["device_s"].median(),
        "first_s": slowest.xs(0, level="step")["device_s"].mean(),
        "total_s": slowest["device_s"].groupby("run").sum().mean(),
    }
