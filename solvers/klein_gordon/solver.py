"""The semi-implicit spectral scheme. With v = FFT(u) and w = 1 + |k|²:

v⁺ = [(2v − v⁻)/dt² − w(2v + v⁻)/4 + FFT(u³)] / (1/dt² + w/4)
"""

import math
from pathlib import Path

import numba
import numpy as np
from mpi4py import MPI

from mpiperf import Solver

from ..fft.slab import SlabFft

L = 3.0


@numba.njit(cache=True)
def _cube(u: np.ndarray) -> None:
    for i in range(u.size):
        u[i] = u[i] * u[i] * u[i]


@numba.njit(cache=True)
def _advance(
    cubed: np.ndarray,
    v: np.ndarray,
    v_old: np.ndarray,
    k2: tuple[np.ndarray, np.ndarray, np.ndarray],
    dt: float,
    scale: float,
) -> None:
    """Write v⁺ over v⁻, and v⁺·scale over FFT(u³), ready for the unscaled inverse."""
    for i in range(v.shape[0]):
        for j in range(v.shape[1]):
            for k in range(v.shape[2]):
                w = 1 + k2[0][i] + k2[1][j] + k2[2][k]
                now = v[i, j, k]
                new = (
                    2 * now
                    - v_old[i, j, k]
                    + (cubed[i, j, k] - w * now) * (1 / (1 / dt**2 + w / 4))
                )
                v_old[i, j, k] = new
                cubed[i, j, k] = new * scale


def _wavenumbers(n: int) -> np.ndarray:
    k = np.fft.fftfreq(n, 1 / n) / L
    if n % 2 == 0:
        k[n // 2] = 0
    return k


class KleinGordon:
    def __init__(
        self, comm: MPI.Intracomm, shape: tuple[int, ...], dt: float, tuning: Path
    ) -> None:
        self.comm, self.shape, self.dt = comm, shape, dt
        self.fft = SlabFft(comm, shape, tuning)
        kx, ky, kz = (_wavenumbers(n) ** 2 for n in shape)
        self.k2 = (kx, ky[self.fft.rows].copy(), kz[: shape[2] // 2 + 1].copy())
        self.v, self.v_old = np.empty_like(self.fft.spectrum), np.empty_like(self.fft.spectrum)
        _cube(np.zeros(1))  # compiled now, so that no step pays for it
        self.update()
        self.reset()
        self.initial_energy = self.energy()

    def reset(self) -> None:
        x, y, z = (np.exp(-((math.pi * L * (2 * np.arange(n) / n - 1)) ** 2)) for n in self.shape)
        self.fft.field[...] = 0.5 * x[self.fft.planes, None, None] * y[:, None] * z
        self.fft.forward()
        self.v[...] = self.v_old[...] = self.fft.spectrum

    def update(self) -> None:
        _advance(self.fft.spectrum, self.v, self.v_old, self.k2, self.dt, 1 / math.prod(self.shape))
        self.v, self.v_old = self.v_old, self.v

    def energy(self) -> float:
        """The conserved energy. Leaves u in the field."""
        points, nz = math.prod(self.shape), self.shape[2]
        mirrored = np.where((np.arange(nz // 2 + 1) * 2) % nz == 0, 1, 2)
        total = 0.0
        for kx2, v, v_old in zip(self.k2[0], self.v, self.v_old, strict=True):
            w = 1 + kx2 + self.k2[1][:, None] + self.k2[2]
            density = abs(v - v_old) ** 2 / (2 * self.dt**2) + w * abs(v + v_old) ** 2 / 8
            total += (mirrored * density).sum() / points
        for level in (self.v_old, self.v):
            np.divide(level, points, out=self.fft.spectrum)
            self.fft.inverse()
            total -= sum(((plane * plane) ** 2).sum() for plane in self.fft.field) / 8
        return float(self.comm.allreduce(total) * (2 * math.pi * L) ** 3 / points)

    def check(self) -> dict[str, float]:
        u_max = self.comm.allreduce(self.fft.field.max(), MPI.MAX)
        energy = self.energy()
        drift, limit = energy / self.initial_energy - 1, max(self.dt**2, 1e-8)
        if not abs(drift) <= limit:
            raise ArithmeticError(f"the energy drifted by {drift:.2g}; the limit is {limit:.2g}")
        return {"energy": energy, "u_max": u_max}

    def solver(self) -> Solver:
        fft, u = self.fft, self.fft.field.reshape(-1)
        kernels = [
            ("cube", lambda: _cube(u)),
            ("fft_planes", fft.forward_planes),
            ("transpose", fft.transpose),
            ("fft_lines", fft.forward_lines),
            ("update", self.update),
            ("ifft_lines", fft.inverse_lines),
            ("transpose_back", fft.transpose_back),
            ("ifft_planes", fft.inverse_planes),
        ]
        return Solver(kernels, self.check, self.reset)
