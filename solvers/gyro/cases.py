"""The named cases, and the parameters that alter them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mpiperf import InputError


class Grid(NamedTuple):
    """The sizes along ky, kx, ξ, v and θ, under the names of their parameters."""

    modes: int
    radii: int
    pitches: int
    energies: int
    thetas: int

    @property
    def velocities(self) -> int:
        return self.energies * self.pitches

    def __str__(self) -> str:
        return "x".join(map(str, self))


@dataclass(frozen=True)
class Case:
    """A plasma and its grid. The defaults are the Cyclone base case.

    ky: the one wavenumber of a linear case; the spacing of a nonlinear case's.
    twist: J, the steps in kx that the lowest ky > 0 moves in one turn along the field line.
    amplitude: the size of a nonlinear case's initial noise.
    dt: a linear case's time step, where that is stable.
    duration: the time that a linear case needs to converge at this ky.
    steps: the default length of a nonlinear run.
    known: the frequency + i·growth rate at this ky, from a source other than this model.
    """

    grid: Grid
    ky: float
    q: float = 1.4
    shear: float = 0.8
    epsilon: float = 0.18
    kappa_n: float = 2.2222
    kappa_t: float = 6.9167
    tau: float = 1.0
    nu: float = 0.0
    twist: int = 1
    slab: bool = False
    amplitude: float = 1e-3
    dt: float = math.inf
    duration: float = 0.0
    steps: int = 0
    known: complex | None = None

    @property
    def nonlinear(self) -> bool:
        return self.grid.modes > 1


def _turbulence(grid: Grid, steps: int) -> Case:
    return Case(grid, ky=0.1, nu=0.01, twist=5, steps=steps)


CASES = {
    "slab-itg": Case(
        Grid(1, 1, 12, 12, 16),
        ky=0.5,
        q=2.0,
        shear=0.0,
        epsilon=0.0,
        kappa_n=1.0,
        kappa_t=10.0,
        slab=True,
        dt=0.05,
        duration=40.0,
        known=0.880764 + 0.386662j,  # the root of the dispersion relation
    ),
    "cyclone-linear": Case(
        Grid(1, 3, 12, 16, 16),
        ky=0.3,
        dt=0.04,
        duration=36.0,
        known=0.7833 + 0.2584j,  # the GX code's
    ),
    "small": _turbulence(Grid(8, 31, 8, 8, 12), steps=50),
    "b1-std": _turbulence(Grid(16, 141, 8, 8, 20), steps=20),
    "b2-cy": _turbulence(Grid(16, 129, 8, 8, 20), steps=20),
    "b3-gtc": _turbulence(Grid(64, 401, 8, 8, 20), steps=20),
}

# The stencil along θ reaches two points each way, and a bracket needs two modes on each axis.
_LEAST = Grid(2, 3, 2, 2, 4)
_MOST = Grid(1024, 16385, 64, 128, 1024)
_KY_RANGE = (0.01, 2.0)


def configure(params: Mapping[str, Any]) -> Case:
    """The named case, with the sizes and the ky that `params` give."""
    name = case_name(params["case"])
    case = CASES[name]
    sizes = {axis: params[axis] for axis in Grid._fields if params.get(axis) is not None}
    for axis, size in sizes.items():
        _check_size(name, axis, size)
    grid = case.grid._replace(**sizes)
    # kx is symmetric about zero, so the count is odd.
    grid = grid._replace(radii=grid.radii | 1)

    ky = case.ky if params.get("ky") is None else params["ky"]
    if type(ky) not in (int, float) or not _KY_RANGE[0] <= ky <= _KY_RANGE[1]:
        raise InputError(f"ky = {ky!r}: give a number from {_KY_RANGE[0]} to {_KY_RANGE[1]}.")
    if (grid, ky) == (case.grid, case.ky):
        return case
    # Growth is slower on both sides of the case's own ky, so the fastest mode emerges later.
    stretch = max(ky / case.ky, case.ky / ky) ** 2
    duration = case.duration * min(stretch, 10)
    return replace(case, grid=grid, ky=float(ky), duration=duration, known=None)


def case_name(given: object) -> str:
    name = str(given).strip().lower().replace("_", "-")
    if name not in CASES:
        raise InputError(f"case = {given!r}: choose from {', '.join(CASES)}.")
    return name


def _check_size(name: str, axis: str, size: Any) -> None:
    if getattr(CASES[name].grid, axis) == 1:
        if size != 1 or type(size) is not int:
            raise InputError(
                f"{axis} = {size!r}: {name} has exactly one. Leave it out, or take a nonlinear "
                "case, such as small."
            )
        return
    least, most = getattr(_LEAST, axis), getattr(_MOST, axis)
    if type(size) is not int or not least <= size <= most:
        raise InputError(f"{axis} = {size!r}: give a whole number from {least} to {most}.")
