"""The part of a run that its efficiencies describe: all but the start-up.

With step marks that is the main loop after step 0. Without, it runs from MPI_Init to
MPI_Finalize; but a long set-up is left out, which ends where the calls begin to repeat.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....core.loops import LEAST_LOOP_SHARE
from ...interface import NoProfile
from .output import Counts, Summary, summaries

# profile.h's stages, as the table `mpi_sizes` names them.
STAGES = ("outside", "first step", "steps", "later loops", "outside")
_IN_STEPS, _FINALIZING = 2, 4

_REPEATS = 5
_LONG_SET_UP_S = 1.0
_LATELY = 0.2  # of a run: a loop with no pass in this last part has ended
_SIDE_THREADS = 0.05  # of a run: with more MPI time there, the main thread says too little


@dataclass(frozen=True)
class Window:
    """Of one process. cells: which lie in it. useful_s is NaN where it cannot be told."""

    cells: np.ndarray
    startup_s: float
    run_s: float
    useful_s: float


def stage(cells: np.ndarray) -> np.ndarray:
    return cells["key"] >> 8 & 0xFF


def windows(found: Sequence[Summary]) -> list[Window]:
    loops = [_loop_start(summary) for summary in found]
    if not all(loops):
        loops = [summary.counts.running[0] for summary in found]
    return [_window(summary, begin) for summary, begin in zip(found, loops, strict=True)]


class Windows:
    """For the other tools of an arm: when each process's window began and ended, if `mpi` ran."""

    def __init__(self, output: Path) -> None:
        self._by_rank: dict[int, list[tuple[float, float]]] = defaultdict(list)
        with suppress(NoProfile):
            found = summaries(output)
            for summary, window in zip(found, windows(found), strict=True):
                self._by_rank[summary.rank].append(_bounds_ns(summary, window))

    def of(self, rank: int, began_ns: float, ended_ns: float) -> tuple[float, float]:
        """Of the rank's process that lived between these times, on its own node's clock."""
        own = (bounds for bounds in self._by_rank[rank] if began_ns <= bounds[0] <= ended_ns)
        return next(own, (-math.inf, math.inf))


def _bounds_ns(summary: Summary, window: Window) -> tuple[float, float]:
    end_s = (summary.counts.running[1] - summary.ticks[0]) * summary.tick_s
    end_s = window.startup_s + window.run_s if is_stepped(summary.counts) else end_s
    return summary.ns[0] + 1e9 * window.startup_s, summary.ns[0] + 1e9 * end_s


def _loop_start(summary: Summary) -> int:
    """The tick at which the main loop began, if a long set-up came before it; else 0."""
    gaps, (begin, end) = summary.counts.gaps, summary.counts.running
    repeated = gaps[gaps["calls"] >= _REPEATS]
    main = repeated[repeated["ticks"] >= 0.05 * repeated["ticks"].sum()]
    if not len(main):
        return 0
    start = int(main["first"].min())
    # The loop's first pass comes from another site, so it looks like a set-up of its own length.
    one_pass = (end - start) / main["calls"].min()
    is_long = start - begin > max(_LONG_SET_UP_S / summary.tick_s, 3 * one_pass)
    return start if is_long and end - start > 0.1 * (end - begin) else 0


def last_loop_start(summary: Summary) -> int:
    """The tick at which the loop began that still ran at the end, whatever loops came before it."""
    gaps, (begin, end) = summary.counts.gaps, summary.counts.running
    going = gaps[(gaps["calls"] >= _REPEATS) & (gaps["last"] > end - _LATELY * (end - begin))]
    # Earlier loops may have some of its calls, and some of its own may join it late.
    going = np.sort(going, order="first")
    is_past_half = 2 * going["ticks"].cumsum() >= going["ticks"].sum()
    return int(going["first"][is_past_half][0]) if len(going) else begin


def _window(summary: Summary, begin: int) -> Window:
    counts, tick_s = summary.counts, summary.tick_s
    cells, main = counts.cells, counts.cells["main"] == 1
    if is_stepped(counts):
        begin, run = counts.stepped
        inside = stage(cells) == _IN_STEPS
        useful = np.nan if summary.uncounted else run - cells["ticks"][inside & main].sum()
    else:
        inside = (stage(cells) != _FINALIZING) & (cells["last"] > begin)
        useful = counts.gaps["ticks"][counts.gaps["last"] > begin].sum()
        # The first leaves out what MPI_Pcontrol hid; the second, a repeated site's set-up calls.
        run = min(useful + cells["ticks"][inside & main].sum(), counts.running[1] - begin)
    if cells["ticks"][inside & ~main].sum() > _SIDE_THREADS * run:
        useful = np.nan
    startup = begin - summary.ticks[0]
    return Window(inside & main, startup * tick_s, run * tick_s, useful * tick_s)


def is_stepped(counts: Counts) -> bool:
    """Whether one marked loop stands for the run. A warm-up loop before a longer one does not."""
    return counts.stepped[1] > LEAST_LOOP_SHARE * (counts.stepped[1] + counts.other_loops)
