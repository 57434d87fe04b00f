"""A run's tables of functions, all of bounded size. docs/reference/format.md lists the columns."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from ...core import Columns, Tables
from ...core.activity import OTHERS, START_UP, Activity
from ...core.gpu import IDLE_TABLE
from ..columns import as_columns
from .files import files_table
from .frames import Frame, FrameKind, frames_of, library_kind
from .output import Samples, as_text
from .stacks import Stack, Stacks

BINS = 64
_MOST_FUNCTIONS = 80  # by their own time, and as many by their total
_MOST_PARTS = 40
_LEAST_SHARE = 0.001  # of the time, for a function, a part or a node of the call tree
_OTHER_THREADS = Frame("(other threads)", "")
_KINDS = {
    FrameKind.MPI: "MPI",
    FrameKind.BLAS: "BLAS",
    FrameKind.FFT: "FFT",
    FrameKind.FILES: "I/O",
}

# When, on a process's clock, its start-up ended and its shutdown began.
Window = Callable[[Samples], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class _Process:
    """Its arrays have a row for each stack and bin of time. node_stacks: one for each node."""

    samples: Samples
    node_stacks: np.ndarray
    window_ns: tuple[float, float]

    @cached_property
    def stacks(self) -> np.ndarray:
        return self.node_stacks[self.samples.times[:, 0]]

    @property
    def time_s(self) -> np.ndarray:
        return self.samples.times[:, 2] * 1e-9

    @property
    def edges_ns(self) -> np.ndarray:
        own = self.samples
        return np.minimum(own.began_ns + own.bin_ns * np.arange(len(own.calls) + 1), own.ended_ns)

    def overlaps(self, edges_ns: np.ndarray) -> np.ndarray:
        """The share of each of its bins that lies between each two of these times."""
        own = self.edges_ns
        before = ((edges_ns - own[:-1, None]) / np.diff(own).clip(1)[:, None]).clip(0, 1)
        return np.diff(before, axis=1)

    @cached_property
    def inside(self) -> np.ndarray:
        return self.overlaps(np.array(self.window_ns))[self.samples.times[:, 1], 0]


class _Run:
    def __init__(self, found: Sequence[Samples], window: Window) -> None:
        known = _stacks_of(found)
        every = [_Process(own, known.numbers(own), window(own)) for own in found]
        self.stacks = known.all
        self.by_rank = {
            rank: self._programs(list(own))
            for rank, own in groupby(every, lambda process: process.samples.rank)
        }
        self.at_work = self.flags(lambda stack: stack.is_at_work)
        self.in_main = self.flags(lambda stack: stack.is_main)
        self._in_loop = self.flags(lambda stack: stack.part != START_UP)

    def flags(self, holds: Callable[[Stack], bool]) -> np.ndarray:
        return np.array([holds(stack) for stack in self.stacks], float)

    def _programs(self, processes: Sequence[_Process]) -> list[_Process]:
        """A rank may be a script, which starts other programs beside those that use MPI."""

        def time_s(process: _Process, *activities: Activity) -> float:
            stacks, rows = np.unique(process.stacks, return_inverse=True)
            wanted = np.array([self.stacks[n].activity in activities for n in stacks], bool)
            return float(process.time_s[wanted[rows]].sum())

        if len(processes) == 1:
            return list(processes)
        busiest = max(processes, key=lambda own: time_s(own, Activity.COMPUTING, Activity.FILES))
        return [own for own in processes if time_s(own, Activity.MPI)] or [busiest]

    def by_stack(self, rank: int) -> np.ndarray:
        """A rank's seconds at work in each stack: in the whole run, and after start-up."""
        times = np.zeros((2, len(self.stacks)))
        for own in self.by_rank[rank]:
            times[0] += np.bincount(own.stacks, own.time_s, len(self.stacks))
            times[1] += np.bincount(own.stacks, own.time_s * own.inside, len(self.stacks))
        return times * [self.at_work, self.at_work * self._in_loop]

    @cached_property
    def summed(self) -> np.ndarray:
        return sum(map(self.by_stack, self.by_rank), np.zeros((2, len(self.stacks))))

    def largest(self, keys: Sequence[Hashable], weights: np.ndarray, most: int) -> list:
        """The keys of the stacks that weigh most on some rank, which may be one of thousands."""
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        which, shares = np.array([numbers[key] for key in keys]), np.zeros(len(numbers))
        for rank in self.by_rank:
            for times in self.by_stack(rank) * weights:
                shares = np.maximum(shares, np.bincount(which, times) / max(times.sum(), 1e-9))
        ranked = sorted(numbers, key=lambda key: -shares[numbers[key]])[:most]
        return [key for key in ranked if shares[numbers[key]] >= _LEAST_SHARE]


def tables(found: Sequence[Samples], window: Window) -> Tables:
    run = _Run(found, window)
    programs = [own.samples for processes in run.by_rank.values() for own in processes]
    return {
        "sampled_ranks": _ranks(run),
        **_functions(run),
        "call_tree": _call_tree(run),
        "time_by_library": _libraries(run),
        **_parts(run),
        "files": files_table(programs),
        "libraries": _loaded(programs),
        IDLE_TABLE: _while_gpu_idled(run),
    }


def computing_in_pieces(found: Sequence[Samples]) -> Iterator[tuple[int, int, str, float]]:
    """Under tokens: the rank, the tally, the part and the seconds of each sample of computing."""
    stacks = _stacks_of(found)
    for own in found:
        numbers = stacks.numbers(own)
        for node, tally, ns in own.pieces.tolist():
            if (stack := stacks.all[numbers[node]]).activity not in (Activity.MPI, Activity.OWN):
                yield own.rank, tally, stack.part, ns * 1e-9


def _stacks_of(found: Sequence[Samples]) -> Stacks:
    places = {place for own in found for place in own.functions}
    return Stacks(frames_of(places, {own.objects[0] for own in found if own.objects}))


def _ranks(run: _Run) -> Columns:
    rows, in_files = [], run.flags(lambda stack: stack.activity == Activity.FILES)
    for rank, processes in run.by_rank.items():
        first = processes[0]
        startup_s = max(0.0, first.window_ns[0] - first.samples.began_ns) * 1e-9
        workers_s = run.by_stack(rank)[1] * (1 - run.in_main)
        samples = sum(own.samples.samples for own in processes)
        by_event = sum(own.samples.event_samples for own in processes)
        at_once = max(own.samples.workers_at_once for own in processes)
        workers = workers_s.sum(), workers_s @ in_files, at_once
        rows.append((rank, samples, by_event, startup_s, *workers))
    columns = "rank samples by_event startup_s workers_s workers_io_s workers_at_once"
    return as_columns(columns, rows)


def _identity(stack: Stack) -> tuple[str, str]:
    return stack.frame.name, stack.frame.library


def _functions(run: _Run) -> Tables:
    leaves = [_identity(stack) for stack in run.stacks]
    paths = [set(map(_identity, stack.outwards())) or {_identity(stack)} for stack in run.stacks]
    totals: dict[tuple[str, str], float] = defaultdict(float)
    by_activity: dict[tuple[str, str], dict[Activity, float]] = defaultdict(dict)
    for stack, path, time_s in zip(run.stacks, paths, run.summed.sum(axis=0), strict=True):
        own = by_activity[_identity(stack)]
        own[stack.activity] = own.get(stack.activity, 0.0) + time_s
        for function in path:
            totals[function] += time_s
    least_s = _LEAST_SHARE * run.summed.sum()
    callers = sorted((f for f in totals if totals[f] >= least_s), key=lambda f: -totals[f])
    kept = run.largest(leaves, np.ones(len(leaves)), _MOST_FUNCTIONS) + callers[:_MOST_FUNCTIONS]
    column = {function: number for number, function in enumerate(dict.fromkeys(kept))}

    # The last column is for all the others.
    which = np.array([column.get(leaf, len(column)) for leaf in leaves])
    within = np.zeros((len(paths), len(column) + 1), bool)
    for row, path in enumerate(paths):
        within[row, [which[row], *(column[f] for f in path if f in column)]] = True
    rows = []
    for rank in run.by_rank:
        times = run.by_stack(rank)
        used = np.flatnonzero(times[0])
        own_s = [np.bincount(which, part, len(column) + 1) for part in times]
        total_s = times[:, used] @ within[used]
        each = np.column_stack([own_s[0], total_s[0], own_s[1], total_s[1]])
        rows += [(rank, number, *each[number]) for number in np.flatnonzero(total_s[0])]

    names = [
        (*function, str(max(times, key=times.__getitem__, default=Activity.COMPUTING)))
        for function in (*column, (OTHERS, ""))
        for times in [by_activity[function]]
    ]
    return {
        "function_names": as_columns("name library activity", names),
        "function_times": as_columns("rank function self_s total_s loop_self_s loop_total_s", rows),
    }


def _call_tree(run: _Run) -> Columns:
    """Summed over ranks. A light branch's time goes to the node from which it is cut."""
    total_s: dict[tuple[str, ...], float] = defaultdict(float)
    activities: dict[tuple[str, ...], Activity] = {}
    for stack, time_s in zip(run.stacks, run.summed[0], strict=True):
        path: tuple[str, ...] = () if stack.is_main else (_OTHER_THREADS.name,)
        total_s[path] += time_s if path else 0
        for outer in (list(stack.outwards())[::-1] or [stack]) if time_s else ():
            path = (*path, outer.frame.name)
            total_s[path] += time_s
            activities[path] = outer.activity
    least_s = max(_LEAST_SHARE * run.summed[0].sum(), 1e-9)
    kept = sorted(path for path, time_s in total_s.items() if path and time_s >= least_s)
    number = {path: row for row, path in enumerate(kept)}
    rows = [
        (number.get(p[:-1], -1), p[-1], str(activities.get(p, Activity.COMPUTING)), total_s[p])
        for p in kept
    ]
    return as_columns("parent name activity total_s", rows)


def _libraries(run: _Run) -> Columns:
    times: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for stack, own in zip(run.stacks, run.summed.T, strict=True):
        times[stack.frame.library] += own
    rows = [
        (
            library,
            _KINDS.get(FrameKind.MPI if library == "MPI" else library_kind(library), ""),
            *own,
        )
        for library, own in times.items()
        if library and own[0] >= _LEAST_SHARE * run.summed[0].sum()
    ]
    return as_columns(
        "library kind self_s loop_s", sorted(rows, key=lambda row: row[2], reverse=True)
    )


def _parts(run: _Run) -> Tables:
    """They divide the main thread's time, so that they add up to the run's."""
    keys = [(stack.part, stack.activity) for stack in run.stacks]
    computing = run.flags(lambda stack: stack.activity == Activity.COMPUTING)
    named = run.largest(keys, run.in_main * computing, _MOST_PARTS)
    named += sorted({key for key in keys if key[1] != Activity.COMPUTING})
    which = np.array([named.index(key) if key in named else len(named) for key in keys])
    named.append((OTHERS, Activity.COMPUTING))

    serial = run.flags(lambda stack: not stack.is_parallel)
    rows = []
    for rank in run.by_rank:
        whole, loop = run.by_stack(rank) * run.in_main
        each = np.column_stack(
            [np.bincount(which, t, len(named)) for t in (whole, loop, loop * serial)]
        )
        rows += [(rank, part, *each[part]) for part in np.flatnonzero(each[:, 0])]
    return {
        "part_names": as_columns("name activity", [(name, str(kind)) for name, kind in named]),
        "part_times": as_columns("rank part time_s loop_s serial_s", rows),
        **_histories(run, which, len(named)),
    }


def _histories(run: _Run, which: np.ndarray, parts: int) -> Mapping[str, Columns]:
    """Over time from each rank's own start, summed over ranks."""
    spans = [(own[0].samples.began_ns, own[-1].samples.ended_ns) for own in run.by_rank.values()]
    edges_ns = np.linspace(0, max(end - begin for begin, end in spans), BINS + 1)
    times, calls = np.zeros((parts, BINS)), np.zeros((2, BINS + 1))
    for processes, (begin_ns, _) in zip(run.by_rank.values(), spans, strict=True):
        for own in processes:
            binned = np.zeros((parts, len(own.samples.calls)))
            places = (which[own.stacks], own.samples.times[:, 1])
            np.add.at(binned, places, own.time_s * run.in_main[own.stacks])
            times += binned @ own.overlaps(begin_ns + edges_ns)
            for row, counts in enumerate((own.samples.calls, own.samples.steady_calls)):
                calls[row] += np.interp(begin_ns + edges_ns, own.edges_ns, [0, *counts])
    part, bins = np.divmod(np.arange(parts * BINS), BINS)
    return {
        "part_history": {
            "part": part.astype("i2"),
            "bin": bins.astype("i2"),
            "time_s": times.ravel().astype("f4"),
        },
        "history_bins": {
            "end_s": edges_ns[1:] * 1e-9,
            "mpi_calls": calls[0, 1:],
            "steady_calls": calls[1, 1:],
        },
    }


def _while_gpu_idled(run: _Run) -> Columns:
    """What the main threads did after start-up while their GPUs had no work, summed over ranks."""
    times: dict[tuple[str, str], float] = defaultdict(float)
    for own in (own for processes in run.by_rank.values() for own in processes):
        inside = own.overlaps(np.array(own.window_ns))[:, 0]
        for node, number, ns in own.samples.gpu_idle.tolist():
            stack = run.stacks[own.node_stacks[node]]
            if stack.activity != Activity.OWN and stack.part != START_UP:
                times[stack.occupation, stack.part] += 1e-9 * ns * inside[number]
    least_s = max(_LEAST_SHARE * sum(times.values()), 1e-9)
    rows = [(*key, time_s) for key, time_s in times.items() if time_s >= least_s]
    return as_columns("activity part time_s", rows)


def _loaded(programs: Sequence[Samples]) -> Columns:
    """The shared libraries, each as the file that its links lead to."""
    names = {name for own in programs for name in own.objects[1:] if "/" in name}
    files = {Path(name).resolve() for name in names if "/libmpiperf-" not in name}
    rows = [(as_text(str(file)), file.stat().st_size) for file in sorted(files) if file.is_file()]
    return as_columns("path bytes", rows)
