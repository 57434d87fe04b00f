"""Open one run's file and boil it down, never holding all ranks' samples at once."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import h5py
import numpy as np

from ..core import CallOrder, Columns, Method, Run, RunTimes, Unreadable
from ..core.loops import main_loop
from ..core.run import LEAST_OFF_CORE_S, SPAN_TABLE
from ..stats.growth import step_growth
from . import format, kernel_steps, migrate
from .causes import why_unreadable
from .datasets import columns, decoded, main_steps, slabs, whole
from .kernel_times import over_kernels
from .meta import from_meta


@contextmanager
def open_run(path: Path) -> Iterator[h5py.File]:
    try:
        # Files never change once written, so a lock is needless; some file systems refuse it.
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != format.NAME:
                raise Unreadable(path, "it is an HDF5 file, but not an mpiperf run")
            if (version := file.attrs["format_version"]) > format.VERSION:
                raise Unreadable(
                    path,
                    f"it has format version {version}, and this mpiperf reads up to "
                    f"{format.VERSION}: upgrade mpiperf",
                )
            yield file
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise Unreadable(path, why_unreadable(path, error)) from None


def is_run_file(path: Path) -> bool:
    """Whether any release of mpiperf wrote this file."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return file.attrs.get("format") == format.NAME
    except OSError:
        return False


@dataclass(frozen=True, eq=False)
class StoredTables(Mapping[str, Columns]):
    """A run's further tables. Each is read when it is asked for, and is not kept."""

    path: Path
    names: Sequence[str]

    def __getitem__(self, name: str) -> Columns:
        if name not in self.names:
            raise KeyError(name)
        with open_run(self.path) as file:
            return migrate.table(name, columns(file[f"tables/{name}"]))

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _main_steps_s(path: Path, loop: int) -> np.ndarray:
    with open_run(path) as file:
        if "steps" not in file:
            return np.empty(0)
        return _slowest_s(file["steps/time_s"])[main_steps(file, loop)]


def _slowest_s(times: h5py.Dataset) -> np.ndarray:
    return reduce(np.maximum, (slab.max(axis=0) for slab in slabs(times)))


def rank_samples(file: h5py.File, run: Run) -> Iterator[Columns]:
    """Each rank's raw times, by step and then kernel. Kernel "" is the whole step."""
    info, has_kernels = columns(file["steps/info"]), "kernels" in file
    if not run.turns:  # the ranks could not know which loop would take the most time
        in_loop = info["loop"] == run.times.loop
        info = {**info, "counted": in_loop & (in_loop.cumsum() > 1)}
    names = np.array(["", *(columns(file["kernels/names"])["name"] if has_kernels else ())], object)
    for rank, step_s in enumerate(file["steps/time_s"]):
        count = len(step_s)
        parts: list[tuple[np.ndarray, ...]] = [
            (np.arange(count), np.full(count, -1), np.ones(count, int), step_s)
        ]
        if has_kernels:
            parts.append(kernel_steps.of_rank(file["kernels"], rank))
        step, kernel, calls, time_s = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((kernel, step))
        yield (
            {"step": step[order]}
            | {name: values[step[order]] for name, values in info.items()}
            | {"kernel": names[kernel[order] + 1], "calls": calls[order], "time_s": time_s[order]}
        )


def read_run(path: Path) -> Run:
    """The run as it was written; its study may have read its output again since."""
    in_study, log = path.parent.name.startswith("block-"), path.with_suffix(".log")
    with open_run(path) as file:
        present, ranks = set(file), whole(file, "ranks", format.RANK)
        run = replace(
            from_meta(json.loads(whole(file, "meta", format.TEXT).item())),
            path=str(path),
            source=str(path.parent.parent.parent if in_study else path),
            log=str(log) if in_study and log.exists() else "",
            hosts=sorted(host.decode() for host in set(ranks["host"])),
            tables=StoredTables(path, list(file["tables"]) if "tables" in present else []),
        )
        times = _of_ranks(ranks) if len(ranks) else RunTimes()
        if SPAN_TABLE in run.tables:
            span = file[f"tables/{SPAN_TABLE}"][()]
            run = replace(run, calls=_call_order(span))
            times = _with_span(times, span, ranks) if run.method == Method.LAUNCHES else times
        if "steps" in present:
            info = whole(file, "steps/info", format.STEP)
            times = _with_steps(times, file["steps"], info)
            run = replace(run, turns=_turns(file["steps/time_s"], info))
        run = replace(run, times=replace(times, off_core_share=_off_core_share(file, run)))
        return replace(
            run,
            kernels=over_kernels(file, run) if "kernels" in present else {},
            profile=decoded(whole(file, "profile", format.ENTRY)) if "profile" in present else {},
            read_steps_s=partial(_main_steps_s, path, times.loop),
        )


def _of_ranks(ranks: np.ndarray) -> RunTimes:
    return RunTimes(
        wall_s=float(ranks["wall_s"].max()),
        startup_s=float(ranks["startup_s"].max()),
        shutdown_s=float(ranks["shutdown_s"].max()),
        memory_bytes=float(ranks["memory_bytes"].max()),
        # Falling asleep and waking take a little CPU time, which is much of a very short sleep.
        asleep_cpu_share=float((ranks["asleep_cpu_s"] / ranks["asleep_s"].clip(0.5)).max()),
    )


def _call_order(span: np.ndarray) -> CallOrder:
    signatures = (hash(tuple(span[column].tolist())) for column in ("signature", "sync_signature"))
    return CallOrder(next(signatures), next(signatures), bool(span["is_cut"].any()))


def _with_span(of_ranks: RunTimes, span: np.ndarray, ranks: np.ndarray) -> RunTimes:
    """Where no step says when start-up ended and shutdown began, the counted calls do."""
    times = replace(of_ranks, covered_s=float((span["end_s"] - span["begin_s"]).max()))
    if np.isfinite(times.startup_s):
        return times
    shutdown_s = ranks["wall_s"][span["rank"]] - span["end_s"]
    return replace(
        times, startup_s=float(span["begin_s"].max()), shutdown_s=float(shutdown_s.min())
    )


def _off_core_share(file: h5py.File, run: Run) -> float:
    """The largest share of a rank's time for which it was ready to run, and had no core."""
    shares = [0.0]
    for table, span in (("off_core", "run_s"), ("mpi_ranks", "running_s")):
        if table in run.tables and run.method == Method.LAUNCHES:
            rows = file[f"tables/{table}"][()]
            rows = rows[rows["off_core_s"] >= LEAST_OFF_CORE_S]
            shares += list(rows["off_core_s"] / rows[span])
    return float(max(shares))


def _with_steps(of_ranks: RunTimes, group: h5py.Group, info: np.ndarray) -> RunTimes:
    times = group["time_s"]
    unstored = group["unstored"][()] if "unstored" in group else np.zeros(1, format.UNSTORED)
    slowest = _slowest_s(times)
    loop, share = main_loop(info["loop"], slowest, unstored["time_s"].max())
    if loop != info["loop"][-1]:
        unstored = np.zeros(1, format.UNSTORED)
    in_loop = info["loop"] == loop
    loops_s = np.concatenate([slab[:, in_loop][:, 1:].sum(axis=1) for slab in slabs(times)])
    loop_s = float((loops_s + unstored["time_s"]).max()) or np.nan
    return replace(
        of_ranks,
        steps=int(in_loop.sum() + unstored["steps"][0]),
        loops=int(info["loop"].max()) + 1,
        loop=loop,
        loop_share=share,
        step_s=float(np.median(slowest[in_loop])),
        loop_s=loop_s,
        covered_s=loop_s,
        step_growth=step_growth(slowest[in_loop][1:]),
    )


def _turns(times: h5py.Dataset, info: np.ndarray) -> Columns:
    in_turn, counted = info["turn"] >= 0, info["counted"]
    numbers, starts = np.unique(info["turn"][in_turn], return_index=True)
    if not len(numbers):
        return {}
    warm = in_turn & ~counted
    warm[np.argmax(in_turn)] = False  # the loop's first step is start-up

    def by_turn(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[..., in_turn], starts, axis=-1)

    turn_s, warm_s = np.zeros(len(numbers)), np.zeros(len(numbers))
    for slab in slabs(times):
        turn_s = np.maximum(turn_s, by_turn(slab * counted).max(axis=0))
        warm_s = np.maximum(warm_s, by_turn(slab * warm).max(axis=0))
    steps, warm_steps = by_turn(counted.astype(int)), by_turn(warm.astype(int))
    return dict(zip(format.TURN_COLUMNS, (numbers, steps, turn_s, warm_steps, warm_s), strict=True))
