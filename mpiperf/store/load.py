"""Find and read the runs at some paths."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core import InputError, Layout, Row, Run, Unreadable
from . import imported
from .read import read_run
from .results import Results, Unrun
from .spreadsheet import is_table
from .study_file import STUDY_FILE, as_last_read, read_study_file

_MANY_FILES = 400
_MAX_READERS = 8


def run_files(folder: Path) -> Iterator[Path]:
    """The runs under a folder. Hidden folders are unfinished blocks, and are passed over."""
    for parent, folders, files in os.walk(folder):
        # Beside NAME.h5, the folder NAME holds what that run's program and tool wrote.
        folders[:] = sorted(f for f in folders if f[0] != "." and f"{f}.h5" not in files)
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".h5"))


def readable_runs(folder: Path) -> Iterator[Run]:
    for file in run_files(folder):
        with suppress(Unreadable):
            yield read_run(file)


def _sources(given: Path) -> list[tuple[Path, Callable[[], Run]]]:
    """The runs at a path, each with its reader; failing those, any profiler's own output."""
    files = list(run_files(given)) if given.is_dir() else [given] if given.suffix == ".h5" else []
    if not files and not (given / STUDY_FILE).exists():
        if outputs := imported.find(given):
            return [(found[-1], partial(imported.read, *found)) for found in outputs]
        files = [] if given.is_dir() else [given]
    return [(file, partial(read_run, file)) for file in files]


def _attempt(read: Callable[[], Run]) -> Run | str:
    try:
        return read()
    except Unreadable as error:
        return error.reason


def _read_all(readers: Sequence[Callable[[], Run]]) -> list[Run | str]:
    """HDF5 serves one thread at a time, so many files are shared among processes."""
    # Only fork spares the caller's script a __main__ guard, and only Linux forks safely.
    if len(readers) < _MANY_FILES or sys.platform != "linux":
        return list(map(_attempt, readers))
    workers = min(_MAX_READERS, len(os.sched_getaffinity(0)))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_attempt, readers, chunksize=50))


_PathLike = str | os.PathLike[str]


def load(path: _PathLike | Iterable[_PathLike], *more: _PathLike) -> Results:
    """Read run files, study folders and profilers' output. A run met twice is counted once."""
    first = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not (paths := list(dict.fromkeys(Path(one) for one in (*first, *more)))):
        raise InputError("load was given an empty list: give run files or study folders.")
    found = [pair for given in paths for pair in _read_path(given)]
    skipped = [(str(file), reason) for file, reason in found if isinstance(reason, str)]
    runs: dict[str, Run] = {}
    sources: dict[str, str] = {}
    for run in (run for _, run in found if isinstance(run, Run)):
        runs.setdefault(run.id, run)
        sources.setdefault(run.study, run.source)
    if not runs:
        causes = "".join(f" {file}: {reason}." for file, reason in skipped[:3])
        places = ", ".join(map(str, paths))
        raise InputError(f"found no finished run in {places}, nor a profiler's output.{causes}")

    unrun: list[Unrun] = []
    folders = dict.fromkeys(Path(run.source) for run in runs.values() if run.source != run.path)
    for folder in folders | dict.fromkeys(filter(Path.is_dir, paths)):
        try:
            study_file = read_study_file(folder)
        except Unreadable as error:
            skipped.append((str(folder / STUDY_FILE), error.reason))
            continue
        for reread in runs.keys() & study_file["readings"].keys():
            runs[reread] = as_last_read(runs[reread], study_file)
        unrun += _unrun(folder, study_file) if folder in paths else []
    every = [replace(run, source=sources[run.study]) for run in runs.values()]
    return Results(every, tuple(skipped), tuple(unrun))


def _read_path(given: Path) -> list[tuple[Path, Run | str]]:
    """Each file's run, or why it has none."""
    if not given.exists():
        raise InputError(f"{given} does not exist: give a run file or a study folder.")
    if is_table(given):
        raise InputError(f"{given} is a table of times: give it to show, report or predict.")
    readers = dict(_sources(given))
    return list(zip(readers, _read_all(list(readers.values())), strict=True))


def _unrun(folder: Path, study_file: Row) -> list[Unrun]:
    return [
        Unrun(str(folder), case["case"], case["params"], Layout.from_columns(case))
        for case in study_file["cases"]
        if not any((folder / f"case-{case['case']:03}").glob("block-*/*.h5"))
    ]
