"""Where a blocked transform's data rests between two stages, and how it changes hands."""

import math
import shutil
from dataclasses import dataclass

import numpy as np
from mpi4py import MPI

from mpiperf import InputError

from ..decomposition import Action, Box, Transpose, block, in_turn
from .engines import CACHE_LINE, aligned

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
    own = aligned((move.counts()[move.comm.rank],), dtype)
    near, far = (aligned((sum(m.counts(keep_own=True)),), dtype) for m in (move, move.reverse))
    return Link(
        move.pieces(near, own),
        move.reverse.pieces(far, own),
        move.exchange(near, far, keep_own=True),
        move.reverse.exchange(far, near, keep_own=True),
    )


def by_window(move: Transpose, dtype: np.dtype) -> Link:
    """One array in memory that the ranks share, so that a transpose is only a barrier."""
    comm, size = move.comm, math.prod(move.shape) * dtype.itemsize
    if comm.size == 1:
        return by_messages(move, dtype)  # the same, in private memory, which can have huge pages

    window = MPI.Win.Allocate_shared(size + CACHE_LINE if comm.rank == 0 else 0, comm=comm)
    memory = np.asarray(window.Shared_query(0)[0])
    start = -memory.ctypes.data % CACHE_LINE
    array = memory[start : start + size].view(dtype).reshape(move.shape)
    window.Lock_all(MPI.MODE_NOCHECK)
    fence = in_turn([window.Sync, comm.Barrier, window.Sync])

    def share(axis: int) -> Pieces:
        part = array[(slice(None),) * axis + (block(move.shape[axis], comm.size, comm.rank),)]
        return [(tuple(slice(0, n) for n in part.shape), part)]

    # The first to touch a page decides which socket holds it.
    share(move.before)[0][1][...] = 0
    fence()
    return Link(share(move.before), share(move.after), fence, fence, fence)


def check_window(comm: MPI.Intracomm, size: int) -> None:
    """Refuse a window that cannot exist. One too large for /dev/shm would end in a bus error."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    together = node.size
    node.Free()
    if together != comm.size:
        raise InputError(
            f"exchange = window needs all {comm.size} ranks on one node, and this node has "
            f"{together}: use exchange = mpi."
        )
    free = comm.bcast(shutil.disk_usage("/dev/shm").free)
    if comm.size > 1 and size > free:
        raise InputError(
            f"exchange = window needs {size / 1e6:,.0f} MB in /dev/shm, and {free / 1e6:,.0f} MB "
            "are free: use exchange = mpi, or a smaller grid."
        )
