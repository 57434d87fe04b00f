"""Run on five ranks: measure the solver on many layouts, and print the findings as JSON."""

import json
import random
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
from gyro_reference import Reference
from mpi4py import MPI
from numpy.polynomial import legendre

from mpiperf_solvers.gyro import checks
from mpiperf_solvers.gyro.cases import CASES, Grid
from mpiperf_solvers.gyro.cpu.backend import Cpu
from mpiperf_solvers.gyro.diagnostics import RESCALING, Diagnostics
from mpiperf_solvers.gyro.layout import Exchange
from mpiperf_solvers.gyro.model import Model
from mpiperf_solvers.gyro.solver import Gyro

# No size divides evenly, most field lines link inside the kx range, and the bracket is strong.
AWKWARD = replace(CASES["small"], grid=Grid(5, 19, 5, 5, 7), amplitude=0.2)
STEPS = 6


def build(comm, layout, case):
    model = Model(case)
    gyro = Gyro(comm, layout, model, model.default_dt(), Cpu(), Exchange(sys.argv[1]))
    gyro.reset()
    return gyro


def run(kernels, times=1):
    for _, kernel in kernels * times:
        kernel()


def whole(gyro, array):
    """Every rank's share, on the reference's axes."""
    modes, radii, pitches, energies, thetas = gyro.model.case.grid
    joined = np.zeros((modes, energies * pitches, thetas, radii), complex)
    joined[gyro.modes, gyro.velocities] = array
    gyro.comm.Allreduce(MPI.IN_PLACE, joined)
    return joined.reshape(modes, energies, pitches, thetas, radii)[
        :, :, np.argsort(gyro.model.pitches)
    ]


def distance(found, expected):
    return abs(found - expected).max() / abs(expected).max()


def against_reference(comm, layout, case):
    gyro = build(comm, layout, case)
    reference, expected = Reference(case, gyro.dt), whole(gyro, gyro.g)
    for _ in range(STEPS):
        expected = reference.step(expected)
    run(gyro.kernels, STEPS)
    diagnostics = Diagnostics(gyro, STEPS)
    diagnostics.reset()
    found = {
        "reference": distance(whole(gyro, gyro.g), expected),
        "free_energy": abs(diagnostics.free_energy / reference.free_energy(expected) - 1),
    }
    return gyro, reference, found


def nonlinear(comm, layout):
    gyro, reference, found = against_reference(comm, layout, AWKWARD)
    g, alone = whole(gyro, gyro.g), build(MPI.COMM_SELF, (1, 1), AWKWARD)
    run(alone.kernels, STEPS)
    found["one_rank"] = distance(g, whole(alone, alone.g))

    run(gyro.bracket)
    bracket, phi = whole(gyro, gyro.rhs), reference.field(g)
    found["bracket_share"] = abs(bracket).max() / abs(reference.linear(g, phi)).max()
    for name, f in {"bracket_g": g, "bracket_chi": reference.j0 * phi}.items():
        found[name] = abs(reference.inner(f, bracket)) / reference.inner(abs(f), abs(bracket))

    run(gyro.collisions)
    collided, weights = whole(gyro, gyro.g), legendre.leggauss(g.shape[2])[1][:, None, None]
    found["collision_share"] = distance(collided, g)
    found["density"] = distance((weights * collided).sum(2), (weights * g).sum(2))

    shuffled = gyro.kernels * 2
    random.Random(1).shuffle(shuffled)
    run(shuffled)
    gyro.g[...] = gyro.rhs[...] = np.nan
    run(gyro.kernels)
    gyro.reset()
    run(gyro.kernels, STEPS)
    found["after_reset"] = distance(whole(gyro, gyro.g), g)

    # With no mirror force, each Legendre polynomial decays by a known factor.
    flat = build(comm, layout, replace(AWKWARD, epsilon=0.0, nu=3.0))
    degree = np.arange(AWKWARD.grid.pitches)
    x = 3.0 * degree * (degree + 1) * flat.dt / 4
    xi = flat.model.xi[flat.velocities, None, None]
    flat.g[...] = legendre.legval(xi, 1 + 1j * degree)
    run(flat.collisions)
    expected = legendre.legval(xi, (1 + 1j * degree) * (1 - x) / (1 + x))
    found["legendre"] = comm.allreduce(distance(flat.g, expected), MPI.MAX)
    return found


def planted_faults(comm, layout):
    """What the app's own check says of a sound solver, and of three broken ones."""
    said = {}
    for fault in ("none", "bracket", "collisions", "answer"):
        case = replace(CASES["slab-itg"], duration=0.1) if fault == "answer" else AWKWARD
        gyro = build(comm, (comm.size, 1) if fault == "answer" else layout, case)
        diagnostics = Diagnostics(gyro, 2)
        diagnostics.reset()
        run([*gyro.kernels, ("extras", diagnostics.measure)], 2)
        if fault in ("bracket", "collisions") and comm.rank == comm.size - 1:
            invalid = gyro.rhs if fault == "bracket" else gyro.g
            getattr(gyro, fault).append(("", lambda a=invalid: np.multiply(a, 1 + 1e-6, out=a)))
        try:
            said[fault] = ", ".join(checks.answers(gyro, diagnostics))
        except ArithmeticError as error:
            said[fault] = str(error)
    return said


def rescaling(comm, layout):
    """ω and the free energy of one run, begun in range and far out of it."""
    found = []
    for scale in (1.0, RESCALING * 2, 0.5**20 / RESCALING):
        gyro = build(comm, layout, CASES["slab-itg"])
        gyro.g *= scale
        gyro.solve_field()
        diagnostics = Diagnostics(gyro, 8)
        diagnostics.reset()
        run([*gyro.kernels, ("extras", diagnostics.measure)], 8)
        energy = diagnostics.free_energy * (RESCALING**diagnostics.rescalings / scale) ** 2
        found.append([diagnostics.rescalings, diagnostics.omega().imag, energy])
    return found


def allocation(comm, layout):
    """The most that a step holds beyond what it began with."""
    gyro = build(comm, layout, CASES["small"])
    run(gyro.kernels)
    tracemalloc.start()
    run(gyro.kernels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def linear(case):
    return lambda comm, layout: against_reference(comm, layout, case)[2]


LAYOUTS = [(1, 1), (2, 1), (1, 2), (2, 2), (3, 1), (1, 3), (1, 5)]
EXPERIMENTS = [
    *((f"{p1}x{p2}", nonlinear, (p1, p2)) for p1, p2 in LAYOUTS),
    ("cyclone", linear(replace(CASES["cyclone-linear"], grid=Grid(1, 5, 4, 4, 9))), (3, 1)),
    # Four points for five ranks: one has nothing to collide.
    ("slab", linear(replace(CASES["slab-itg"], grid=Grid(1, 1, 3, 3, 4), nu=1.0)), (5, 1)),
    ("faults", planted_faults, (2, 2)),
    ("rescaling", rescaling, (2, 1)),
    ("allocation", allocation, (2, 2)),
]

findings = {}
for name, experiment, layout in EXPERIMENTS:
    takes_part = MPI.COMM_WORLD.rank < layout[0] * layout[1]
    comm = MPI.COMM_WORLD.Split(takes_part)
    if takes_part:
        findings[name] = experiment(comm, layout)
if MPI.COMM_WORLD.rank == 0:
    json.dump(findings, sys.stdout)
