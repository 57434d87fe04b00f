"""Run under a launcher: each app's answers on the GPU must be the CPU's. Arguments are cases."""

import json
import sys
from pathlib import Path

from mpi4py import MPI

from mpiperf import Context, apps

comm = MPI.COMM_WORLD


def answers(name, given):
    app = apps.resolve(apps.installed()[name])
    params = apps.plan_case(app, given, comm.size).params
    solver = app.setup(Context(comm, params, 1, Path.cwd()))
    for _ in range(params["steps"]):
        for _, kernel in solver.kernels:
            kernel()
    return solver.check(), solver.choices


for name, given in map(json.loads, sys.argv[1:]):
    expected, _ = answers(name, given)
    found, choices = answers(name, given | {"device": "gpu"})
    errors = [abs(found[key] / expected[key] - 1) for key in expected.keys() - {"omega_drift"}]
    if comm.rank == 0:
        print(json.dumps({"app": name, **given, **choices, "error": max(errors)}))
