"""Where a blocked transform's data rests between two stages, and how it changes hands."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mpi4py import MPI

from mpiperf import InputError

from ..decomposition import Action, Box, Shape, Transpose, block, extent, in_turn
from ..processor import CACHE_LINE
from .engines import aligned, spread

_PADDED_FROM = 32  # points in a row; padding would add too much to a shorter one

# Boxes index a stage's own share of the data. Together they cover it.
Pieces = list[tuple[Box, np.ndarray]]


@dataclass(frozen=True)
class Link:
    """`near` is read and written by the stage nearer the field, and `far` by the next one.

    `settle` waits until no other rank still uses either.
    """

    near: Pieces
    far: Pieces
    outward: Action
    homeward: Action
    settle: Action = lambda: None


def by_messages(move: Transpose, dtype: np.dtype) -> Link:
    """Buffers in send order. A rank's own piece is in neither, and is never copied."""
    shape = extent(move.boxes()[move.comm.rank])
    own = _padded(aligned((_padded_bytes(shape, dtype),), np.uint8), shape, dtype)
    near, far = (aligned((sum(m.counts(keep_own=True)),), dtype) for m in (move, move.reverse))
    return Link(
        move.pieces(near, own),
        move.reverse.pieces(far, own),
        move.exchange(near, far, keep_own=True),
        move.reverse.exchange(far, near, keep_own=True),
    )


def by_window(move: Transpose, dtype: np.dtype) -> Link:
    """One array in memory that the ranks share, so that a transpose is only a barrier."""
    comm, size = move.comm, _padded_bytes(move.shape, dtype)
    if comm.size == 1:
        return by_messages(move, dtype)  # the same, in private memory, which can have huge pages

    window = MPI.Win.Allocate_shared(size + CACHE_LINE if comm.rank == 0 else 0, comm=comm)
    memory = np.asarray(window.Shared_query(0)[0])
    array = _padded(memory[-memory.ctypes.data % CACHE_LINE :], move.shape, dtype)
    window.Lock_all(MPI.MODE_NOCHECK)
    fence = in_turn([window.Sync, comm.Barrier, window.Sync])

    def share(axis: int) -> Pieces:
        part = array[(slice(None),) * axis + (block(move.shape[axis], comm.size, comm.rank),)]
        return [(tuple(slice(0, n) for n in part.shape), part)]

    # The first to touch a page decides which socket holds it.
    share(move.before)[0][1][...] = 0
    fence()
    return Link(share(move.before), share(move.after), fence, fence, fence)


def _strides(shape: Shape, dtype: np.dtype) -> Shape:
    """For an array that MPI never sends, and that FFTs may walk along any axis."""
    row = spread(shape[2], dtype) if shape[2] >= _PADDED_FROM else shape[2]
    return tuple(points * dtype.itemsize for points in (spread(shape[1] * row, dtype), row, 1))


def _padded_bytes(shape: Shape, dtype: np.dtype) -> int:
    return shape[0] * _strides(shape, dtype)[0]


def _padded(memory: np.ndarray, shape: Shape, dtype: np.dtype) -> np.ndarray:
    return np.ndarray(shape, dtype, memory, strides=_strides(shape, dtype))


def check_window(comm: MPI.Intracomm, moves: Sequence[Transpose], dtype: np.dtype) -> None:
    """Refuse a window that cannot exist. One too large for /dev/shm would end in a bus error."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    together = node.size
    node.Free()
    if together != comm.size:
        raise InputError(
            f"exchange = window needs all {comm.size} ranks on one node, and this node has "
            f"{together}: use exchange = mpi."
        )
    size = comm.allreduce(sum(_padded_bytes(move.shape, dtype) / move.comm.size for move in moves))
    free = comm.bcast(shutil.disk_usage("/dev/shm").free)
    if comm.size > 1 and size > free:
        raise InputError(
            f"exchange = window needs {size / 1e6:,.0f} MB in /dev/shm, and {free / 1e6:,.0f} MB "
            "are free: use exchange = mpi, or a smaller grid."
        )
