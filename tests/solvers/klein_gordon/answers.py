"""Run on 3 ranks: solve on the first 1, 2 and 3 of them. Rank 0 prints what came out, as JSON."""

import json
import math
import random
import sys
from pathlib import Path

import numpy as np
from mpi4py import MPI

from mpiperf import Context
from mpiperf_solvers.fft.options import Options
from mpiperf_solvers.fft.team import Team
from mpiperf_solvers.fft.variants import build
from mpiperf_solvers.klein_gordon import app
from mpiperf_solvers.klein_gordon.loops import pointwise
from mpiperf_solvers.klein_gordon.scheme import KleinGordon

world, tuning = MPI.COMM_WORLD, Path(sys.argv[2])


def advance(kernels, steps):
    for _ in range(steps):
        for _, kernel in kernels:
            kernel()


def set_up(comm, params, threads=1):
    planned = app.plan(app.defaults | params, comm.size).params
    return app.setup(Context(comm, planned, threads, tuning))


def solve(comm, threads=1, **params):
    solver = set_up(comm, params, threads)
    initial = solver.check()["energy"]
    advance(solver.kernels, params.get("steps", 30))
    return solver.check() | {"initial_energy": initial, **solver.choices}


def scrambled(comm, **params):
    """Kernels in any order, then a reset, as coupling calls them."""
    solver = set_up(comm, params)
    advance(random.Random(0).choices(solver.kernels, k=25), 1)
    solver.reset()
    advance(solver.kernels, 30)
    return solver.check()


def without(comm, kernel, **params):
    solver = set_up(comm, params)
    advance([pair for pair in solver.kernels if pair[0] != kernel], 30)
    try:
        return solver.check()
    except ArithmeticError as error:
        return str(error)


def state_on(comm, options, dt, steps, **how):
    """The whole field after some steps."""
    state = KleinGordon(comm, build(comm, options, Team(), tuning), dt, **how)
    advance(state.fft.step(*pointwise(state)), steps)
    u = np.zeros(options.shape, options.dtype)
    state.visit_field(lambda tile: np.copyto(u[tile.box], tile.values))
    comm.Allreduce(MPI.IN_PLACE, u)
    return u


def field(comm, shape, algorithm):
    return state_on(comm, Options(tuple(shape), algorithm), 0.001, 30).tolist()


def soliton(comm, dt, phase=0):
    """The largest error at t = 1. A complex field may carry it at any phase."""

    def at(t):
        turn = np.exp(1j * phase) if phase else 1
        return lambda x, y, z: turn * math.sqrt(2) / np.cosh((x - 0.5 * t) / math.sqrt(0.75))

    options = Options((512, 3, 1), dtype="complex128" if phase else "float64")
    u = state_on(comm, options, dt, round(1 / dt), length=9, levels=(at(0), at(-dt)))
    x = 9 * math.pi * (2 * np.arange(512) / 512 - 1)
    return float(abs(u - at(1)(x[:, None, None], 0, 0)).max())


report = {}
for name, (task, ranks, arguments) in json.loads(Path(sys.argv[1]).read_text()).items():
    comm = world.Split(world.rank < ranks)
    if world.rank < ranks:
        report[name] = globals()[task](comm, **arguments)
if world.rank == 0:
    print(json.dumps(report))
