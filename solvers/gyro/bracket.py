"""The E×B bracket on the CPU, two planes at a time, so that the padded arrays stay in cache.

Two real fields share each complex FFT. With z(f) = ∂xf + i·∂yf, the bracket is Im(conj z(χ)·z(g)),
and the brackets of two planes go back together as N1 + i·N2. Only the rows that hold modes are
transformed along x.

Modes sit at the start of each padded axis, the most negative first. That multiplies z(χ) and z(g)
by one phase, which their product cancels.
"""

import numpy as np
import pyfftw

from .loops import fused

Array = np.ndarray


def padded_shape(modes: int, radii: int) -> tuple[int, int]:
    """The points along y and x at which a product of two fields does not alias."""
    return _smooth(3 * modes - 2), _smooth(3 * (radii - 1) // 2 + 1)


def _smooth(least: int) -> int:
    """The next even number with no prime factor above 5."""
    size = least + least % 2
    while 30**20 % size:
        size += 2
    return size


@fused
def _spread(
    g: Array, phi: Array, j0: Array, plane: int, row: int, t: int, ky: Array, kx: Array, z: Array
) -> None:
    """Write the spectra of z(χ) and z(g), padded with zeros, to z[0] and z[1]."""
    modes, radii = len(ky), len(kx)
    for mode in range(modes):
        f, p, bessel, k = g[mode, plane], phi[mode, t], j0[mode, row, t], ky[mode]
        z_chi, z_g = z[0, modes - 1 + mode], z[1, modes - 1 + mode]
        for x in range(radii):
            factor = complex(-k, kx[x])
            z_chi[x] = factor * complex(bessel[x] * p[x].real, bessel[x] * p[x].imag)
            z_g[x] = factor * f[x]
    for field in range(2):
        for mode in range(1, modes):
            # The fields are real and the factor is odd, so z(−k) = −factor·conj f(k).
            mirrored = z[field, modes - 1 - mode]
            f, p, bessel, k = g[mode, plane], phi[mode, t], j0[mode, row, t], ky[mode]
            for x in range(radii):
                value = f[x] if field else bessel[x] * p[x]
                mirrored[radii - 1 - x] = complex(k, -kx[x]) * value.conjugate()
        z[field, : 2 * modes - 1, radii:] = 0
        z[field, 2 * modes - 1 :] = 0


@fused
def _multiply(z: Array, first: Array) -> None:
    for y in range(z.shape[1]):
        z_chi, z_g, out = z[0, y], z[1, y], first[y]
        for x in range(len(out)):
            out[x] = z_chi[x].real * z_g[x].imag - z_chi[x].imag * z_g[x].real


@fused
def _multiply_and_pair(z: Array, first: Array, phase: Array) -> None:
    """z[0] = (N1 + i·N2)·phase. The phase scales, and brings the negative ky to the front."""
    for y in range(z.shape[1]):
        z_chi, z_g, n1, turn = z[0, y], z[1, y], first[y], phase[y]
        for x in range(len(n1)):
            n2 = z_chi[x].real * z_g[x].imag - z_chi[x].imag * z_g[x].real
            z_chi[x] = turn * complex(n1[x], n2)


@fused
def _collect(z: Array, width: int, out: Array, plane1: int, plane2: int) -> None:
    """Part the halved spectrum of N1 + i·N2 by its symmetry, and truncate it."""
    modes, _, radii = out.shape
    for mode in range(modes):
        up, down = z[0, modes - 1 + mode], z[0, modes - 1 - mode]
        out1, out2 = out[mode, plane1], out[mode, plane2]
        for x in range(radii):
            m = x - radii // 2
            a, b = up[m + width if m < 0 else m], down[width - m if m > 0 else -m]
            out2[x] = complex(a.imag + b.imag, b.real - a.real)
            out1[x] = complex(a.real + b.real, a.imag - b.imag)


class Bracket:
    """The plans and the scratch for one grid."""

    def __init__(self, modes: int, radii: int) -> None:
        height, self._width = padded_shape(modes, radii)
        # Rows are an odd number of cache lines apart, or a column would fall into few cache sets.
        stride = (-(-self._width // 4) | 1) * 4
        self._z = pyfftw.empty_aligned((2, height, stride), complex, n=64)
        self._first = np.empty((height, self._width))
        turns = (modes - 1) * np.arange(height) % height / height
        self._phase = np.exp(2j * np.pi * turns) / (2 * height * self._width)

        columns = self._z[:, :, : self._width]
        rows = columns[:, : 2 * modes - 1]
        self._plans = [
            pyfftw.FFTW(array, array, (axis,), direction).execute
            for array, axis, direction in (
                (rows, 2, "FFTW_BACKWARD"),
                (columns, 1, "FFTW_BACKWARD"),
                (columns[0], 0, "FFTW_FORWARD"),
                (rows[0], 1, "FFTW_FORWARD"),
            )
        ]

    def __call__(
        self,
        g: Array,
        phi: Array,
        j0: Array,
        places: list[tuple[int, int]],
        ky: Array,
        kx: Array,
        out: Array,
    ) -> None:
        """`places` holds each plane's row in `j0`, and its θ."""
        z, first = self._z, self._first
        inverse_x, inverse_y, forward_y, forward_x = self._plans
        for plane1 in range(0, len(places), 2):
            _spread(g, phi, j0, plane1, *places[plane1], ky, kx, z)
            inverse_x()
            inverse_y()
            _multiply(z, first)
            # The last of an odd number of planes is paired with itself.
            plane2 = min(plane1 + 1, len(places) - 1)
            if plane2 != plane1:
                _spread(g, phi, j0, plane2, *places[plane2], ky, kx, z)
                inverse_x()
                inverse_y()
            _multiply_and_pair(z, first, self._phase)
            forward_y()
            forward_x()
            _collect(z, self._width, out, plane1, plane2)
