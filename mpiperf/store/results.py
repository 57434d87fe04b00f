"""Many runs as tidy tables."""

import json
import multiprocessing
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..core import (
    CaseRuns,
    Columns,
    InputError,
    Method,
    Metric,
    Params,
    Row,
    Run,
    Status,
    apart,
    by_case,
    find_metric,
    printed_metrics,
    unknown,
    warnings_of,
)
from ..core.environment import matches
from ..core.run import DISTURBED_WARNING
from . import format, imported
from .read import KERNELS, TURNS, Unreadable, columns, open_run, rank_samples, stored_tables
from .reread import current_run
from .spreadsheet import is_table

_T = TypeVar("_T")
_MANY_FILES = 400
_MAX_READERS = 8
_OWN_TABLES = ("runs", "kernels", "profile", "turns", "mpi", "ranks")
# mpiperf's own further tables. That no run has one of them is an answer, and no slip.
_SOMETIMES = (
    "mpi_*",
    "trace",
    "machine",
    "useful",
    "communication",
    "operations",
    "coupling_*",
    "gpu*",
    "nvtx",
    "vector",
    "gemm",
)
# A column of `runs` by one of these names would clash when tables are joined.
_JOINED = {*KERNELS, *TURNS, *(format.ENTRY.names or ()), *(format.RANK.names or ())}
_JOINED |= {"step", "loop", "counted"}


@dataclass(frozen=True)
class Unrun:
    """A case that its study planned, and that has no run."""

    source: str
    case: int
    params: Params
    layout: str


@dataclass(frozen=True, eq=False)
class Results:
    """Tables joined by their `run` column; docs/reference/api.md lists the columns.

    skipped: (path, reason) for each file that could not be used.
    """

    runs: pd.DataFrame
    kernels: pd.DataFrame
    profile: pd.DataFrame
    turns: pd.DataFrame
    skipped: tuple[tuple[str, str], ...] = ()
    unrun: tuple[Unrun, ...] = ()
    _known: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def once(self, model: Callable[["Results"], _T]) -> _T:
        """What a model gives for these results, computed once however many sections ask."""
        if model not in self._known:
            self._known[model] = model(self)
        return self._known[model]

    @property
    def valid(self) -> pd.DataFrame:
        """The runs that hold samples."""
        return self.runs[self.runs["status"].isin([status for status in Status if status.is_valid])]

    @property
    def mpi(self) -> pd.DataFrame:
        """The MPI calls among the profilers' entries."""
        return self.profile[self.profile["kind"] == "mpi"].drop(columns="kind")

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Each rank's host, cores, times and memory."""
        parts = {}
        for run in (run for run in self.all if run.method != Method.IMPORTED):
            with open_run(Path(run.path)) as file:
                parts[run.id] = {"rank": np.arange(len(file["ranks"])), **columns(file["ranks"])}
        return _stack(parts, ("rank", *(format.RANK.names or ())))

    @cached_property
    def all(self) -> list[Run]:
        """The runs as the models take them. A caller may have filtered the tables."""
        parts = {name: _by_run(getattr(self, name)) for name in ("turns", "kernels", "profile")}
        return [
            Run.from_row(row, **{name: part.get(row["run"], {}) for name, part in parts.items()})
            for row in self.runs.to_dict("records")
        ]

    @cached_property
    def cases(self) -> list[CaseRuns]:
        return by_case(self.all)

    @cached_property
    def metrics(self) -> list[Metric]:
        """The figures that the programs printed."""
        return printed_metrics(self.all)

    @cached_property
    def deciding_metric(self) -> Metric | None:
        """The one that the study names by `decide_by`; or else its first printed figure."""
        with suppress(InputError):  # it may name a kernel that no valid run has
            return self.metric(next((run.decide_by for run in self.all[::-1] if run.decide_by), ""))
        return next(iter(self.metrics), None)

    def metric(self, name: str) -> Metric:
        """A printed figure, "wall", "step", "median_step", or a kernel's time in a step."""
        return find_metric(name, self.all)

    def with_warnings(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add the columns `disturbed` and `warnings`, from the runs that each row is made of."""
        keys = next((keys for keys in (["run"], ["study", "case"]) if set(keys) <= {*table}), [])
        groups: dict[tuple, list[Run]] = defaultdict(list)
        for run in self.all:
            facts = {"run": run.id, "study": run.study, "case": run.case.number}
            groups[tuple(facts[key] for key in keys)].append(run)
        texts = {key: warnings_of(runs) for key, runs in groups.items()}
        rows = [texts.get(tuple(cells), []) for cells in table[keys].to_numpy()]
        if "warnings" in table:
            pairs = zip(table["warnings"], rows, strict=True)
            rows = [list(dict.fromkeys([*own, *more])) for own, more in pairs]
        return table.drop(columns=["disturbed", "warnings"], errors="ignore").assign(
            disturbed=[DISTURBED_WARNING in own for own in rows],
            warnings=pd.Series(rows, table.index, object),
        )

    def by_case(self, table: str = "") -> Iterator[tuple[Row, "Results"]]:
        """Each case's identity, and the runs that give its time; of those that stored `table`."""
        for case in by_case(run for run in self.all if not table or table in run.tables):
            if case.timed:
                yield case.identity(), tabulate(case.timed)

    def by_variant(self) -> Iterator[tuple[Row, "Results"]]:
        """As `by_case`, but each variant of a race too, with the runs that may be compared."""
        for case in self.cases:
            for runs in case.variants:
                yield runs[0].identity(), tabulate(runs)

    def samples(self, run: str) -> Iterator[pd.DataFrame]:
        """One run's raw times, a table for each rank. Kernel "" is the whole step."""
        found = self.runs[self.runs["run"] == run]
        if found.empty:
            raise InputError(f"there is no run {run!r}: give a value of the column `run`.")
        if not found["steps"].iloc[0]:
            return
        with open_run(Path(found["path"].iloc[0])) as file:
            for rank, own in enumerate(rank_samples(file)):
                yield pd.DataFrame({"run": run, "rank": rank, **own})

    def table(self, name: str) -> pd.DataFrame:
        """A further table that an app or a tool stored, from every run that has it.

        A name that is nowhere known gives no rows, and a warning that lists the names.
        """
        stored = {table for run in self.all for table in run.tables}
        if name not in stored and name in _OWN_TABLES:
            return getattr(self, name)
        if name not in stored and not matches(name, _SOMETIMES):
            warnings.warn(str(unknown("table", name, {*stored, *_OWN_TABLES})), stacklevel=2)
        ids = set(self.runs["run"])  # the caller may have dropped rows in place
        return stored_table((run for run in self.all if run.id in ids), name)


def stored_table(runs: Iterable[Run], name: str) -> pd.DataFrame:
    frames = [
        pd.DataFrame({"run": run.id, **stored_tables(Path(run.path), name)[0]})
        for run in runs
        if name in run.tables
    ]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame({"run": []})


def run_files(folder: Path) -> Iterator[Path]:
    """The runs under a folder. Hidden folders are unfinished blocks, and are passed over."""
    for parent, folders, files in os.walk(folder):
        # Beside NAME.h5, the folder NAME holds what that run's program and tool wrote.
        folders[:] = sorted(f for f in folders if f[0] != "." and f"{f}.h5" not in files)
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".h5"))


def readable_runs(folder: Path) -> Iterator[Run]:
    for file in run_files(folder):
        with suppress(Unreadable):
            yield current_run(file)


def _sources(given: Path) -> list[tuple[Path, Callable[[], Run]]]:
    """The runs at a path, each with its reader; failing those, any profiler's own output."""
    files = list(run_files(given)) if given.is_dir() else [given] if given.suffix == ".h5" else []
    if not files and not (given / "study.json").exists():
        if outputs := imported.find(given):
            return [(found[-1], partial(imported.read, *found)) for found in outputs]
        files = [] if given.is_dir() else [given]
    return [(file, partial(current_run, file)) for file in files]


def _attempt(read: Callable[[], Run]) -> Run | str:
    try:
        return read()
    except Unreadable as reason:
        return str(reason)


def _read_all(readers: Sequence[Callable[[], Run]]) -> list[Run | str]:
    """HDF5 serves one thread at a time, so many files are shared among processes."""
    # Only fork spares the caller's script a __main__ guard, and only Linux forks safely.
    if len(readers) < _MANY_FILES or sys.platform != "linux":
        return list(map(_attempt, readers))
    workers = min(_MAX_READERS, len(os.sched_getaffinity(0)))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_attempt, readers, chunksize=50))


def load(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Results:
    """Read run files, study folders and profilers' output. A run met twice is counted once."""
    runs: dict[str, Run] = {}
    skipped = []
    for given in map(Path, (path, *more)):
        if not given.exists():
            raise InputError(f"{given} does not exist: give a run file or a study folder.")
        if is_table(given):
            raise InputError(f"{given} is a table of times: give it to show, report or predict.")
        readers = dict(_sources(given))
        for file, found in zip(readers, _read_all(list(readers.values())), strict=True):
            if isinstance(found, Run):
                runs.setdefault(found.id, found)
            else:
                skipped.append((str(file), found))
    if not runs:
        causes = "".join(f" {file}: {reason}." for file, reason in skipped[:3])
        places = ", ".join(map(str, (path, *more)))
        raise InputError(f"found no finished run in {places}, nor a profiler's output.{causes}")
    unrun = [case for given in dict.fromkeys(map(Path, (path, *more))) for case in _unrun(given)]
    return replace(tabulate(list(runs.values()), skipped), unrun=tuple(unrun))


def _unrun(folder: Path) -> list[Unrun]:
    try:
        planned = json.loads((folder / "study.json").read_bytes())
        return [
            Unrun(str(folder), int(number), planned.get("params", {}).get(number, {}), layout)
            for number, layout in planned["layouts"].items()
            if not any((folder / f"case-{int(number):03}").glob("block-*/*.h5"))
        ]
    except (OSError, ValueError, KeyError, TypeError):  # runs are whole without their plan
        return []


def tabulate(runs: Sequence[Run], skipped: Iterable[tuple[str, str]] = ()) -> Results:
    table = pd.DataFrame([run.row() for run in runs])
    table = table.assign(source=table.groupby("study")["source"].transform("first"))
    return Results(
        runs=with_columns(table, _JOINED),
        kernels=kernels_of(runs),
        profile=profile_of(runs),
        turns=_stack({run.id: run.turns for run in runs}, TURNS),
        skipped=tuple(skipped),
    )


def with_columns(table: pd.DataFrame, taken: Iterable[str] = ()) -> pd.DataFrame:
    """The table, with a column for each parameter, and one named `metrics.NAME` for each metric."""
    names = {*table.columns, *taken}
    rows: list[Row] = [{} for _ in table.index]
    for row, params in zip(rows, table.get("params", ()), strict=False):
        row |= apart(params, names)
    for row, metrics in zip(rows, table.get("metrics", ()), strict=False):
        row |= {f"metrics.{name}": value for name, value in metrics.items()}
    return pd.concat([table, pd.DataFrame(rows, index=table.index)], axis=1)


def kernels_of(runs: Iterable[Run]) -> pd.DataFrame:
    return _stack({run.id: run.kernels for run in runs}, KERNELS)


def profile_of(runs: Iterable[Run]) -> pd.DataFrame:
    return _stack({run.id: run.profile for run in runs}, format.ENTRY.names or ())


def _stack(parts: Mapping[str, Columns], names: Sequence[str]) -> pd.DataFrame:
    filled = {run: part for run, part in parts.items() if part}
    if not filled:
        return pd.DataFrame(columns=["run", *names])
    runs = np.repeat(np.array(list(filled), object), [len(p[names[0]]) for p in filled.values()])
    stacked = {name: np.concatenate([part[name] for part in filled.values()]) for name in names}
    return pd.DataFrame({"run": runs} | stacked)


def _by_run(table: pd.DataFrame) -> dict[str, Columns]:
    whole = {name: table[name].to_numpy() for name in table if name != "run"}
    return {
        run: {name: cells[rows] for name, cells in whole.items()}
        for run, rows in table.groupby("run").indices.items()
    }
