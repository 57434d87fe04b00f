"""Messages that travel while a rank computes. They are bound once, and sent in every step.

Importing this module does not start MPI.
"""

import weakref
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .decomposition import Action

if TYPE_CHECKING:
    from mpi4py import MPI

MOST_PIECES = 32_768  # the tags that every MPI must have


class Message(NamedTuple):
    """`piece` tells it from the others between the same two ranks, which may start in any order."""

    buffer: np.ndarray
    peer: int
    piece: int


class Flight(NamedTuple):
    start: Action
    wait: Action


def flight(
    comm: "MPI.Intracomm", sends: Iterable[Message] = (), receives: Iterable[Message] = ()
) -> Flight:
    """Persistent requests for contiguous buffers. An empty one is not sent, or waited for."""
    from mpi4py import MPI

    requests = [
        bind(*message)
        for bind, messages in ((comm.Recv_init, receives), (comm.Send_init, sends))
        for message in messages
        if message.buffer.size
    ]
    if not requests:
        return Flight(lambda: None, lambda: None)
    start = partial(MPI.Prequest.Startall, requests)
    weakref.finalize(start, _free, requests)
    return Flight(start, partial(MPI.Request.Waitall, requests))


def _free(requests: Iterable["MPI.Prequest"]) -> None:
    """MPICH prints a line, in the program's output, for each request that outlives MPI."""
    for request in requests:
        request.free()  # unlike `Free`, it does nothing once MPI has ended
