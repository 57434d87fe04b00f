"""The answers of a run, and the identities that its last state satisfies after any step count."""

import numpy as np

from .backend import Array
from .diagnostics import Diagnostics
from .solver import Gyro

ROUND_OFF = 1e-12
KNOWN_TOLERANCE = 0.03


def answers(gyro: Gyro, diagnostics: Diagnostics) -> dict[str, float]:
    """Raises if they are wrong. The checks use the state up."""
    if diagnostics.blown_up_at:
        raise ArithmeticError(
            f"the run blew up: its free energy has not been finite since step "
            f"{diagnostics.blown_up_at}. Give a dt below {gyro.dt}."
        )
    results = {"free_energy": diagnostics.free_energy}
    if diagnostics.rescalings:
        results["rescalings"] = diagnostics.rescalings
    if (omega := diagnostics.omega()) is not None:
        results |= {"growth_rate": omega.imag, "frequency": omega.real}
        _compare_with_known(gyro, diagnostics, omega)
    if (drift := diagnostics.omega_drift()) is not None:
        results["omega_drift"] = drift

    errors = bracket_errors(gyro) if gyro.model.case.nonlinear else {}
    errors["Coll changed the density"] = collision_error(gyro)
    for fault, error in errors.items():
        if not error <= ROUND_OFF:
            raise ArithmeticError(f"{fault} by {error:.2g} of its size; the limit is {ROUND_OFF}")
    return results


def _compare_with_known(gyro: Gyro, diagnostics: Diagnostics, omega: complex) -> None:
    case, dt = gyro.model.case, gyro.dt
    if case.known is None or dt > case.dt or (diagnostics.step + 0.5) * dt < case.duration:
        return
    error = max(abs(omega.real / case.known.real - 1), abs(omega.imag / case.known.imag - 1))
    if not error <= KNOWN_TOLERANCE:
        raise ArithmeticError(
            f"ω = {omega:.5f} is {error:.1%} from the known {case.known}; "
            f"the limit is {KNOWN_TOLERANCE:.0%}"
        )


def bracket_errors(gyro: Gyro) -> dict[str, float]:
    """|Re Σ conj(f)·N| over Σ |f|·|N| for f = g and f = χ, weighted as the free energy."""
    gyro.solve_field()
    for _, kernel in gyro.bracket:
        kernel()
    model, rows = gyro.model, _host(gyro, gyro.j0.row)
    sums = np.zeros((2, 2))
    # Each mode's field lines in turn, so that the check adds nothing to the peak memory.
    for mode, ky in enumerate(model.ky[gyro.modes]):
        phi = _host(gyro, gyro.phi[mode])
        for velocity, weight in enumerate(model.weight[gyro.velocities]):
            weighted = _host(gyro, gyro.rhs[mode, velocity]) * (weight / model.b[:, None])
            chi = _host(gyro, gyro.j0.values[mode, int(rows[velocity])]) * phi
            for total, f in zip(sums, (_host(gyro, gyro.g[mode, velocity]), chi), strict=True):
                terms = f.conj() * weighted * (2 if ky else 1)
                total += terms.real.sum(), abs(terms).sum()
    of_g, of_chi = (_ratio(gyro, *total) for total in sums)
    return {"NL changed Σ|g|²": of_g, "NL changed the field energy": of_chi}


def collision_error(gyro: Gyro) -> float:
    """The change that one collision step makes to Σ W·g, over Σ W·|g|."""
    before, size = _moments(gyro)
    for _, kernel in gyro.collisions:
        kernel()
    change = np.empty_like(before)
    gyro.comm1.Allreduce(_moments(gyro)[0] - before, change)
    return _ratio(gyro, abs(change).sum() / gyro.comm1.size, size)


def _moments(gyro: Gyro) -> tuple[np.ndarray, float]:
    """Over the local velocities: Σ W·g at each point, and Σ W·|g| over all points."""
    density, size = np.zeros(gyro.phi.shape, complex), 0.0
    for velocity, weight in enumerate(gyro.model.weight[gyro.velocities]):
        g = weight * _host(gyro, gyro.g[:, velocity])
        density += g
        size += abs(g).sum()
    return density, size


def _ratio(gyro: Gyro, error: float, size: float) -> float:
    totals = np.empty(2)
    gyro.comm.Allreduce(np.array([error, size]), totals)
    return float(abs(totals[0]) / totals[1]) if totals[1] else 0.0


def _host(gyro: Gyro, array: Array) -> np.ndarray:
    host = np.empty(array.shape, array.dtype)
    gyro.backend.download(array, host)()
    return host
