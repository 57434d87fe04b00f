"""Each kernel's time in each step, in the two layouts of `kernels/time_s`: an array of every rank,
step and kernel; or, where that would be mostly zeros, a group of the samples that were taken."""

import math
from collections.abc import Iterator

import h5py
import numpy as np

Times = h5py.Dataset | h5py.Group
SPARSE = {"step": "i4", "kernel": "i4", "calls": "i8", "time_s": "f8"}


def of_rank(kernels: h5py.Group, rank: int) -> tuple[np.ndarray, ...]:
    """The columns that SPARSE names."""
    times = kernels["time_s"]
    if isinstance(times, h5py.Group):
        first, end = times["first"][rank : rank + 2]
        return tuple(times[name][first:end] for name in SPARSE)
    calls = kernels["calls"][rank]
    step, kernel = np.nonzero(calls)
    return step, kernel, calls[step, kernel], times[rank][step, kernel]


def sparse_stepping(times: h5py.Group, loop: range, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """As read.stepping_times, reading about `rows` samples at a time."""
    ranks, _, kernels = map(int, times.attrs["shape"])
    steps = len(loop)
    skipped, means = int(steps > 1), np.zeros((ranks, kernels))
    cells, slowest = np.empty(0, np.int64), np.empty(0)
    for rank, place, kernel, time_s in _pieces(times, rows):
        step = place - loop.start
        later = (skipped <= step) & (step < steps)
        np.add.at(means, (rank[later], kernel[later]), time_s[later] / (steps - skipped))
        inside = (step >= 0) & (step < steps)
        met = kernel[inside].astype(np.int64) * steps + step[inside]
        cells, where = np.unique(np.concatenate([cells, met]), return_inverse=True)
        found, slowest = np.concatenate([slowest, time_s[inside]]), np.zeros(len(cells))
        np.maximum.at(slowest, where, found)

    # The median of a kernel that ran in under half of the steps is zero.
    medians, edges = np.zeros(kernels), np.searchsorted(cells, np.arange(kernels + 1) * steps)
    for often in np.flatnonzero(np.diff(edges) >= math.ceil(steps / 2)):
        taken = slowest[edges[often] : edges[often + 1]]
        medians[often] = np.median(np.pad(taken, (0, steps - len(taken))))
    return medians, means


def _pieces(times: h5py.Group, rows: int) -> Iterator[tuple[np.ndarray, ...]]:
    first = times["first"][()]
    for begin in range(0, first[-1], rows):
        end = min(begin + rows, first[-1])
        rank = np.searchsorted(first, np.arange(begin, end), "right") - 1
        yield rank, *(times[name][begin:end] for name in ("step", "kernel", "time_s"))
