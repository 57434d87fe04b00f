"""Write one run's file, a few ranks at a time."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from typing import Protocol

import h5py
import numpy as np
from numpy.typing import ArrayLike

from ..core import Columns, Method, Profile, RankRow, Run, Tables
from ..core.activity import OTHERS, Activity
from ..core.run import SPAN_TABLE
from ..system.atomic import drafting
from . import format, kernel_steps
from .meta import to_meta
from .new_file import new_file

_NS = 1e-9
_CHUNK_VALUES = 1 << 16
_SLAB_VALUES = 1 << 20
_TABLE_RANKS = 64
_SMALL_CHUNK_BYTES, _CHUNK_ROWS = 4096, 256
# Kernels' steps are one array unless that is large, and has this many cells for each sample.
_SMALL_CELLS, _SPARSE_CELLS = 1 << 20, 16

_Samples = Iterator[tuple[np.ndarray, ...]]


class RankSource(Protocol):
    """What one rank left; rank/record.py has the fields of its arrays."""

    @property
    def rank(self) -> int: ...
    def row(self, timed: bool) -> RankRow: ...
    def steps(self) -> np.ndarray: ...
    def unstored(self) -> tuple[int, float]: ...
    def samples(self) -> np.ndarray: ...
    def regions(self) -> list[tuple[str, str]]: ...
    def tables(self) -> Mapping[str, Columns]: ...


def write_run(
    path: Path,
    run: Run,
    records: Sequence[RankSource],
    profiles: Sequence[Profile],
    even_if_invalid: bool = False,
) -> None:
    """Write the file whole or not at all. A run that is not valid keeps only its placement."""
    measured = run.is_valid or even_if_invalid
    with drafting(path) as draft, new_file(draft) as file:
        file.attrs.update(format=format.NAME, format_version=format.VERSION)
        file.create_dataset("meta", data=json.dumps(to_meta(run)), dtype=format.TEXT)
        file["ranks"] = np.array([_row(run, record, measured) for record in records], format.RANK)
        if measured:
            _write_samples(file, run, records, profiles)


def _row(run: Run, record: RankSource, measured: bool) -> RankRow:
    row = record.row(measured)
    return row if _has_own_times(run) else row._replace(startup_s=math.nan, shutdown_s=math.nan)


def _has_own_times(run: Run) -> bool:
    """Its ranks' times would mislead if a tool was on for half of them, or they awaited tokens."""
    return run.method not in (Method.SWITCH, Method.TOKENS)


def _write_samples(
    file: h5py.File, run: Run, records: Sequence[RankSource], profiles: Sequence[Profile]
) -> None:
    if entries := [astuple(entry) for profile in profiles for entry in profile.entries]:
        file["profile"] = np.array(entries, format.ENTRY)
    for profile in profiles:
        for name, columns in profile.tables.items():
            _append_table(file, name, columns)
    if run.method == Method.TOKENS:
        return
    if _has_own_times(run):
        _write_times(file, records, profiles)
    for first in range(0, len(records), _TABLE_RANKS):
        for name, columns in _gathered(records[first : first + _TABLE_RANKS]).items():
            # A switched run's span tells how long a shutdown takes after half of the calls.
            if _has_own_times(run) or name == SPAN_TABLE:
                _append_table(file, name, columns)


def _write_times(
    file: h5py.File, records: Sequence[RankSource], profiles: Sequence[Profile]
) -> None:
    steps = records[0].steps()
    if len(steps):
        file["steps/info"] = steps[["loop", "turn", "counted"]].astype(format.STEP)
        times = _by_rank(file, "steps/time_s", (len(records), len(steps)), "f8")
        for ranks in format.by_ranks(times, _SLAB_VALUES):
            taken = (record.steps() for record in records[ranks])
            times[ranks] = [(own["end"] - own["begin"]) * _NS for own in taken]
        if records[0].unstored()[0]:
            file["steps/unstored"] = np.array([r.unstored() for r in records], format.UNSTORED)
    _write_kernels(file, records, len(steps))
    sampled = [profile.tables for profile in profiles if "part_times" in profile.tables]
    if sampled and not len(steps) and "kernels" not in file:
        _write_functions(file, len(records), sampled[0])


def _gathered(records: Sequence[RankSource]) -> dict[str, Columns]:
    parts: dict[str, list[Columns]] = {}
    for record in records:
        for name, columns in record.tables().items():
            if rows := len(next(iter(columns.values()))):
                parts.setdefault(name, []).append({"rank": np.full(rows, record.rank), **columns})
    return {
        name: {column: np.concatenate([part[column] for part in own]) for column in own[0]}
        for name, own in parts.items()
    }


def _write_kernels(file: h5py.File, records: Sequence[RankSource], steps: int) -> None:
    # Ranks may meet regions in different orders, or not at all.
    parents: dict[str, str] = {}
    counts = []
    for record in records:
        regions, samples = record.regions(), record.samples()
        counts.append(int((samples["step"] >= 0).sum()))
        for number in np.flatnonzero(np.bincount(samples["region"])).tolist():
            parents.setdefault(*regions[number])
    if not parents:
        return
    column = {name: index for index, name in enumerate(parents)}
    file["kernels/names"] = np.array(list(parents.items()), format.KERNEL)

    shape = (len(records), steps, len(parents))
    totals = np.zeros((len(records), len(parents)), format.TOTAL)

    def in_steps(record: RankSource) -> tuple[np.ndarray, ...]:
        """Adds the rank's totals, and returns the columns that kernel_steps.SPARSE names."""
        samples, own = record.samples(), totals[record.rank]
        columns = np.array([column.get(name, -1) for name, _ in record.regions()], int)
        kernel, time_s = columns[samples["region"]], samples["time"] * _NS
        own["calls"] = np.bincount(kernel, samples["calls"], len(own))
        own["time_s"] = np.bincount(kernel, time_s, len(own))
        own["self_s"] = np.bincount(kernel, samples["self"] * _NS, len(own))
        inside = samples["step"] >= 0
        return samples["step"][inside], kernel[inside], samples["calls"][inside], time_s[inside]

    by_rank = map(in_steps, records)
    if not steps:
        list(by_rank)
    elif math.prod(shape) > max(_SMALL_CELLS, _SPARSE_CELLS * sum(counts)):
        _write_sparse(file, shape, counts, by_rank)
    else:
        _write_dense(file, shape, by_rank)
    file["kernels/totals"] = totals


def _write_dense(file: h5py.File, shape: tuple[int, ...], by_rank: _Samples) -> None:
    times = _by_rank(file, "kernels/time_s", shape, "f8")
    counts = _by_rank(file, "kernels/calls", shape, "i8")
    for ranks in format.by_ranks(times, _SLAB_VALUES):
        slab = (ranks.stop - ranks.start, *shape[1:])
        slab_times, slab_calls = np.zeros(slab), np.zeros(slab, "i8")
        for row, (step, kernel, calls, time_s) in enumerate(islice(by_rank, slab[0])):
            slab_times[row, step, kernel], slab_calls[row, step, kernel] = time_s, calls
        times[ranks], counts[ranks] = slab_times, slab_calls


def _write_sparse(
    file: h5py.File, shape: tuple[int, ...], counts: Sequence[int], by_rank: _Samples
) -> None:
    group, first = file.create_group("kernels/time_s"), np.cumsum([0, *counts])
    group.attrs["shape"], group["first"] = shape, first
    datasets = [
        group.create_dataset(name, (first[-1],), dtype)
        for name, dtype in kernel_steps.SPARSE.items()
    ]
    ranks = max(1, _SLAB_VALUES // max(1, *counts))
    for rank in range(0, len(counts), ranks):
        columns = map(np.concatenate, zip(*islice(by_rank, ranks), strict=True))
        for dataset, values in zip(datasets, columns, strict=True):
            dataset[first[rank] : first[rank] + len(values)] = values


def _write_functions(file: h5py.File, ranks: int, sampled: Tables) -> None:
    """A program with no marks has its computing functions as its kernels."""
    names, rows = sampled["part_names"], sampled["part_times"]
    kept = (names["activity"] == Activity.COMPUTING) & (names["name"] != OTHERS)
    totals = np.zeros((ranks, len(kept)), format.TOTAL)
    for field in ("time_s", "self_s"):
        totals[field][rows["rank"], rows["part"]] = rows["time_s"]
    if kept.any():
        file["kernels/names"] = np.array([(str(n), "") for n in names["name"][kept]], format.KERNEL)
        file["kernels/totals"] = totals[:, kept]


def _by_rank(file: h5py.File, name: str, shape: tuple[int, ...], dtype: str) -> h5py.Dataset:
    """A dataset whose first axis is the rank. Large ones are compressed."""
    options = {}
    if np.prod(shape) > _CHUNK_VALUES:
        steps = min(shape[1], max(1, _CHUNK_VALUES // int(np.prod(shape[2:]))))
        ranks = min(shape[0], max(1, _CHUNK_VALUES // 8 // math.prod(shape[1:])))
        options = {"chunks": (ranks, steps, *shape[2:]), "compression": 1, "shuffle": True}
    dataset = file.create_dataset(name, shape, dtype, **options)
    dataset.attrs["axes"] = ", ".join(("rank", "step", "kernel")[: len(shape)])
    dataset.attrs["units"] = "s" if name.endswith("_s") else "calls"
    return dataset


def _append_table(file: h5py.File, name: str, columns: Mapping[str, ArrayLike]) -> None:
    arrays = {column: np.asarray(cells) for column, cells in columns.items()}
    dtype = [(c, format.TEXT if a.dtype.kind in "UO" else a.dtype) for c, a in arrays.items()]
    rows = np.empty(len(next(iter(arrays.values()))), dtype)
    for column, array in arrays.items():
        rows[column] = array
    if not len(rows):
        return
    tables = file.require_group("tables")
    if name in tables and not np.can_cast(rows.dtype, tables[name].dtype):
        # An earlier rank's whole numbers must not cut this one's fractions.
        earlier = tables[name][()]
        del tables[name]
        _append_table(file, name, {c: np.concatenate([earlier[c], rows[c]]) for c in arrays})
        return
    if name not in tables:
        # A chunk is stored whole, and every run has several tables of a few rows.
        chunk = max(_SMALL_CHUNK_BYTES // rows.itemsize, min(len(rows), _CHUNK_ROWS))
        tables.create_dataset(name, (0,), rows.dtype, maxshape=(None,), chunks=(chunk,))
    table = tables[name]
    table.resize((len(table) + len(rows),))
    table[-len(rows) :] = rows
