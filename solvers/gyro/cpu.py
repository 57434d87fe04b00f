"""The CPU back end: numpy arrays, FFTW plans and numba loops. See `backend.Backend`."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
from mpi4py import MPI

from ..decomposition import Action, Transpose
from ..fft.engines import aligned
from ..fft.tuning import shared_wisdom
from . import loops
from .bracket import Bracket
from .model import Bessel, Field, Terms

Array = np.ndarray


class Cpu:
    def __init__(self, comm: MPI.Intracomm, tuning: Path) -> None:
        self._comm, self._tuning = comm, tuning
        self._bracket: Bracket | None = None

    def empty(self, size: int) -> Array:
        return aligned((size,), complex)

    def upload(self, host: Array) -> Array:
        return np.ascontiguousarray(host)

    def download(self, array: Array, host: Array) -> Action:
        return partial(np.copyto, host, array)

    def transpose(
        self, move: Transpose, source: Array, target: Array, scratch: Sequence[Array]
    ) -> Action:
        return move.bind(source, target, scratch)

    def allreduce(self, comm: MPI.Intracomm, array: Array) -> Action:
        return partial(comm.Allreduce, MPI.IN_PLACE, _floats(array))

    def allgather(self, comm: MPI.Intracomm, whole: Array, counts: Sequence[int]) -> Action:
        starts = list(accumulate(counts[:-1], initial=0))
        return partial(comm.Allgatherv, MPI.IN_PLACE, [whole, (counts, starts)])

    def density(self, g: Array, j0: Bessel, weight: Array, n: Array) -> Action:
        g, values, n = (array.reshape(*array.shape[:-2], -1) for array in (g, j0.values, n))
        return partial(loops.density, g, values, j0.row, weight, n)

    def potential(self, n: Array, field: Field, phi: Array) -> Action:
        return partial(loops.potential, n, *field, self.empty(n.shape[2]), phi)

    def bracket(
        self, g: Array, phi: Array, j0: Bessel, first: int, ky: Array, kx: Array, out: Array
    ) -> Action:
        self._bracket = self._bracket or self._plan(len(ky), len(kx))
        planes = np.arange(g.shape[1])
        velocity, t = np.divmod(first + planes, phi.shape[1])
        batches = self._bracket.batches(np.column_stack([planes, j0.row[velocity], t]))
        return partial(self._bracket, g, phi, j0.values, batches, ky, kx, out)

    def _plan(self, modes: int, radii: int) -> Bracket:
        # Rank 0 measures for all, or planner luck would pass for load imbalance.
        with shared_wisdom(self._comm, self._tuning):
            if self._comm.rank == 0:
                Bracket(modes, radii)
        with shared_wisdom(self._comm, self._tuning):
            return Bracket(modes, radii)

    def linear(
        self, g: Array, phi: Array, j0: Bessel, a_j1: Bessel, terms: Terms, rhs: Array, add: bool
    ) -> Action:
        lines = np.empty((2, g.shape[2] + 2 * loops.HALO, g.shape[3]), complex)
        return partial(loops.linear, g, phi, j0.values, a_j1.values, j0.row, terms, lines, rhs, add)

    def advance(self, rhs: Array, updates: Sequence[tuple[Array, Array, float]]) -> Action:
        flat = [(_floats(out).ravel(), _floats(base).ravel(), f) for out, base, f in updates]
        slope = _floats(rhs).ravel()
        if len(updates) == 1:
            return partial(loops.advance, slope, *flat[0])
        if updates[1][0] is updates[1][1]:
            return partial(loops.accumulate, slope, *flat[0], *flat[1][1:])
        return partial(loops.advance_two, slope, *flat[0], *flat[1])

    def collide(self, g: Array, matrices: Array, first: int, radii: int) -> Action:
        old = np.empty((g.shape[2], 2 * radii))
        return partial(loops.collide, _floats(g), matrices, 2 * first, 2 * radii, old)

    def energy(
        self, g: Array, phi: Array, n: Array, weight: Array, b: Array, share: float, out: Array
    ) -> Action:
        return partial(loops.energy, _floats(g), _floats(phi), _floats(n), weight, b, share, out)


def _floats(array: Array) -> Array:
    return array.view(np.float64)
