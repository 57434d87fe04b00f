"""Each kernel's times in one run, over its ranks and steps."""

from collections.abc import Iterator

import h5py
import numpy as np

from ..core import Columns, Run
from . import datasets, format, kernel_steps
from .datasets import columns, decoded, main_steps, slabs, whole


def stepping_times(times: kernel_steps.Times, steps: range) -> tuple[np.ndarray, np.ndarray]:
    """By kernel, the median step of the slowest rank; and by rank and kernel, the mean step.

    The mean leaves out the first step, in which ranks wait for each other's start-up.
    """
    if isinstance(times, h5py.Group):
        return kernel_steps.sparse_stepping(times, steps, datasets.SLAB_VALUES)
    slowest, means = np.zeros((len(steps), times.shape[2])), []
    for slab in slabs(times):
        own = slab[:, steps.start : steps.stop]
        slowest = np.maximum(slowest, own.max(axis=0))
        means.append(own[:, int(len(steps) > 1) :].mean(axis=1))
    return np.median(slowest, axis=0), np.concatenate(means)


def _mpi_shares(file: h5py.File, names: Columns, totals_s: np.ndarray) -> np.ndarray:
    """By rank and kernel, the share of its time in MPI calls, after the first step."""
    calls = columns(file["tables/mpi_sizes"])
    places = {name: place for place, name in enumerate(names["name"])}
    kernels = np.array([places.get(region, -1) for region in calls["region"]], int)
    parents = np.array([places.get(parent, -1) for parent in names["parent"]], int)
    is_first = calls["phase"] == "first step"
    mpi_s, first_s = np.zeros(totals_s.shape), np.zeros(totals_s.shape)
    # A call counts for the region that it is in, and for each region around that one.
    for _ in parents:
        if not (inside := kernels >= 0).any():
            break
        for sums, rows in ((mpi_s, inside & ~is_first), (first_s, inside & is_first)):
            np.add.at(sums, (calls["rank"][rows], kernels[rows]), calls["time_s"][rows])
        kernels = np.where(inside & (parents[kernels] != kernels), parents[kernels], -1)
    return (mpi_s / (totals_s - first_s).clip(1e-15)).clip(0, 1)


def _critical_s(by_rank: np.ndarray, mpi_shares: np.ndarray) -> np.ndarray:
    """Each kernel's time on the rank that the others wait for.

    That is the most computing of any rank, plus the least time in MPI, since the rank that comes to
    a call last does not wait in it.
    """
    mpi_s = by_rank * mpi_shares
    return (by_rank - mpi_s).max(axis=0) + mpi_s.min(axis=0)


def _step_by_step(
    times: h5py.Dataset,
    steps: range,
    mean_s: np.ndarray,
    mpi_shares: np.ndarray,
    outer: np.ndarray,
    run: Run,
) -> np.ndarray:
    """As `_critical_s` of the mean step, where another rank may be the slow one in each step.

    A rank that is slow in one step delays the others only if they wait for it. So its extra time
    is moved to its kernel from the waits, in other kernels or in none, and is limited by them.
    """
    counted, first = slice(steps.start + (len(steps) > 1), steps.stop), 0
    most, least = np.array(0.0), np.array(np.inf)
    for slab in slabs(times):
        shares, first = mpi_shares[first : first + len(slab), None], first + len(slab)
        most = np.maximum(most, (slab[:, counted] * (1 - shares)).max(axis=0))
        least = np.minimum(least, (slab[:, counted] * shares).min(axis=0))
    computing_s, mpi_s = (mean_s * (1 - mpi_shares)).max(axis=0), (mean_s * mpi_shares).min(axis=0)
    extra_s, waiting_s = most.mean(axis=0) - computing_s, mpi_s - least.mean(axis=0)

    def part(wanted_s: float, of: np.ndarray) -> np.ndarray:
        return of * np.clip(wanted_s / max(of[outer].sum(), 1e-15), 0, 1)

    unmarked_s = max(0.0, run.times.mean_step_s - (computing_s + mpi_s)[outer].sum())
    added_s = part(unmarked_s + waiting_s[outer].sum(), extra_s)
    return computing_s + added_s + mpi_s - part(added_s[outer].sum() - unmarked_s, waiting_s)


def over_kernels(file: h5py.File, run: Run) -> Columns:
    names = decoded(whole(file, "kernels/names", format.KERNEL))
    totals = whole(file, "kernels/totals", format.TOTAL)
    step_s = mean_step_s = critical_step_s = np.full(len(names["name"]), np.nan)
    by_rank = totals["time_s"]
    has_calls = "mpi_sizes" in run.tables
    mpi_shares = _mpi_shares(file, names, by_rank) if has_calls else np.zeros(by_rank.shape)
    if run.times.steps:
        times, steps = file["kernels/time_s"], main_steps(file, run.times.loop)
        step_s, stepped = stepping_times(times, steps)
        mean_step_s, critical_step_s = stepped.mean(axis=0), _critical_s(stepped, mpi_shares)
        if has_calls and isinstance(times, h5py.Dataset):
            outer = ~np.isin(names["parent"], names["name"]) | (names["parent"] == names["name"])
            critical_step_s = _step_by_step(times, steps, stepped, mpi_shares, outer, run)
        by_rank = np.where(stepped.any(axis=0), stepped, by_rank)
    return {
        "kernel": names["name"],
        "parent": names["parent"],
        "calls": totals["calls"].sum(axis=0),
        "total_s": totals["time_s"].sum(axis=0),
        "self_s": totals["self_s"].sum(axis=0),
        "min_s": totals["time_s"].min(axis=0),
        "max_s": totals["time_s"].max(axis=0),
        "imbalance": by_rank.max(axis=0) / by_rank.mean(axis=0).clip(1e-15),
        "step_s": step_s,
        "mean_step_s": mean_step_s,
        "critical_step_s": critical_step_s,
        "critical_s": _critical_s(totals["time_s"], mpi_shares),
        **dict(_kernel_measurements(run, names["name"])),
    }


def _kernel_measurements(run: Run, kernels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each further measurement's name, and its sum over the ranks for each kernel."""
    for name in run.tables:
        column = name.removeprefix(format.KERNEL_MEASUREMENT)
        if column == name or column in format.KERNEL_COLUMNS:
            continue
        rows = run.tables[name]
        if {"kernel", "value"} <= rows.keys() and rows["value"].dtype.kind in "iuf":
            own = (rows["value"][rows["kernel"] == kernel] for kernel in kernels)
            yield column, np.array([values.sum() if len(values) else np.nan for values in own])
