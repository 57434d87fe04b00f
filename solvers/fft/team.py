"""Turn prepared operations into kernels: on several threads, and timed by kind if asked."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from mpiperf import region

from ..decomposition import Action, block, in_turn

# The regions of a breakdown. Reports know these names.
FFT, PACKING, POINTWISE = "part:fft", "part:packing", "part:pointwise"
EXCHANGE, WAITING = "part:exchange", "part:waiting"


class Operation(NamedTuple):
    kind: str
    action: Action


def copy(target: np.ndarray, source: np.ndarray) -> Operation:
    return Operation(PACKING, partial(np.copyto, target, source))


class Team:
    """A rank's threads. Operations release the GIL, and only the main thread calls MPI."""

    def __init__(self, threads: int = 1, breakdown: bool = False) -> None:
        self.threads, self._breakdown = threads, breakdown
        self._pool = ThreadPoolExecutor(max(1, threads - 1))

    def shares(self, size: int) -> list[slice]:
        """`size` items, divided among as many threads as get any."""
        parts = min(self.threads, size)
        return [block(size, parts, part) for part in range(parts)]

    def together(self, lanes: Iterable[Sequence[Operation]]) -> Action:
        """One action that does each lane on a thread of its own, and waits for them all."""
        mine, *others = lanes
        own = in_turn([self._timed(*operation) for operation in mine])
        theirs = [in_turn([action for _, action in lane]) for lane in others]
        if not theirs:
            return own
        submit, join = (
            self._pool.submit,
            self._timed(WAITING, lambda: [f.result() for f in running]),
        )
        running: list = []

        def run() -> None:
            running[:] = map(submit, theirs)
            own()
            join()

        return run

    def exchange(self, comm: MPI.Intracomm, action: Action) -> Action:
        """In a breakdown, a barrier first takes the wait for the slowest rank out of it."""
        if not self._breakdown:
            return action
        return in_turn([self._timed(WAITING, comm.Barrier), self._timed(EXCHANGE, action)])

    def _timed(self, kind: str, action: Action) -> Action:
        if not self._breakdown:
            return action
        timer = region(kind)

        def run() -> None:
            with timer:
                action()

        return run
