"""A real 3-D FFT on slabs, as kernels that can be timed apart.

A rank holds some x-planes of the field, and some y-rows of its spectrum.
"""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyfftw
from mpi4py import MPI


def block(size: int, parts: int, index: int) -> slice:
    """Part `index` of `size` items; parts differ in length by at most one."""
    return slice(index * size // parts, (index + 1) * size // parts)


class SlabFft:
    def __init__(self, comm: MPI.Intracomm, shape: tuple[int, ...], tuning: Path) -> None:
        nx, ny, nz = shape
        self.comm = comm
        self.planes, self.rows = block(nx, comm.size, comm.rank), block(ny, comm.size, comm.rank)
        planes, rows = self.planes.stop - self.planes.start, self.rows.stop - self.rows.start
        half = nz // 2 + 1

        self.field = pyfftw.empty_aligned((planes, ny, nz), float)
        self.spectrum = pyfftw.empty_aligned((nx, rows, half), complex)
        self._half_done = pyfftw.empty_aligned((planes, ny, half), complex)

        # Each peer's rows of our planes travel as one piece.
        packed = np.empty(self._half_done.size, complex)
        self._pieces = []
        for peer in range(comm.size):
            theirs = block(ny, comm.size, peer)
            piece = packed[theirs.start * planes * half : theirs.stop * planes * half]
            self._pieces.append((piece.reshape(planes, -1, half), self._half_done[:, theirs]))
        self._by_planes = [packed, [piece.size for piece, _ in self._pieces]]
        sizes = [self.spectrum[block(nx, comm.size, peer)].size for peer in range(comm.size)]
        self._by_rows = [self.spectrum, sizes]

        wisdom = tuning / f"slab-{nx}x{ny}x{nz}-{comm.size}-{comm.rank}.wisdom"
        with suppress(OSError):
            pyfftw.import_wisdom((wisdom.read_bytes(), b"", b""))
        self.forward_planes = pyfftw.FFTW(self.field, self._half_done, (1, 2)).execute
        self.forward_lines = pyfftw.FFTW(self.spectrum, self.spectrum, (0,)).execute
        self.inverse_lines = pyfftw.FFTW(
            self.spectrum, self.spectrum, (0,), "FFTW_BACKWARD"
        ).execute
        self.inverse_planes = pyfftw.FFTW(
            self._half_done, self.field, (1, 2), "FFTW_BACKWARD"
        ).execute
        if not wisdom.exists():
            draft = wisdom.with_suffix(f".{os.getpid()}")
            draft.write_bytes(pyfftw.export_wisdom()[0])
            draft.replace(wisdom)

    def transpose(self) -> None:
        for piece, source in self._pieces:
            np.copyto(piece, source)
        self.comm.Alltoallv(self._by_planes, self._by_rows)

    def transpose_back(self) -> None:
        self.comm.Alltoallv(self._by_rows, self._by_planes)
        for piece, destination in self._pieces:
            np.copyto(destination, piece)

    def forward(self) -> None:
        self.forward_planes()
        self.transpose()
        self.forward_lines()

    def inverse(self) -> None:
        """Unscaled, and it destroys the spectrum."""
        self.inverse_lines()
        self.transpose_back()
        self.inverse_planes()
