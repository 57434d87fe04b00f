"""Whether a rank's processes are running their own code, seen from outside them.

CPU time alone cannot tell: a deadlocked rank spins inside MPI at 100% of a core. But Linux marks
each page that a process touches, and the marks can be cleared. If no page of the program's own code
is marked again, then it has computed nothing and none of its MPI calls has returned.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from ...system import processes

# The libraries whose code runs while a rank only waits. All other code counts as the program's,
# so a library that is missing here can hide a hang, but can never get a healthy job killed.
_WAITING = re.compile(
    rb"(lib)?mca_|lib(mpi|mpich|mpi_\w+|open-(pal|rte)\w*|pmi\w*|event\w*|hwloc|numa|xpmem|hcoll)[.-]"
    rb"|lib(uc[cmpst]\w*|fabric|\w+-fi|psm\w*|ibverbs|rdmacm|mlx\w*|cxi|efa|portals)[.-]"
    rb"|lib(gomp|omp|iomp5|mpiperf-(?!sampler)\w+)[.-]"
)
# These run both in a wait and for the program, as in qsort. No wait spins in them alone.
_EITHER = re.compile(rb"lib(c|pthread|rt|mpiperf-sampler)[.-]|\[v")
_LOADER = re.compile(rb"ld(64)?[.-]")
_MAPPING = re.compile(
    rb"^\w+-\w+ ..(.). \S+ \S+ \S+ *(.*)$(?:\n.*)*?\nReferenced: +(\d+).*\nAnonymous: +(\d+)", re.M
)
# A process that exits marks its pages of shared code for everyone. It has always run this much of
# the loader, which a rank in mid-run has not.
_LOADER_AT_START_KB = 24
# A kernel that samples the use of memory (DAMON) marks some shared code now and then, a whole folio
# at a time, and none of the process's own copy of a library's data. A tight loop in a library marks
# as little, but does so at every look.
_SHARED = re.compile(rb"\.so\b|^python[\d.]*$")
_SAMPLED_KB, _SMALL_IN_A_ROW = 12, 3
# A rank that has not left its MPI call runs a library's code only in a callback, which is rare.
# Others' use of that library is not, and the sampler reads Python's data.
_IN_A_ROW_IN_A_CALL = 5
_CROWDED_S = 2.0
_SPINNING = 0.1  # of a core
_CALLERS_SHARE = 0.9
_CLEAR_MARKS, _FLUSH_TLB = "1", "4"  # see clear_refs in proc(5)


class RankState(Enum):
    WORKING = auto()
    WAITING = auto()
    UNCLEAR = auto()


class OpenCall(NamedTuple):
    """An MPI call that has not returned. `begin` tells it from the next of its kind."""

    pid: int
    symbol: str
    begin: int


class _Marks(NamedTuple):
    """The marked code that is not MPI's, and the part of it that is in no shared library."""

    own_kb: int
    program_kb: int
    has_used_data: bool  # of a library that is not MPI's
    show_a_wait: bool
    show_an_exit: bool  # of some other process


class _Totals(NamedTuple):
    at: float
    pids: list[int]
    cpu_s: float
    moved_bytes: int
    call: OpenCall | None
    caller_cpu_s: float  # of the thread that is in that call


class Observer:
    """Watches the descendants of this process, from its creation to each `look`."""

    def __init__(self, open_call: Callable[[], OpenCall | None], patience_s: float) -> None:
        """Processes that stay unclear for `patience_s` are taken to be working."""
        self._open_call, self._patience_s = open_call, patience_s
        self._crowded_until, self._small_in_a_row = 0.0, 0
        self._last = _totals(open_call())
        self._has_marks = _clear(self._last.pids, _CLEAR_MARKS)
        self._has_flushed, self._clear_at, self._renewed_at = False, self._last.at, self._last.at

    @property
    def is_crowded(self) -> bool:
        """Whether other processes may have made recent marks, so that short looks tell more."""
        return self._last.at < self._crowded_until

    def look(self) -> RankState:
        """What the processes have done since the last look."""
        before, self._last = self._last, _totals(self._open_call())
        activity = self._judge(before, self._last)
        if activity != RankState.UNCLEAR:
            self._clear_at = self._last.at
        return RankState.WORKING if self._last.at - self._clear_at > self._patience_s else activity

    def _judge(self, before: _Totals, now: _Totals) -> RankState:
        if (now.pids, now.moved_bytes) != (before.pids, before.moved_bytes):
            return RankState.WORKING
        if before.call and now.call != before.call:
            return RankState.WORKING
        if now.cpu_s <= before.cpu_s:  # in a short look, a working rank may have had no core
            return RankState.UNCLEAR if self.is_crowded else RankState.WAITING
        if not self._has_marks or not (marks := _marked_code(now.pids)):
            return RankState.WORKING
        if marks.own_kb:
            _clear(now.pids, _CLEAR_MARKS)
            return self._whose(marks, before, now)

        had_flushed, is_spinning = self._has_flushed, _is_spinning(before, now)
        # MPI's own threads run at times, and their marks would pass for a wait ever after.
        is_stale = is_spinning and now.at - self._renewed_at > self._patience_s
        if is_renewed := is_stale or marks.show_an_exit:
            self._renewed_at = now.at
            _clear(now.pids, _CLEAR_MARKS)
        if is_renewed or not had_flushed:
            # A tight loop's page stays in the TLB, and so is not marked again. A flush costs a page
            # fault for each page that is written next, so it is done only now.
            self._has_flushed = _clear(now.pids, _FLUSH_TLB)
        if not had_flushed:
            return RankState.UNCLEAR
        self._small_in_a_row = 0
        return RankState.WORKING if is_spinning and not marks.show_a_wait else RankState.WAITING

    def _whose(self, marks: _Marks, before: _Totals, now: _Totals) -> RankState:
        """Whether the rank itself made these marks: other processes share its libraries' pages."""
        is_in_a_call = _only_waited(before, now)
        if not is_in_a_call and not _is_spinning(before, now):
            return RankState.WORKING
        if not marks.show_an_exit:
            self._small_in_a_row += 1
            if is_in_a_call:
                is_own = self._small_in_a_row >= _IN_A_ROW_IN_A_CALL
            else:
                is_own = marks.has_used_data and marks.own_kb > _SAMPLED_KB
                is_own = is_own or self._small_in_a_row >= _SMALL_IN_A_ROW
            if is_own or marks.program_kb:
                return RankState.WORKING
        should_flush = is_in_a_call or not marks.show_an_exit
        self._has_flushed = should_flush and _clear(now.pids, _FLUSH_TLB)
        self._crowded_until = now.at + _CROWDED_S
        return RankState.UNCLEAR


def _is_spinning(before: _Totals, now: _Totals) -> bool:
    return now.cpu_s - before.cpu_s > _SPINNING * (now.at - before.at)


def _only_waited(before: _Totals, now: _Totals) -> bool:
    """Whether one thread used nearly all the CPU time, and never left its MPI call."""
    caller_s, all_s = now.caller_cpu_s - before.caller_cpu_s, now.cpu_s - before.cpu_s
    return now.call is not None and now.call == before.call and caller_s > _CALLERS_SHARE * all_s


def _totals(call: OpenCall | None) -> _Totals:
    pids, cpu_s, moved_bytes = processes.descendants(), 0.0, 0
    for pid in pids:
        with suppress(OSError):
            cpu_s += processes.own_cpu_seconds(pid)
            counts = Path(f"/proc/{pid}/io").read_bytes().split()
            moved_bytes += int(counts[1]) + int(counts[3])  # rchar and wchar
    caller_cpu_s = 0.0
    with suppress(OSError):
        if call:
            caller_cpu_s = 1e-9 * int(Path(f"/proc/{call.pid}/schedstat").read_bytes().split()[0])
    return _Totals(time.monotonic(), pids, cpu_s, moved_bytes, call, caller_cpu_s)


def _clear(pids: list[int], what: str) -> bool:
    try:
        for pid in pids:
            Path(f"/proc/{pid}/clear_refs").write_text(what)
    except OSError:
        return False
    return True


def _marked_code(pids: list[int]) -> _Marks | None:
    """None if Linux does not say."""
    own_kb = program_kb = loader_kb = data_kb = waiting_kb = 0
    for pid in pids:
        try:
            mappings = _MAPPING.findall(Path(f"/proc/{pid}/smaps").read_bytes())
        except OSError:
            return None
        if not mappings:
            return None
        for access, path, marked_kb, copied_kb in mappings:
            name = os.path.basename(path)  # noqa: PTH119  (it is bytes)
            if _LOADER.match(name):
                loader_kb = max(loader_kb, int(marked_kb) if access == b"x" else 0)
            elif _WAITING.match(name):
                waiting_kb += int(marked_kb) if access == b"x" else 0
            elif _EITHER.match(name):
                continue
            elif access == b"x":
                own_kb += int(marked_kb)
                program_kb += 0 if _SHARED.search(name) else int(marked_kb)
            elif int(copied_kb) and _SHARED.search(name):
                data_kb += int(marked_kb)
    return _Marks(own_kb, program_kb, data_kb > 0, waiting_kb > 0, loader_kb >= _LOADER_AT_START_KB)
