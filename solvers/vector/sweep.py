"""Time each operation at each size, in both ways: waiting after each call, and after a batch."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from mpi4py import MPI

from mpiperf import Context, Solver

from ..benchmark import Devices, Samples, time_batch
from ..decomposition import Action, block, in_turn, length
from . import OPERATIONS, TRANSFERS, sizes
from .vectors import FACTOR, FILLING, CpuVectors, GpuVectors, Vectors

# A measurement makes enough calls to move this many bytes, within these limits. Nothing depends on
# a time, so every rank and every run makes the same calls.
_BYTES = {"cpu": 32 << 20, "gpu": 4 << 30}
_TRANSFER_BYTES = 64 << 20
_FEWEST_CALLS, _MOST_CALLS = 2, 50

_GAP = 1024  # entries between cold pieces, so that no prefetcher runs from one into the next
_MARGIN = 2  # a size within this factor of a cache's capacity belongs to neither side
_BEYOND_CACHE = 8  # from this many caches up, no rate can pass the memory's peak


def setup(context: Context) -> Solver:
    comm, params, devices = context.comm, context.params, Devices(context)
    lengths, flushes = sizes(params["n"], comm.size), "flushed" in params["cache"]
    entries = -(-params["n"] // comm.size)
    if flushes:  # short vectors need room for their cold pieces
        entries = max(entries, 4 * _MOST_CALLS * _GAP)
    spaces: list[Vectors] = [CpuVectors(comm, entries, flushes)] if devices.cpu else []
    spaces += [GpuVectors(devices.gpu, comm, entries, flushes)] if devices.gpu else []
    pairs = [
        (vectors, name)
        for vectors, name in product(spaces, params["ops"].split(","))
        if vectors.device == "gpu" or name not in TRANSFERS
    ]

    def check() -> dict[str, float]:
        mine = length(block(params["n"], comm.size, comm.rank))
        return {f"{v.device}_{name}": _verify(v, name, mine, params["n"]) for v, name in pairs}

    def reset() -> None:
        for vectors in spaces:
            vectors.reset()

    check()  # also pays for every first call
    samples = Samples()
    kernels = [
        (f"{vectors.device}_{name}", _sweep(comm, vectors, name, lengths, params["cache"], samples))
        for vectors, name in pairs
    ]
    return devices.described(
        Solver(kernels, check, reset, tables=partial(samples.tables, "vector"))
    )


def _sweep(
    comm: MPI.Intracomm,
    vectors: Vectors,
    name: str,
    lengths: Sequence[int],
    caches: str,
    samples: Samples,
) -> Action:
    moved, touched = OPERATIONS[name]
    budget = _TRANSFER_BYTES if name in TRANSFERS else _BYTES[vectors.device]
    cold, actions = _ColdPieces(vectors, name), []
    for cache, n in product(caches.split(","), lengths):
        mine, most = length(block(n, comm.size, comm.rank)), -(-n // comm.size)
        calls = min(max(budget // (moved * most), _FEWEST_CALLS), _MOST_CALLS)
        if cache == "warm":
            call = vectors.operation(name, slice(mine))
            ways = [(call, [call] * calls)] * 2
        else:
            ways = [cold.take(mine, most, calls) for _ in range(2)]

        beyond = touched * most >= _BEYOND_CACHE * max(vectors.caches.values(), default=math.inf)
        add = samples.row(
            device=vectors.device,
            op=name,
            cache=cache,
            regime="link" if name in TRANSFERS else _regime(vectors, cache, touched * most),
            n=n,
            bytes=moved * mine,
            peak_bytes_per_s=vectors.peak_bytes_per_s
            if beyond and name not in TRANSFERS
            else math.nan,
        )
        actions.append(partial(_measure, comm, vectors.wait, ways, add))
    return in_turn(actions)


def _regime(vectors: Vectors, cache: str, touched: int) -> str:
    """Where the data comes from; "" if partly from two places."""
    if cache == "flushed":
        return "memory"
    for level, capacity in vectors.caches.items():
        if touched < capacity * _MARGIN:
            return level if touched * _MARGIN <= capacity else ""
    return "memory" if vectors.caches else ""


class _ColdPieces:
    """Calls on pieces of the vectors that nothing has touched since the caches were flushed.

    A flush before every call would take far longer than the calls, and could not go in a batch.
    """

    def __init__(self, vectors: Vectors, name: str) -> None:
        self._vectors, self._name = vectors, name
        self._used = len(vectors.x)

    def take(self, entries: int, most: int, calls: int) -> tuple[Action, list[Action]]:
        """What must come before the calls, and the calls; fewer, if the vectors hold no more."""
        room, stride = len(self._vectors.x), most + -most % _GAP + _GAP
        calls = max(1, min(calls, room // stride))
        full = self._used + calls * stride > room
        first = 0 if full else self._used
        self._used = first + calls * stride
        starts = range(first, self._used, stride)
        pieces = [self._vectors.operation(self._name, slice(at, at + entries)) for at in starts]
        # Backwards, against the grain of a prefetcher that follows strides.
        return self._vectors.flush if full else self._vectors.wait, pieces[::-1]


def _measure(
    comm: MPI.Intracomm,
    wait: Action,
    ways: Sequence[tuple[Action, Sequence[Action]]],
    add: Callable[..., None],
) -> None:
    (prepare_each, singly), (prepare_batch, together) = ways
    prepare_each()
    comm.Barrier()
    each_s = statistics.median(time_batch([call], wait)[1] for call in singly)
    prepare_batch()
    comm.Barrier()
    add(each_s=each_s, batch_s=time_batch(together, wait)[1])


def _verify(vectors: Vectors, name: str, mine: int, n: int) -> float:
    """Do the operation on x = 2, y = 3 and a host vector of 5. Returns its result's mean entry."""
    vectors.reset()
    vectors.operation(name, slice(mine))()
    vectors.wait()
    result = getattr(vectors, "host" if name == "to_host" else "y")[:mine]
    if name == "dot":
        result = vectors.total / n
    right = {"axpy": 3 + FACTOR * 2, "dot": 6, "set": FILLING, "to_device": 5}.get(name, 2)
    least, most = float(result.min()), float(result.max())
    if not least == most == right:
        raise ArithmeticError(
            f"{name} on the {vectors.device} gave entries from {least} to {most}, not {right}"
        )
    return most
