"""The CPU's fused loops, apart from the bracket's. `backend.Backend` says what each computes.

Where the coefficients are real, a loop takes its complex arrays as pairs of floats: the compiler
then vectorises it with no shuffles.
"""

import numba
import numpy as np

from .model import Terms

Array = np.ndarray

# Not all of fastmath: that would let the compiler assume away the NaN of a run that has blown up.
fused = numba.njit(cache=True, fastmath={"contract"}, error_model="numpy")
summing = numba.njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")

HALO = 2


@fused
def density(g: Array, j0: Array, row: Array, weight: Array, n: Array) -> None:
    """θ and kx are one axis here."""
    for mode in range(g.shape[0]):
        total = n[mode]
        total[:] = 0
        for velocity in range(g.shape[1]):
            f, bessel, w = g[mode, velocity], j0[mode, row[velocity]], weight[velocity]
            for i in range(len(f)):
                c = w * bessel[i]
                total[i] += complex(c * f[i].real, c * f[i].imag)


@fused
def potential(
    n: Array, inverse_a: Array, zonal_in: Array, zonal_out: Array, mean: Array, phi: Array
) -> None:
    modes, thetas, radii = n.shape
    for mode in range(modes):
        for t in range(thetas):
            for x in range(radii):
                phi[mode, t, x] = n[mode, t, x] * inverse_a[mode, t, x]
    mean[:] = 0
    for t in range(thetas):
        for x in range(radii):
            mean[x] += zonal_in[t, x] * n[0, t, x]
    for t in range(thetas):
        for x in range(radii):
            phi[0, t, x] += zonal_out[t, x] * mean[x]


@fused
def _link(line: Array, shift: int) -> None:
    """Fill the halo of line[θ, kx] from its other end, where the field line comes in again."""
    thetas, radii = line.shape[0] - 2 * HALO, line.shape[1]
    for t in range(HALO):
        for x in range(radii):
            line[t, x] = line[thetas + t, x - shift] if x >= shift else 0
            line[HALO + thetas + t, x] = line[HALO + t, x + shift] if x + shift < radii else 0


@fused
def linear(
    g: Array,
    phi: Array,
    j0: Array,
    a_j1: Array,
    row: Array,
    terms: Terms,
    lines: Array,
    rhs: Array,
    add: bool,
) -> None:
    """`lines` is scratch, [2, θ with its halo, kx], for g/B and χ along one field line."""
    modes, velocities, thetas, radii = g.shape
    h, chi = lines[0], lines[1]
    h_floats, chi_floats = h.view(np.float64), chi.view(np.float64)
    per_12_dtheta = thetas / (24 * np.pi)
    kx, damp_x = terms.kx, terms.damp_x
    for mode in range(modes):
        ky, damp_y = terms.ky[mode], terms.damp_y[mode]
        for velocity in range(velocities):
            u, drift = terms.u[velocity], terms.drift[velocity]
            omega_star = ky * terms.drive[velocity]

            # The terms at one point: drifts, drive, hyperviscosity and the J1 part of streaming.
            for t in range(thetas):
                f, p, out = g[mode, velocity, t], phi[mode, t], rhs[mode, velocity, t]
                bessel0, bessel1 = j0[mode, row[velocity], t], a_j1[mode, row[velocity], t]
                h_row, chi_row = h[HALO + t], chi[HALO + t]
                per_b, mirror = 1 / terms.b[t], u * terms.beta[t] / 2
                slope = drift * terms.sin[t]
                offset = ky * (drift * terms.cos[t] + slope * terms.shear_theta[t])
                if not add:
                    out[:] = 0
                for x in range(radii):
                    f_re, f_im, p_re, p_im = f[x].real, f[x].imag, p[x].real, p[x].imag
                    chi_re, chi_im = bessel0[x] * p_re, bessel0[x] * p_im
                    omega_d, damp = offset + slope * kx[x], damp_y + damp_x[x]
                    drive, push = omega_star - omega_d, mirror * bessel1[x]
                    out[x] += complex(
                        push * p_re + omega_d * f_im - drive * chi_im - damp * f_re,
                        push * p_im - omega_d * f_re + drive * chi_re - damp * f_im,
                    )
                    h_row[x] = complex(per_b * f_re, per_b * f_im)
                    chi_row[x] = complex(chi_re, chi_im)

            # The stencils along θ: a centred slope, and upwind dissipation.
            _link(h, terms.shift[mode])
            _link(chi, terms.shift[mode])
            out_floats = rhs[mode, velocity].view(np.float64)
            s = u * per_12_dtheta
            for t in range(thetas):
                a, d = s * terms.b[t], abs(s) * terms.b[t]
                for i in range(2 * radii):
                    out_floats[t, i] -= (
                        (d + a) * h_floats[t, i]
                        - (4 * d + 8 * a) * h_floats[t + 1, i]
                        + 6 * d * h_floats[t + 2, i]
                        - (4 * d - 8 * a) * h_floats[t + 3, i]
                        + (d - a) * h_floats[t + 4, i]
                        + 8 * s * (chi_floats[t + 3, i] - chi_floats[t + 1, i])
                        - s * (chi_floats[t + 4, i] - chi_floats[t, i])
                    )


@fused
def advance(rhs: Array, out: Array, base: Array, factor: float) -> None:
    for i in range(len(rhs)):
        out[i] = base[i] + factor * rhs[i]


@fused
def advance_two(
    rhs: Array, out1: Array, base1: Array, factor1: float, out2: Array, base2: Array, factor2: float
) -> None:
    for i in range(len(rhs)):
        out1[i] = base1[i] + factor1 * rhs[i]
        out2[i] = base2[i] + factor2 * rhs[i]


@fused
def accumulate(
    rhs: Array, out: Array, base: Array, factor: float, total: Array, weight: float
) -> None:
    """`advance_two` where out2 is base2. Told of that overlap, the compiler still vectorises."""
    for i in range(len(rhs)):
        out[i] = base[i] + factor * rhs[i]
        total[i] += weight * rhs[i]


@fused
def collide(g: Array, matrices: Array, first: int, width: int, old: Array) -> None:
    """g, `first` and `width`, the length of one θ's run of points, are in floats."""
    modes, energies, pitches, points = g.shape
    for mode in range(modes):
        for energy in range(energies):
            start = 0
            while start < points:
                t = (first + start) // width
                stop = min(points, (t + 1) * width - first)
                for j in range(pitches):
                    new = g[mode, energy, j, start:stop]
                    for x in range(len(new)):
                        old[j, x] = new[x]
                        new[x] = 0
                for i in range(pitches):
                    new = g[mode, energy, i, start:stop]
                    for j in range(pitches):
                        c = matrices[energy, t, i, j]
                        for x in range(len(new)):
                            new[x] += c * old[j, x]
                start = stop


@summing
def energy(
    g: Array, phi: Array, n: Array, weight: Array, b: Array, share: float, out: Array
) -> None:
    """g, φ and n are in floats."""
    modes, velocities, thetas, width = g.shape
    for mode in range(modes):
        total = 0.0
        for velocity in range(velocities):
            for t in range(thetas):
                squares = 0.0
                for i in range(width):
                    squares += g[mode, velocity, t, i] ** 2
                total += weight[velocity] / b[t] * squares
        for t in range(thetas):
            products = 0.0
            for i in range(width):
                products += phi[mode, t, i] * n[mode, t, i]
            total += share / b[t] * products
        out[mode] = total
