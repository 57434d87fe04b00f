"""A gyro step against plain numpy, and on more ranks against one.

    mpiexec -n 2 --bind-to core python benchmarks/gyro/speed.py

The contenders take turns, a step each, in one launch; ranks that have no part in a turn sleep.
Ratios are medians over rounds. That of the fastest steps is what an undisturbed machine would give.
`copies` is a whole 1x1 run on every rank at once: the efficiency that the machine itself allows.
Targets: 4 times numpy's speed, and 75% efficiency on 2 ranks.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from mpiperf import Context
from mpiperf.apps import plan_case
from mpiperf_solvers.decomposition import process_grids
from mpiperf_solvers.gyro import app, layout
from mpiperf_solvers.gyro.cases import CASES
from mpiperf_solvers.gyro.model import Model

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "solvers" / "gyro"))
from gyro_reference import Reference

WORLD = MPI.COMM_WORLD


def numpy_kernels(case):
    model, (modes, radii, pitches, energies, thetas) = Model(case), case.grid
    reference = Reference(case, model.default_dt())
    g = np.empty((modes, energies, pitches, thetas, radii), complex)
    g[...] = model.initial(slice(None))[:, None, None]
    return [("step", lambda: reference.free_energy(reference.step(g)))]


def sleep_until_all_are_here():
    arrived = WORLD.Ibarrier()
    while not arrived.Test():
        time.sleep(0.005)


def timed_step(comm, kernels):
    """The slowest rank's time for a step, and this rank's by kernel."""
    by_kernel = Counter()
    comm.Barrier()
    for name, kernel in kernels:
        start = time.perf_counter()
        kernel()
        by_kernel[name] += time.perf_counter() - start
    return comm.allreduce(by_kernel.total(), MPI.MAX), by_kernel


def gyro_kernels(comm, name, label, tuning):
    params = plan_case(app, {"case": name, "layout": label}, comm.size).params
    return app.setup(Context(comm, params, 1, tuning)).kernels


def set_up(name, with_numpy, tuning):
    """{label: (communicator, kernels)}, with no kernels on a rank that has no part."""
    grid = CASES[name].grid
    counts = [2**power for power in range(WORLD.size.bit_length()) if 2**power < WORLD.size]
    layouts = [layout.choose(grid, count) for count in counts]
    layouts += process_grids(WORLD.size, (grid.velocities, grid.modes))[::-1]
    contenders = {}
    for p1, p2 in layouts:
        inside, label = WORLD.rank < p1 * p2, layout.name((p1, p2))
        comm = WORLD.Split(inside)
        contenders[label] = comm, gyro_kernels(comm, name, label, tuning) if inside else None
        sleep_until_all_are_here()
    if WORLD.size > 1:
        contenders["copies"] = WORLD, gyro_kernels(MPI.COMM_SELF, name, "1x1", tuning)
    if with_numpy:
        contenders["numpy"] = MPI.COMM_SELF, None if WORLD.rank else numpy_kernels(CASES[name])
    return contenders


def report(contenders, rounds):
    times = {label: np.array([total for total, _ in steps]) for label, steps in rounds.items()}
    for label, (comm, _) in contenders.items():
        line = f"{label:6}{1e3 * np.median(times[label]):9.1f} ms"
        speedup = times["1x1"] / times[label]
        if label == "numpy":
            print(f"{line}  {np.median(1 / speedup):.1f} times as long as 1x1")
            continue
        ideal = 1 if label == "copies" else comm.size
        low, middle, high = np.percentile(speedup / ideal, [0, 50, 100])
        spent = sum((by_kernel for _, by_kernel in rounds[label]), Counter())
        shares = ", ".join(f"{name} {part / spent.total():.0%}" for name, part in spent.items())
        fastest = times["1x1"].min() / times[label].min() / ideal
        efficiency = f"{middle:.0%} ({low:.0%} to {high:.0%}; fastest steps {fastest:.0%})"
        print(f"{line}  efficiency {efficiency}  {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="b1-std", choices=CASES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--numpy", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        contenders = set_up(args.case, args.numpy, Path(WORLD.bcast(folder)))
        rounds = {label: [] for label in contenders}
        for _ in range(args.rounds):
            for label, (comm, kernels) in contenders.items():
                sleep_until_all_are_here()
                if kernels:
                    rounds[label].append(timed_step(comm, kernels))
        sleep_until_all_are_here()
    if WORLD.rank == 0:
        report(contenders, rounds)
