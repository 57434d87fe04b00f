"""What is measured at the end of each step: the free energy, and a linear mode's frequency."""

import cmath
import math

import numpy as np

from .solver import Gyro

# A linear mode grows or decays for ever. Scaling by a power of two keeps it in range, exactly.
RESCALING = 2.0**256


class Diagnostics:
    """`steps` is the length of the run, whose last quarter gives the frequency."""

    def __init__(self, gyro: Gyro, steps: int) -> None:
        self.gyro, self._steps = gyro, steps
        model, backend = gyro.model, gyro.backend
        grid = model.case.grid

        # One Allreduce carries each mode's energy and then the probe, φ at θ = kx = 0.
        self._mine, self._all = np.zeros((2, grid.modes + 2))
        self._copies = np.where(model.ky > 0, 2.0, 1.0)  # ky > 0 stands for −ky too
        self.energies = np.zeros(grid.modes)
        # Every rank of COMM1 has the whole φ and n, so only one counts them.
        share, mine = float(gyro.comm1.rank == 0), self._mine[gyro.modes]
        self._parts = [
            backend.energy(gyro.g, gyro.phi, gyro.n, gyro.weight, gyro.terms.b, share, mine)
        ]
        if share and not model.case.nonlinear:
            probe = gyro.phi[:, grid.thetas // 2, grid.radii // 2]
            self._parts.append(backend.download(probe, self._mine[-2:].view(complex)))

    def reset(self) -> None:
        self.step = self.rescalings = self.blown_up_at = 0
        # Σ ln(φⁿ⁺¹/φⁿ), and the count, in each of the last two eighths of the run.
        self._logs, self._counts = [0j, 0j], [0, 0]
        self._gather()

    def measure(self) -> None:
        before = self._probe
        self._gather()
        self.step += 1
        if not math.isfinite(self.free_energy):
            # The check reports it: a kernel that is looped out of order must not raise.
            self.blown_up_at = self.blown_up_at or self.step
            return
        if self.gyro.model.case.nonlinear or not (before and self._probe):
            return
        if 4 * self.step > 3 * self._steps:
            eighth = int(8 * self.step > 7 * self._steps)
            self._logs[eighth] += cmath.log(self._probe / before)
            self._counts[eighth] += 1
        if not RESCALING**-2 < self.free_energy < RESCALING**2:
            self._rescale(1 if self.free_energy > 1 else -1)

    def omega(self) -> complex | None:
        """The frequency + i·growth rate, for modes that go as exp(−iωt)."""
        count = sum(self._counts)
        return 1j * sum(self._logs) / (count * self.gyro.dt) if count else None

    def omega_drift(self) -> float | None:
        """How far ω moved between the last two eighths of the run, relative to |ω|."""
        if not all(self._counts):
            return None
        early, late = (log / count for log, count in zip(self._logs, self._counts, strict=True))
        return 2 * abs(late - early) / abs(late + early)

    def _gather(self) -> None:
        for part in self._parts:
            part()
        self.gyro.comm.Allreduce(self._mine, self._all)
        np.multiply(self._all[:-2], self._copies, out=self.energies)
        self.free_energy = float(self.energies.sum())
        self._probe = complex(self._all[-2], self._all[-1])

    def _rescale(self, direction: int) -> None:
        self.gyro.g *= RESCALING**-direction
        self.gyro.solve_field()
        self.rescalings += direction
        self._gather()
