"""The E×B bracket on the CPU, a few planes at a time, so that the padded arrays stay in cache.

Two real fields share each complex FFT. With z(f) = ∂xf + i·∂yf, the bracket is Im(conj z(χ)·z(g)),
and the brackets of two planes go back together as N1 + i·N2. Only the rows that hold modes are
transformed along x.

Modes sit at the start of each padded axis, the most negative first. That multiplies z(χ) and z(g)
by one phase, which their product cancels.
"""

import numpy as np

from ..fft.engines import aligned, fftw
from .loops import fused

Array = np.ndarray

_CACHE_BYTES = 1 << 18


def padded_shape(modes: int, radii: int) -> tuple[int, int]:
    """The points along y and x at which a product of two fields does not alias.

    FFTW vectorises along x itself, and is a third faster there on multiples of 16.
    """
    return _smooth(3 * modes - 2, 2), _smooth(3 * (radii - 1) // 2 + 1, 16)


def _smooth(least: int, unit: int) -> int:
    """The next multiple of `unit` that has no prime factor above 7."""
    size = least + -least % unit
    while 210**20 % size:
        size += unit
    return size


@fused
def _spread(
    g: Array, phi: Array, j0: Array, places: Array, ky: Array, kx: Array, spectra: Array, z: Array
) -> None:
    """Write the spectra of z(χ) and z(g), and clear the rows of `z` that they will not fill."""
    modes, radii = len(ky), len(kx)
    for slot in range(len(places)):
        plane, row, t = places[slot]
        for mode in range(modes):
            f, p, bessel, k = g[mode, plane], phi[mode, t], j0[mode, row, t], ky[mode]
            chi_up, g_up = spectra[0, slot, modes - 1 + mode], spectra[1, slot, modes - 1 + mode]
            chi_down = spectra[0, slot, modes - 1 - mode]
            g_down = spectra[1, slot, modes - 1 - mode]
            for x in range(radii):
                # The fields are real, so f(−k) = conj f(k). Unsigned, the index needs no wrapping.
                opposite, factor = np.uint64(radii - 1 - x), complex(-k, kx[x])
                chi, value = complex(bessel[x] * p[x].real, bessel[x] * p[x].imag), f[x]
                chi_down[opposite] = -factor * chi.conjugate()
                g_down[opposite] = -factor * value.conjugate()
                chi_up[x] = factor * chi
                g_up[x] = factor * value
        for field in range(2):
            padding = z[field, slot, 2 * modes - 1 :].reshape(-1)
            for i in range(len(padding)):
                padding[i] = 0


@fused
def _multiply(z: Array, first: Array) -> None:
    for slot in range(z.shape[1]):
        for y in range(z.shape[2]):
            z_chi, z_g, out = z[0, slot, y], z[1, slot, y], first[slot, y]
            for x in range(len(out)):
                out[x] = z_chi[x].real * z_g[x].imag - z_chi[x].imag * z_g[x].real


@fused
def _multiply_and_pair(z: Array, first: Array, phase: Array) -> None:
    """z[0] = (N1 + i·N2)·phase. The phase scales, and brings the negative ky to the front."""
    for slot in range(z.shape[1]):
        for y in range(z.shape[2]):
            z_chi, z_g, n1, turn = z[0, slot, y], z[1, slot, y], first[slot, y], phase[y]
            for x in range(len(n1)):
                n2 = z_chi[x].real * z_g[x].imag - z_chi[x].imag * z_g[x].real
                z_chi[x] = turn * complex(n1[x], n2)


@fused
def _collect(z: Array, width: int, places: Array, out: Array) -> None:
    """Part z[1], the halved spectrum of N1 + i·N2, by its symmetry, and truncate it."""
    modes, _, radii = out.shape
    for slot in range(places.shape[1]):
        for mode in range(modes):
            up, down = z[1, slot, modes - 1 + mode], z[1, slot, modes - 1 - mode]
            out1, out2 = out[mode, places[0, slot, 0]], out[mode, places[1, slot, 0]]
            for x in range(radii):
                m = x - radii // 2
                a = up[np.uint64(m + width if m < 0 else m)]
                b = down[np.uint64(width - m if m > 0 else -m)]
                out1[x] = complex(a.real + b.real, a.imag - b.imag)
                out2[x] = complex(a.imag + b.imag, b.real - a.real)


class Bracket:
    """The plans and the scratch for one grid. They do not depend on the layout."""

    def __init__(self, modes: int, radii: int) -> None:
        height, width = padded_shape(modes, radii)
        self._width = width
        # Rows are an odd number of cache lines apart, or a column would fall into few cache sets.
        stride, rows = width + 4, 2 * modes - 1
        self._slots = slots = max(1, _CACHE_BYTES // (2 * (height + rows) * stride * 16))
        self._spectra = aligned((2, slots, rows, stride), complex)
        self._z = aligned((2, slots, height, stride), complex)
        self._first = np.empty((slots, height, width))
        turns = (modes - 1) * np.arange(height) % height / height
        self._phase = np.exp(2j * np.pi * turns) / (2 * height * width)

        spectra, z = self._spectra[..., :width], self._z[..., :width]
        self._plans = [
            fftw(spectra, z[:, :, :rows], (3,), inverse=True),
            fftw(z, z, (2,), inverse=True),
            fftw(z[0], z[0], (1,), inverse=False),
            fftw(z[0, :, :rows], z[1, :, :rows], (2,), inverse=False),
        ]
        # Planning wrote over the padding along x. The plan that reads it preserves it.
        self._spectra[...] = 0

    def batches(self, places: Array) -> list[tuple[Array, Array, Array]]:
        """Deal out places[plane] = (plane, its row in J0, its θ): both halves, and each half."""
        # The last batch is filled up with planes that are then worked out twice.
        filled = np.resize(places, (len(places) + -len(places) % (2 * self._slots), 3))
        return [(both, both[0], both[1]) for both in filled.reshape(-1, 2, self._slots, 3)]

    def __call__(
        self,
        g: Array,
        phi: Array,
        j0: Array,
        batches: list[tuple[Array, Array, Array]],
        ky: Array,
        kx: Array,
        out: Array,
    ) -> None:
        spectra, z, first = self._spectra, self._z, self._first
        inverse_x, inverse_y, forward_y, forward_x = self._plans
        for both, half1, half2 in batches:
            _spread(g, phi, j0, half1, ky, kx, spectra, z)
            inverse_x()
            inverse_y()
            _multiply(z, first)
            _spread(g, phi, j0, half2, ky, kx, spectra, z)
            inverse_x()
            inverse_y()
            _multiply_and_pair(z, first, self._phase)
            forward_y()
            forward_x()
            _collect(z, self._width, both, out)
