"""What tokens cannot show: the cache and the clock that ranks gain when the other cores are idle.

It is launched as an app with no steps on one full node, and leaves the table `sharing`. Two loops
are timed at each count of ranks on a node. First the ranks take turns while the others spin, as
under tokens. Then only so many work, while the others sleep. Those spans are short, so a last
one is long: a power limit or a hypervisor may answer idle cores only after a while.
"""

import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...apps import App, Context, Solver
from .probe import memory_sweep

_SHARES = (0.56, 0.24, 0.06, 0.14)  # of the time: the two loops, and then a busy and a rested node
_LEAST_SPAN_S = 0.03
_WARM_PASSES, _LEAST_PASSES = 2, 4.5
_BYTES = (1 << 18, 1 << 28)  # no cache that a rank may have to itself is larger

Operation = Callable[[], object]


def _arithmetic() -> int:
    """A millisecond of ordinary instructions. Wide vector units are slow to wake after a wait."""
    return sum(range(50_000))


def _timed(operation: Operation) -> float:
    began = time.perf_counter()
    operation()
    return time.perf_counter() - began


def _by_turns(comm: Any, turn: int, operation: Operation) -> Iterator[float]:
    turns, until = 1 + max(comm.allgather(turn)), time.perf_counter() + _LEAST_SPAN_S
    is_due = True
    while is_due:
        for whose in range(turns):
            comm.Barrier()
            if whose == turn:
                yield _timed(operation)
        is_due = comm.bcast(time.perf_counter() < until)


def _alone(comm: Any, works: bool, operation: Operation, pass_s: float) -> list[float]:
    span_s = max(_LEAST_SPAN_S, _LEAST_PASSES * float(np.median(comm.allgather(pass_s))))
    if not works:
        time.sleep(span_s)
        return []
    times_s: list[float] = []
    until = time.perf_counter() + span_s
    while time.perf_counter() < until or len(times_s) < _WARM_PASSES + 2:
        times_s.append(_timed(operation))
    return times_s[_WARM_PASSES:-1]  # the others woke during the last


def _place_in_group(comm: Any, level: int) -> tuple[int, int]:
    """This rank's turn among the neighbours that would share a token, and how many they are."""
    groups = [rank * level // comm.size for rank in range(comm.size)]
    own = groups[comm.rank]
    return comm.rank - groups.index(own), groups.count(own)


def _rounds(
    comm: Any, levels: Sequence[int], operation: Operation, seconds: float
) -> Iterator[tuple[int, bool, float]]:
    """Short rounds even out a drift. Cores differ too, so each round leaves other ones awake."""
    operation()
    until = time.perf_counter() + seconds
    places = {level: _place_in_group(comm, level) for level in levels}
    for number in itertools.count(comm.bcast(random.randrange(comm.size))):
        for level, (turn, turns) in places.items():
            pass_s = float(np.median([*_by_turns(comm, turn, operation)]))
            yield level, False, pass_s
            if times_s := _alone(comm, turn == number % turns, operation, pass_s):
                yield level, True, float(np.median(times_s))
        if comm.bcast(time.perf_counter() > until):
            return


def _settled_s(operation: Operation, seconds: float) -> float:
    """The time of a pass, in the last third of so long."""
    times_s, until = [_timed(operation)], time.perf_counter() + seconds
    while time.perf_counter() < until:
        times_s.append(_timed(operation))
    return float(np.median(times_s[2 * len(times_s) // 3 :]))


def _after_a_rest(
    comm: Any, operation: Operation, busy_s: float, rest_s: float
) -> Iterator[tuple[int, bool, float]]:
    """One rank works on, while the others first spin and then sleep."""
    works = comm.bcast(random.randrange(comm.size)) == comm.rank
    if works:
        yield 1, False, _settled_s(operation, busy_s)
    comm.Barrier()
    if works:
        yield 1, True, _settled_s(operation, rest_s)
    else:
        time.sleep(rest_s)


def _setup(context: Context) -> Solver:
    comm, levels = context.comm, context.params["levels"]
    memory_s, compute_s, busy_s, rest_s = (part * context.params["seconds"] for part in _SHARES)
    with memory_sweep(int(np.clip(context.params["bytes"], *_BYTES)), context.threads) as sweep:
        rows = [("memory", *row) for row in _rounds(comm, levels, sweep, memory_s)]
    rows += [("compute", *row) for row in _rounds(comm, levels, _arithmetic, compute_s)]
    rows += [("rested", *row) for row in _after_a_rest(comm, _arithmetic, busy_s, rest_s)]
    names = ("probe", "ranks_per_node", "is_alone", "time_s")
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    return Solver([], dict, tables=lambda: {"sharing": columns})


app = App({"steps": 0, "seconds": 0.0, "bytes": 0, "levels": [1]}, _setup)
