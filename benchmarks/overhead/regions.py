"""What `timers` adds to a real step, and where: `mpiperf run -n 2 --profiler timers` this file.

Klein-Gordon's steps come in threes, in a random order: bare, in regions that are switched off, and
in timed regions. The time between the kernels is the regions' own, with the caches as the kernels
leave them. The rest of a step's difference is what the regions do to the kernels.
"""

import random
import sys
import tempfile
from pathlib import Path
from time import perf_counter_ns as now

import numpy as np
from mpi4py import MPI
from scipy.stats import trim_mean

import mpiperf
from mpiperf.apps import Context, plan_case
from mpiperf.native import _marks
from mpiperf_solvers.klein_gordon import app

WAYS = BARE, OFF, TIMED = range(3)
ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 3000


def clocked(kernel, spent):
    def run():
        begin = now()
        kernel()
        spent[0] += now() - begin

    return run


def measure(solver):
    """The ns of each step and of its kernels, by round and way."""
    spent, order = [0], random.Random(0)
    kernels = [(mpiperf.region(name), clocked(kernel, spent)) for name, kernel in solver.kernels]
    ways = [way for _ in range(ROUNDS) for way in order.sample(WAYS, len(WAYS))]
    found, steps = np.zeros((ROUNDS, len(WAYS), 2)), mpiperf.steps(len(ways) + 1)
    next(steps)
    for step, way in enumerate(ways):
        _marks.switch_regions(way == TIMED)
        spent[0], begin = 0, now()
        if way == BARE:
            for _, kernel in kernels:
                kernel()
        else:
            for region, kernel in kernels:
                with region:
                    kernel()
        next(steps)  # the timers store a step's regions as it ends
        found[step // len(WAYS), way] = now() - begin, spent[0]
    next(steps, None)
    return found


def stated(added, step_ns):
    """A trimmed mean, with its 95% half-width."""
    kept = np.clip(added, *np.quantile(added, [0.2, 0.8]))
    half = 1.96 * kept.std() / 0.6 / np.sqrt(len(added))
    return f"{100 * trim_mean(added, 0.2) / step_ns:+.3f} ± {100 * half / step_ns:.3f}%"


if __name__ == "__main__":
    world = MPI.COMM_WORLD
    params = plan_case(app, {"n": 64, "fft": "fused"}, world.size).params
    with tempfile.TemporaryDirectory() as tuning:
        solver = app.setup(Context(world, params, 1, Path(tuning)))
    whole, inside = np.moveaxis(world.allreduce(measure(solver)) / world.size, -1, 0)
    step_ns, between = trim_mean(whole[:, BARE], 0.2), whole - inside
    if not world.rank:
        print(f"A step of {step_ns * 1e-6:.2f} ms has {len(solver.kernels)} regions.")
        for name, way in {"off": OFF, "timed": TIMED}.items():
            own, total = (stated(t[:, way] - t[:, BARE], step_ns) for t in (between, whole))
            print(f"{name:6}between the kernels {own}, in all {total}")
