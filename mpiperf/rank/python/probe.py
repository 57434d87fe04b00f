"""What the machine gives each rank at one layout: memory bandwidth, arithmetic and messages.

It is launched as an app with no steps, and leaves the table `machine`. All ranks work at once,
as they do in the program that it helps to explain.
"""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...apps import App, Context, Solver
from ...system.cores import last_cache

_SAMPLES = 7
_SAMPLE_S = 1e-3  # short operations are repeated for this long, between two readings of the clock
_MESSAGE_BYTES = (8, 1 << 10, 1 << 14, 1 << 17, 1 << 20, 1 << 23)
_CACHES = 4  # how many times the arrays exceed the last cache, as in STREAM
_ARRAY_BYTES = (48 << 20, 768 << 20)  # the least and the most for one rank's three
_MATRIX = 96  # three of them stay in a core's own cache


class Operation(NamedTuple):
    """One operation on one rank. `bytes` are those that it moves, or that the rank sends."""

    probe: str
    bytes: int
    flops: int
    time_s: float


def _time(comm: Any, operation: Callable[[], object]) -> float:
    """The median time of one call."""
    operation()
    comm.Barrier()
    began = time.perf_counter()
    operation()
    repeats = int(_SAMPLE_S / max(comm.allgather(time.perf_counter() - began))) + 1
    samples = []
    for _ in range(_SAMPLES):
        comm.Barrier()
        began = time.perf_counter()
        for _ in range(repeats):
            operation()
        samples.append((time.perf_counter() - began) / repeats)
    return float(np.median(samples))


def _memory(comm: Any, threads: int) -> Operation:
    cpu = min(os.sched_getaffinity(0))
    size = Path(f"/sys/devices/system/cpu/cpu{cpu}/cache/index3/size")
    cache_bytes = 1024 * int(size.read_text().strip("K\n")) if size.exists() else 0
    cache = os.uname().nodename, last_cache(cpu)
    wanted = max(comm.allgather(_CACHES * cache_bytes // comm.allgather(cache).count(cache)))
    size_bytes = int(np.clip(wanted, *_ARRAY_BYTES))
    with memory_sweep(size_bytes, threads) as sweep:
        return Operation("memory", size_bytes, 0, _time(comm, sweep))


@contextmanager
def memory_sweep(size_bytes: int, threads: int) -> Iterator[Callable[[], object]]:
    """c = a + b, on arrays of this size in all."""
    with ThreadPoolExecutor(threads) as pool:
        each = pool.map if threads > 1 else map
        arrays = list(each(np.ones, [(3, size_bytes // (24 * threads))] * threads))
        yield lambda: list(each(lambda a: np.add(a[0], a[1], a[2]), arrays))


def _compute(comm: Any) -> Operation:
    a, b, c = np.ones((3, _MATRIX, _MATRIX))
    return Operation("compute", 0, 2 * _MATRIX**3, _time(comm, lambda: np.matmul(a, b, c)))


def _round_trip(comm: Any, sent: np.ndarray, got: np.ndarray) -> None:
    """Between two ranks."""
    if comm.rank:
        comm.Recv(got, 0)
    comm.Send(sent, 1 - comm.rank)
    if not comm.rank:
        comm.Recv(got, 1)


def _messages(comm: Any, only_link: bool) -> Iterator[Operation]:
    # Half way round the ring is on another node, if there is one.
    to, source = (comm.rank + comm.size // 2) % comm.size, (comm.rank - comm.size // 2) % comm.size
    operations = {
        "exchange": lambda sent, got: comm.Sendrecv(sent, to, 0, got, source),
        "allreduce": comm.Allreduce,
        "alltoall": comm.Alltoall,
    }
    if only_link:
        operations = {"round_trip": partial(_round_trip, comm)}
    for name, operation in operations.items():
        unit = comm.size if name == "alltoall" else 1
        for entries in sorted({unit * max(1, size // 8 // unit) for size in _MESSAGE_BYTES}):
            sent, got = np.ones((2, entries))
            time_s = _time(comm, partial(operation, sent, got))
            yield Operation(name, sent.nbytes, 0, time_s)


def _setup(context: Context) -> Solver:
    comm, only_link = context.comm, context.params.get("only_link", False)
    rows = [] if only_link else [_memory(comm, context.threads), _compute(comm)]
    if comm.size > 1:
        rows += _messages(comm, only_link)
    columns = dict(zip(Operation._fields, zip(*rows, strict=True), strict=True))
    return Solver([], dict, tables=lambda: {"machine": columns})


app = App({"steps": 0}, _setup)
